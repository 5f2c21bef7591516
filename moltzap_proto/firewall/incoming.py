"""Checking what comes in. This is the one way from the feed to the host's history and inbox.

A message, a request or a result is queued, checked, and then delivered or withheld. A withheld
entry is parked with its decision. If the owner releases it, it is queued again, finds that
decision, and passes.
"""

from functools import partial

from msgspec import structs

from .. import calls
from ..addresses import agent_address
from ..collectives.operations import Operations
from ..collectives.requests import Requests
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import (
    WITHHELD_ENTRIES,
    QueuedEnding,
    QueuedPost,
)
from ..values import (
    Answered,
    Candidate,
    CollectiveResult,
    Decision,
    Guidance,
    MemberOutcome,
    Multicast,
    OperationFailed,
    Progress,
    Withheld,
)
from . import candidates
from .checker import IncomingChecker
from .decisions import check_id
from .evaluator import RuleEvaluator
from .history import Histories
from .lanes import CheckLanes
from .outgoing import OutgoingFilter
from .watcher import PolicyWatcher
from .withheld import WithheldStore, post_candidate

_ANSWERS_AT_ONCE = 8


class IncomingFilter:
    """Stands between the certifier and the host, and serves the owner's calls on withheld text."""

    def __init__(
        self,
        mailbox: Mailbox,
        operations: Operations,
        requests: Requests,
        evaluator: RuleEvaluator,
        outgoing: OutgoingFilter,
        watcher: PolicyWatcher,
        histories: Histories,
    ) -> None:
        self._box = mailbox
        self._operations = operations
        self._requests = requests
        self._watcher = watcher
        self._histories = histories
        self._decisions = evaluator.decisions
        self._outgoing = outgoing
        self._me = agent_address(mailbox.me)
        self._evaluating: set[str] = set()  # the operations whose answers are being checked
        self.withheld = WithheldStore(mailbox, evaluator.decisions)
        self.lanes = CheckLanes(mailbox, self._settle)
        self._checker = IncomingChecker(mailbox, evaluator, watcher, self.lanes)

    def take(self, entry: QueuedPost) -> Steps[None]:
        """Deliver a message that has just been certified, now or from the queue."""
        message = entry.message
        screen = message.sender != self._me and self._screens
        if screen or (self.lanes.added and not self.lanes.is_empty(message.address)):
            return self._screen_or_queue(entry, screen)
        return self._deliver(entry)

    def _screen_or_queue(self, entry: QueuedPost, screen: bool) -> Steps[None]:
        message, request = entry.message, entry.request
        expired = request is not None and self._box.clock.time() > request.deadline_at
        entry = structs.replace(entry, screen=screen, expired=expired)
        if screen and request is None and self._can_check_at_once(message.address):
            base = yield from self._histories.blank_candidate("incoming", message.address)
            id, candidate = check_id(message.post_id), post_candidate(base, entry)
            yield from self._checker.attempt({id: candidate}, [message.post_id])
            decision = yield from self._decisions.find(id)
            if decision and not decision.stops:
                yield from self._deliver(entry, decision.guidance())
                return
        self.lanes.add(message.address, entry)

    def take_up(self, entry: QueuedPost | QueuedEnding) -> None:
        """Check and deliver what has waited for the owner to trust a key."""
        if isinstance(entry, QueuedEnding):
            self.lanes.add(entry.item.to, QueuedEnding(self._screens, entry.item))
            return
        expired = entry.request is not None and self._box.clock.time() > entry.request.deadline_at
        self.lanes.add(
            entry.message.address, structs.replace(entry, screen=self._screens, expired=expired)
        )

    def _can_check_at_once(self, address: str) -> bool:
        """With no provider to wait for and nothing ahead, the queue would only cost time."""
        policy = self._watcher.policy
        return bool(policy and not policy.provider and self.lanes.is_empty(address))

    def screen_progress(self, progress: Progress) -> Steps[Progress]:
        """The answers so far as the host may see them. The result will find the same decisions."""
        if not (self._queues and progress.outcomes):
            return progress
        if self._screens:
            yield from self._evaluate_answers(progress)
        outcomes, advice, _ = yield from self._censor_outcomes(progress)
        return structs.replace(progress, outcomes=outcomes, guidance=advice)

    @serves(calls.ReadWithheld)
    def withheld_text(self, request: calls.ReadWithheld, call: HostCall) -> Steps[str]:
        return (yield from self.withheld.text(request.check_id)).text

    @serves(calls.Release)
    def release(self, request: calls.Release, call: HostCall) -> Steps[Decision]:
        held = yield from self.withheld.text(request.check_id)
        decision = yield from self._decisions.find(request.check_id)
        assert decision
        if decision.released:
            return decision
        for entry in (yield from self.withheld.take(request.check_id, held)):
            address = entry.message.address if isinstance(entry, QueuedPost) else entry.item.to
            self.lanes.add(address, entry)
        self._checker.on_release()
        return (yield from self._decisions.mark_released(decision))

    @property
    def _screens(self) -> bool:
        return self._watcher.checks("incoming")

    @property
    def _queues(self) -> bool:
        """What an earlier policy left unsettled or withheld still counts without it."""
        return self._screens or self.lanes.added > 0

    def on_end(self, item: CollectiveResult | OperationFailed) -> None:
        """Check the item that ends an operation, and have it announced now or later."""
        if self._queues:
            self.lanes.add(item.to, QueuedEnding(self._screens, item))
        else:
            self._operations.announce(item)

    def _settle(self, entry: QueuedPost | QueuedEnding) -> Steps[None]:
        return (
            self._settle_post(entry) if isinstance(entry, QueuedPost) else self._settle_end(entry)
        )

    def _settle_post(self, entry: QueuedPost) -> Steps[None]:
        message, request, decision = entry.message, entry.request, None
        if entry.screen:
            base = yield from self._histories.blank_candidate("incoming", message.address, entry)
            if request is None:
                id, parked = check_id(message.post_id), [message.post_id]
            else:
                id = check_id(request.id, "question" if entry.expired else "request")
                parked = [message.post_id, request.id]
            subjects = {id: post_candidate(base, entry)}
            yield from self._checker.persist(partial(self._checker.attempt, subjects, parked))
            decision = yield from self._decisions.find(id)
        if decision and decision.stops:
            yield from self.withheld.keep_post(decision.check_id, entry)
            return
        yield from self._deliver(entry, decision.guidance() if decision else None)

    def _deliver(self, entry: QueuedPost, guidance: Guidance | None = None) -> Steps[None]:
        """Put a message in the history, and a peer's in the inbox too."""
        message, conversations = entry.message, self._box.conversations
        conversation = yield from conversations.find(entry.conversation)
        assert conversation
        conversations.admit(conversation, entry.sequence, message)
        self._histories.on_admitted(entry.sequence, message)
        if message.sender == self._me:
            self._outgoing.on_certified(message)
        elif entry.request:
            # The form of a request that expired unseen has not been checked, so it stays unseen.
            yield from self._requests.admit(entry.request, guidance, show=not entry.expired)
        else:
            self._box.inbox.add(message.post_id, Multicast(message), guidance)

    def _settle_end(self, entry: QueuedEnding) -> Steps[None]:
        item, guidance, hidden = entry.item, None, 0
        request = yield from self._decisions.find(check_id(item.id, "request"))
        if request and request.stops:
            self._box.journal.put(WITHHELD_ENTRIES, item.id.encode(), entry)
            return
        if isinstance(item, CollectiveResult):
            if entry.screen:
                yield from self._checker.persist(partial(self._evaluate_answers, item))
            item, guidance, hidden = yield from self._censor(item)
        if hidden:
            self._box.journal.put(WITHHELD_ENTRIES, item.id.encode(), entry)
        # After a release the fuller result is a new delivery, so it needs a new token.
        source = f"{item.id}/{hidden}" if hidden else item.id
        self._operations.announce(item, guidance, source)

    def _evaluate_answers(self, result: CollectiveResult | Progress) -> Steps[list[Candidate]]:
        """One attempt to check every answer. Returns those that still await the provider."""
        # One check at a time, or an answer that is with the provider would be judged twice.
        kernel, busy = self._box.kernel, self._evaluating
        yield from kernel.until(lambda: result.id not in busy, (self, result.id))
        busy.add(result.id)
        base = yield from self._histories.blank_candidate("incoming", result.to)
        answers = [
            (check_id(result.id, e.member), candidates.answer(base, e.member, e.outcome.content))
            for e in result.outcomes
            if isinstance(e.outcome, Answered) and e.member != self._me
        ]
        awaiting = []
        for start in range(0, len(answers), _ANSWERS_AT_ONCE):
            some = dict(answers[start : start + _ANSWERS_AT_ONCE])
            awaiting += yield from self._checker.attempt(some, [result.id])
        busy.remove(result.id)
        kernel.wake((self, result.id))
        return awaiting

    def _censor(
        self, result: CollectiveResult
    ) -> Steps[tuple[CollectiveResult, Guidance | None, int]]:
        """The result as the host may see it, the advice on it, and how many texts are withheld."""
        question = result.question
        outcomes, advice, hidden = yield from self._censor_outcomes(result)
        unseen = yield from self._decisions.find(check_id(result.id, "question"))
        if unseen and unseen.stops:
            question, hidden = _withheld(unseen), hidden + 1
        return structs.replace(result, question=question, outcomes=outcomes), advice, hidden

    def _censor_outcomes(
        self, result: CollectiveResult | Progress
    ) -> Steps[tuple[list[MemberOutcome], Guidance | None, int]]:
        """Like `_censor`, for the outcomes alone."""
        outcomes, hidden = [], 0
        advice: Guidance | None = None
        for entry in result.outcomes:
            decision = yield from self._decisions.find(check_id(result.id, entry.member))
            if decision and decision.stops:
                entry, hidden = MemberOutcome(entry.member, _withheld(decision)), hidden + 1
            elif decision and decision.instructions():
                advice = advice or Guidance(decision.check_id, [])
                advice.instructions.extend(decision.instructions(entry.member))
            outcomes.append(entry)
        return outcomes, advice, hidden


def _withheld(decision: Decision) -> Withheld:
    assert decision.refusal
    return Withheld(decision.check_id, decision.refusal)
