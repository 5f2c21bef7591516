"""The queue in front of the provider that judges text rules.

A model server may work on one request at a time. If every check went to it at once, the later ones
would run out of time while they waited there. So they wait here, where no time runs, and only as
many go out together as the provider has shown that it can answer in time.
"""

import itertools
import re
from collections import deque
from collections.abc import Sequence
from functools import partial

from ..contract import Assess, Assessed
from ..kernel.kernel import Kernel, Steps, Wait
from ..values import Candidate, TextRule
from .rulings import read_judgment

TIMEOUT = 15.0  # seconds, from when a check is sent
_AIM = 10.0  # seconds that a reply should take, which leaves room for a slower one
_AT_FIRST = 2  # checks at once, so that one slow check does not hold up another conversation
_AT_MOST = 8
# Providers report errors as text, in the words of whichever library they use.
_BUSY = re.compile(r"\b(?:429|503)\b|rate.?limit", re.I)


class Assessment:
    """One request for judgments. When it is `done` it has them, or an `error`, or both."""

    def __init__(self, action: Assess, queued_at: float) -> None:
        self.action = action
        self.queued_at = queued_at
        self.sent_at: float | None = None
        self.company = 0  # how many were with the provider once this was sent, itself included
        self.timer: int | None = None
        self.done = False
        self.judgments: object = None
        self.error: str | None = None


class ProviderQueue:
    """Sends assessments in order, a few at a time, and ends each by its reply or its time limit."""

    def __init__(self, kernel: Kernel) -> None:
        self.failing = False  # whether the latest assessment to end has failed
        self.busy_replies = 0  # how often the provider has said that it has too much to do
        self._kernel = kernel
        self._ids = itertools.count(1)
        self._queues: dict[str, deque[Assessment]] = {"outgoing": deque(), "incoming": deque()}
        self._sent: dict[int, Assessment] = {}
        self._slots = _AT_FIRST
        self._last_success = -TIMEOUT
        self._overran = False  # whether the latest assessment to end ran out of time
        self._paused_until = 0.0

    def submit(self, candidate: Candidate, rules: Sequence[TextRule]) -> Assessment:
        """Queue an assessment. A send goes ahead of what came in, since a caller waits for it."""
        assessment = Assessment(Assess(next(self._ids), candidate, rules), self._kernel.now)
        self._queues[candidate.direction].append(assessment)
        self._send_more()
        return assessment

    def wait_for(self, assessment: Assessment) -> Steps[None]:
        """Wait until it is done. It keeps its place for as long as the provider answers others."""
        while not assessment.done:
            limit = max(assessment.queued_at, self._last_success) + 3 * TIMEOUT
            if assessment.sent_at is not None:
                yield Wait(assessment)
            elif self._kernel.now < limit:
                yield Wait(assessment, limit)
            else:
                self._queues[assessment.action.candidate.direction].remove(assessment)
                assessment.done, assessment.error = True, "it answered none of the earlier checks"

    def on_assessed(self, event: Assessed) -> None:
        """End an assessment. A reply that comes after its time limit is ignored."""
        if not (assessment := self._sent.pop(event.id, None)):
            return
        assert assessment.sent_at is not None
        self._kernel.timers.cancel(assessment.timer)
        assessment.done, assessment.error = True, event.error
        if not event.error:
            assessment.judgments = event.judgments
            rules = assessment.action.rules
            if lacking := [rule.id for rule in rules if not read_judgment(event.judgments, rule)]:
                assessment.error = f"it gave no valid judgment on {', '.join(lacking)}"
        self._note_time(assessment, self._kernel.now - assessment.sent_at)
        self.failing = bool(assessment.error)
        self.busy_replies += bool(_BUSY.search(event.error or ""))
        if self.failing:
            self._slots = 1
        else:
            self._last_success = self._kernel.now
            self._adjust(assessment.company, self._kernel.now - assessment.sent_at)
        self._kernel.wake(assessment)
        self._send_more()

    def _note_time(self, assessment: Assessment, seconds: float) -> None:
        """Give a provider that seems overloaded the time to finish what we have given up on.

        Otherwise each new check would wait there behind an abandoned one, and be abandoned too.
        """
        overran = bool(assessment.error) and seconds > TIMEOUT - 1  # a driver's limit may be first
        if overran and (assessment.company > 1 or self._overran):
            self._paused_until = self._kernel.now + TIMEOUT
            self._kernel.timers.set(self._paused_until, self._send_more)
        self._overran = overran

    def _adjust(self, company: int, seconds: float) -> None:
        """Suppose that the provider took them one by one, and allow as many as fit in `_AIM`."""
        fitting = int(company * _AIM / max(seconds, 0.001))
        self._slots = max(1, min(fitting, self._slots + 1, _AT_MOST))

    def _send_more(self) -> None:
        kernel = self._kernel
        for queue in self._queues.values():
            while queue and len(self._sent) < self._slots and kernel.now >= self._paused_until:
                assessment = queue.popleft()
                self._sent[assessment.action.id] = assessment
                assessment.sent_at, assessment.company = kernel.now, len(self._sent)
                late = Assessed(assessment.action.id, error=f"no reply in {TIMEOUT:g} s")
                assessment.timer = kernel.timers.set(
                    kernel.now + TIMEOUT, partial(self.on_assessed, late)
                )
                kernel.emit(assessment.action)
