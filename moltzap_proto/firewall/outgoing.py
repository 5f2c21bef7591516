"""Checking a send before anything of it is accepted."""

from collections import deque
from collections.abc import Callable
from typing import Literal

from msgspec import structs

from ..addresses import agent_address
from ..collectives.operations import Operations
from ..errors import FirewallSendError
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..mailbox.mailbox import Mailbox
from ..posts.body import Body
from ..schema.endpoint import OWN_QUESTIONS, UNCONFIRMED_MESSAGES, Receipt
from ..values import Candidate, Guidance, Message
from . import candidates
from .decisions import check_id
from .evaluator import RuleEvaluator
from .history import Histories
from .lanes import lane
from .watcher import PolicyWatcher


class OutgoingFilter:
    """Checks each send, knowing what this agent has sent that the router has not yet confirmed."""

    def __init__(
        self,
        mailbox: Mailbox,
        operations: Operations,
        evaluator: RuleEvaluator,
        watcher: PolicyWatcher,
        histories: Histories,
    ) -> None:
        self._watcher = watcher
        self._histories = histories
        self._box = mailbox
        self._operations = operations
        self._evaluator = evaluator
        self._waiting: dict[str, deque[object]] = {}
        # What is known of the busiest addresses, which saves each send two reads.
        self._not_asking: BoundedMap[str, bool] = BoundedMap(256)
        self._unconfirmed_ids: BoundedMap[str, set[str]] = BoundedMap(256)

    @property
    def active(self) -> bool:
        """Whether sends must pass through here. Earlier ones may be waiting under an old policy."""
        return self._watcher.checks("outgoing") or bool(self._waiting)

    @property
    def unchecked(self) -> int:
        """How many sends are being checked, or wait for their turn to be."""
        return sum(map(len, self._waiting.values()))

    def in_order(self, address: str, send: Steps[Receipt]) -> Steps[Receipt]:
        """Sends to one address keep their order, and each is judged knowing those before it."""
        ticket, line = object(), self._waiting.setdefault(address, deque())
        line.append(ticket)
        yield from self._box.kernel.until(lambda: line[0] is ticket, ticket)
        try:
            return (yield from send)
        finally:
            line.popleft()
            if line:
                self._box.kernel.wake(line[0])
            else:
                del self._waiting[address]

    def check(
        self, address: str, fill_in: Callable[[Candidate], Candidate]
    ) -> Steps[Guidance | None]:
        """Raises `FirewallSendError` unless the send may go."""
        base = yield from self._histories.blank_candidate("outgoing", address)
        history = (base.history + (yield from self._unconfirmed(address)))[-candidates.HISTORY :]
        base = structs.replace(base, history=history, asking=(yield from self._is_asking(address)))
        id = check_id(self._box.kernel.entropy(16).hex())
        (decision,) = yield from self._evaluator.evaluate({id: fill_in(base)})
        if decision.refusal:
            raise FirewallSendError(id, decision.refusal, decision.feedback())
        return decision.guidance()

    def on_multicast(self, receipt: Receipt, body: Body) -> None:
        if not self.active:
            return
        box, to = self._box, receipt.to
        assert receipt.post_id
        if (ids := self._unconfirmed_ids.get(to)) is not None:
            ids.add(receipt.post_id)
        kind: Literal["direct", "group"] = "group" if to.startswith("group:") else "direct"
        message = Message(
            kind,
            receipt.post_id,
            to,
            agent_address(box.me),
            body.content,
            box.clock.time(),
            reply_to=body.reply_to,
            metadata=body.metadata,
        )
        box.journal.put(
            UNCONFIRMED_MESSAGES, lane(to) + receipt.post_id.encode(), (box.outbox.added, message)
        )

    def on_question(self, receipt: Receipt) -> None:
        if self.active and (id := receipt.operation_id):
            self._not_asking.pop(receipt.to)
            self._box.journal.put(OWN_QUESTIONS, lane(receipt.to) + id.encode(), id)

    def on_certified(self, message: Message) -> None:
        ids = self._unconfirmed_ids.get(message.address) or set()
        if self.active or message.post_id in ids:
            ids.discard(message.post_id)
            self._box.journal.delete(
                UNCONFIRMED_MESSAGES, lane(message.address) + message.post_id.encode()
            )

    def on_rejected(self, address: str, post_id: str) -> None:
        """Nobody has read a rejected message, so later sends are not judged as if they had."""
        self._box.journal.delete(UNCONFIRMED_MESSAGES, lane(address) + post_id.encode())

    def _unconfirmed(self, address: str) -> Steps[list[Message]]:
        """Our messages that are not yet in the history, in the order in which they were sent."""
        if self._unconfirmed_ids.get(address) == set():
            return []
        start = lane(address)
        rows, _ = yield from self._box.journal.scan(
            UNCONFIRMED_MESSAGES, start, start + END, limit=candidates.HISTORY
        )
        self._unconfirmed_ids.put(address, {message.post_id for _, (_, message) in rows})
        return [message for _, message in sorted((row for _, row in rows), key=lambda row: row[0])]

    def _is_asking(self, address: str) -> Steps[bool]:
        if self._not_asking.get(address):
            return False
        start, more = lane(address), True
        while more:
            rows, more = yield from self._box.journal.scan(
                OWN_QUESTIONS, start, start + END, limit=16
            )
            for key, id in rows:
                if (yield from self._operations.find(id)):
                    return True
                self._box.journal.delete(OWN_QUESTIONS, key)
        self._not_asking.put(address, True)
        return False
