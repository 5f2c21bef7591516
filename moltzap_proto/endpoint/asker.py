"""The host's calls on a question that is under way: watching its replies, and withdrawing it."""

from functools import partial

from msgspec import structs

from .. import calls
from ..addresses import agent_address
from ..codec import excerpt
from ..collectives.base import BaseOperation
from ..collectives.collectives import Collectives
from ..collectives.operations import replies_to
from ..errors import CollectiveError, ReadError
from ..firewall.incoming import IncomingFilter
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..mailbox.mailbox import Mailbox
from ..values import (
    CollectiveFailure,
    CollectiveResult,
    Delivery,
    MemberOutcome,
    NoAnswer,
    OperationFailed,
    Progress,
)
from .deliverer import Deliverer, Reservation, wait
from .sender import PATIENCE, not_sent

# Seconds for which a result stays reserved for a host that has not come for it. A client of a
# daemon may die without a word, and the result must then reach the agent as an item.
RESERVED_FOR = 60.0


class Asker:
    """Serves `progress`, `withdraw`, and the two calls between which a `gathering` block runs."""

    def __init__(
        self,
        mailbox: Mailbox,
        collectives: Collectives,
        deliverer: Deliverer,
        incoming: IncomingFilter,
    ) -> None:
        self._box = mailbox
        self._collectives = collectives
        self._operations = collectives.operations
        self._deliverer = deliverer
        self._incoming = incoming
        self._reserved: dict[str, Reservation] = {}  # by operation id

    @serves(calls.Withdraw)
    def withdraw(self, request: calls.Withdraw, call: HostCall) -> Steps[None]:
        return self._withdraw(request.operation_id)

    @serves(calls.ReadProgress)
    def progress(self, request: calls.ReadProgress, call: HostCall) -> Steps[Progress]:
        id, until = request.operation_id, self._box.kernel.after(request.timeout)
        seen = set(request.seen or ())
        yield from self._check_known(id)
        while not (ending := (yield from self._operations.ending(id))):
            operation = yield from self._collectives.find(id)
            if operation is None:  # it has ended, and the firewall is checking its result
                yield Wait(id, interruptible=True)
                continue
            so_far = yield from _so_far(operation)
            if request.seen is None or not seen.issuperset(so_far.replied):
                return (yield from self._incoming.screen_progress(_without(seen, so_far)))
            with self._deliverer.waits.during(call, request.handling):
                yield from wait(self._box, replies_to(id), until, f"a reply to {id}")
        return _without(seen, _at_the_end(ending))

    @serves(calls.StartAsking)
    def start(self, request: calls.StartAsking, call: HostCall) -> Steps[str]:
        call.on_stop = not_sent
        return self._start(request, call)

    def _start(self, request: calls.StartAsking, call: HostCall) -> Steps[str]:
        id = yield from self._deliverer.begin(request, call)
        if id not in self._reserved:
            self._reserved[id] = Reservation(self._deliverer, self._box, id)
            self._box.kernel.spawn(self._expire_reservation(id))
        call.on_cancel = partial(self._unreserve, id)
        return id

    @serves(calls.StopAsking)
    def stop(self, request: calls.StopAsking, call: HostCall) -> Steps[None]:
        id = request.operation_id
        if request.withdraw:
            yield from self._withdraw(id)
        if request.acknowledge and (ending := (yield from self._operations.ending(id))):
            yield from self._box.inbox.acknowledge(ending.delivery_token)
        self._unreserve(id)

    def _withdraw(self, id: str) -> Steps[None]:
        yield from self._check_known(id)
        if (yield from self._collectives.requests.find(id)):
            raise ReadError("unknown-operation", "only its requester can withdraw a question")
        if operation := (yield from self._collectives.find(id)):
            yield from operation.withdraw()
            self._box.uplink.hurry(self._box.kernel.now + PATIENCE)

    def _check_known(self, id: str) -> Steps[None]:
        """A question that the firewall has not let through must seem not to exist."""
        yield from self._box.rebuild.wait(self._box.kernel.now + PATIENCE)  # it may yet be found
        asked = (yield from self._collectives.requests.find(id)) if id.isascii() else None
        visible = id.isascii() and (asked is None or asked.admitted)
        if visible and (yield from self._operations.exists(id)):
            return
        if asked and visible:
            raise ReadError("unknown-operation", "only its requester can follow or end a gather")
        raise ReadError("unknown-operation", f"this agent has no operation {excerpt(id)}")

    def _expire_reservation(self, id: str) -> Steps[None]:
        kernel = self._box.kernel
        while id in self._reserved and not (yield from self._operations.ending(id)):
            yield Wait(id)
        yield from kernel.until(lambda: id not in self._reserved, id, kernel.now + RESERVED_FOR)
        self._unreserve(id)

    def _unreserve(self, id: str) -> None:
        if reservation := self._reserved.pop(id, None):
            reservation.give_back()
            self._box.kernel.wake(id)


def _so_far(operation: BaseOperation) -> Steps[Progress]:
    row, replies = operation.row, (yield from operation.replies())
    return Progress(
        row.id,
        row.terms.op,
        row.to,
        [agent_address(member) for member in replies],
        [agent_address(member) for member in row.asked if member not in replies],
        [MemberOutcome(agent_address(member), each) for member, each in replies.items() if each],
    )


def _at_the_end(ending: Delivery) -> Progress:
    """The result has passed the firewall already."""
    item = ending.item
    if not isinstance(item, CollectiveResult):
        assert isinstance(item, OperationFailed)
        raise CollectiveError(item.id, CollectiveFailure("operation-failed", detail=item.error))
    replies = [each for each in item.outcomes if each.outcome != NoAnswer()]
    silences = [each for each in item.outcomes if each.outcome == NoAnswer()]
    replied = [each.member for each in replies]
    outcomes = replies + silences
    return Progress(
        item.id, item.op, item.to, replied, [], outcomes, item.closed_by, ending.guidance
    )


def _without(seen: set[str], progress: Progress) -> Progress:
    news = [each for each in progress.outcomes if each.member not in seen]
    return structs.replace(progress, outcomes=news)
