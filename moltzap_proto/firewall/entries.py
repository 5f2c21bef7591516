"""Checking directory entries: our own on its way out, and peers' before the host sees them."""

from collections.abc import Sequence

from ..addresses import agent_address
from ..errors import FirewallSendError
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Steps
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import HELD_TEXTS, HeldText
from ..values import Candidate, Direction, DirectoryEntry
from .decisions import check_id
from .evaluator import RuleEvaluator
from .policy import Policy
from .watcher import PolicyWatcher

_AT_ONCE = 8  # checks that may wait for a provider side by side


class EntryFilter:
    """Runs the policy's rules on entries, as candidates of the kind `entry`.

    A message is judged once, but an entry is met again and again, and may outlive the policy that
    first let it through. So a verdict holds only while that policy is in force in this process,
    unless the owner has released the entry.
    """

    def __init__(self, mailbox: Mailbox, evaluator: RuleEvaluator, watcher: PolicyWatcher) -> None:
        self._box = mailbox
        self._evaluator = evaluator
        self._watcher = watcher
        self._me = agent_address(mailbox.me)
        self._judged_by: BoundedMap[str, Policy | None] = BoundedMap(16_384)  # by check id

    def check_own(self, description: str, tags: Sequence[str]) -> Steps[None]:
        """Raises `FirewallSendError` unless this may be advertised."""
        if not self._watcher.checks("outgoing"):
            return
        id = check_id(self._box.kernel.entropy(16).hex())
        candidate = self._candidate("outgoing", self._me, description, tags)
        (decision,) = yield from self._evaluator.evaluate({id: candidate})
        if decision.refusal:
            raise FirewallSendError(id, decision.refusal, decision.feedback())

    def admit(self, entries: list[DirectoryEntry]) -> Steps[list[DirectoryEntry]]:
        """The entries that the host may see. The others are in the log of decisions."""
        if not self._watcher.checks("incoming"):
            return entries
        candidates = [
            self._candidate("incoming", entry.address, entry.description, entry.tags)
            for entry in entries
            if entry.address != self._me
        ]
        withheld: set[str] = set()
        for start in range(0, len(candidates), _AT_ONCE):
            withheld |= yield from self._withhold(candidates[start : start + _AT_ONCE])
            yield from self._box.kernel.sleep(0)  # posts come in between
        return [entry for entry in entries if entry.address not in withheld]

    def _withhold(self, candidates: list[Candidate]) -> Steps[set[str]]:
        """The senders of those candidates that must not be shown."""
        policy, decisions, unjudged, repeated = self._watcher.policy, [], {}, []
        for candidate in candidates:
            id = check_id("entry", candidate.sender, candidate.text)
            earlier = yield from self._evaluator.decisions.find(id)
            if earlier and (earlier.released or self._judged_by.get(id) is policy):
                decisions.append(earlier)
            else:
                unjudged[id] = candidate
                repeated += [id] if earlier else []
        for decision in (yield from self._evaluator.evaluate(unjudged, repeated)):
            decisions.append(decision)
            id = decision.check_id
            if decision.refusal != "check-unavailable":  # which is worth another try
                self._judged_by.put(id, policy)
            if decision.stops:
                self._box.journal.put(HELD_TEXTS, id.encode(), HeldText(unjudged[id].text, []))
        return {decision.sender for decision in decisions if decision.stops}

    def _candidate(
        self, direction: Direction, author: str, description: str, tags: Sequence[str]
    ) -> Candidate:
        """An entry belongs to no conversation, so its author's address stands in for one."""
        text, time = "\n".join((description, *tags)), self._box.clock.time()
        participants = sorted({self._me, author})
        return Candidate(direction, "entry", self._me, author, author, participants, text, time)
