"""Seeing an incoming check through to its decision, however long the provider is away.

A provider that fails has given no verdict. The text is held meanwhile, and logged as held so that
the owner can release it, but its check is tried again until the provider answers.
"""

from collections.abc import Callable, Mapping

from ..kernel.kernel import Steps, Wait
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import HELD_TEXTS, HeldText
from ..values import Candidate
from .evaluator import RuleEvaluator
from .lanes import CheckLanes
from .watcher import PolicyWatcher

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0  # seconds
# A text that fails so many times in a row, while a harmless one can be judged, is itself the cause.
# It stays held, lest one such message stop its conversation for ever.
_STRIKES = 3


class IncomingChecker:
    """Gives each incoming text its decision, and keeps the texts that are stopped."""

    def __init__(
        self, mailbox: Mailbox, evaluator: RuleEvaluator, watcher: PolicyWatcher, lanes: CheckLanes
    ) -> None:
        self._box = mailbox
        self._evaluator = evaluator
        self._watcher = watcher
        self._lanes = lanes
        self._releases = 0  # how many texts the owner has released

    def attempt(
        self, subjects: Mapping[str, Candidate], parked: list[str]
    ) -> Steps[list[Candidate]]:
        """Decide on those that have no verdict yet. Returns those that await the provider.

        `parked` are the keys of the entries that releasing one of these texts would set going.
        """
        journal, evaluator = self._box.journal, self._evaluator
        undecided, repeated = {}, []
        for id, candidate in subjects.items():
            earlier = yield from evaluator.decisions.find(id)
            if not earlier or (earlier.stops and earlier.refusal == "check-unavailable"):
                undecided[id] = candidate
                repeated += [id] if earlier else []
        awaiting = []
        for decision in (yield from evaluator.evaluate(undecided, repeated)):
            id = decision.check_id
            if decision.stops:
                journal.put(HELD_TEXTS, id.encode(), HeldText(undecided[id].text, parked))
            elif id in repeated and not decision.released:
                journal.delete(HELD_TEXTS, id.encode())
            if evaluator.awaits_provider(decision, undecided[id]):
                awaiting.append(undecided[id])
        return awaiting

    def persist(self, attempt: Callable[[], Steps[list[Candidate]]]) -> Steps[None]:
        """Repeat an attempt until nothing awaits the provider. Its lane waits, to keep order."""
        pause, strikes = _FIRST_PAUSE, 0
        while True:
            busy_before, releases_before = self._evaluator.queue.busy_replies, self._releases
            if not (awaiting := (yield from attempt())):
                return
            # A failure is never the text's fault if the provider was turning requests away.
            was_busy = self._evaluator.queue.busy_replies > busy_before
            if not was_busy and (yield from self._evaluator.provider_works(awaiting[0])):
                strikes += 1
                if strikes == _STRIKES:
                    return
                continue
            if self._releases != releases_before:
                continue  # it came while the provider was being asked, and so would end no pause
            with self._lanes.resting():
                # A new policy ends the pause, as it may name another provider. So does a release.
                yield Wait(self._watcher, self._box.kernel.now + pause)
            pause, strikes = min(2 * pause, _LONGEST_PAUSE), 0

    def on_release(self) -> None:
        self._releases += 1
        self._box.kernel.wake(self._watcher)
