"""Handing items to a waiting host, so that a cancelled wait consumes nothing."""

import heapq
import re
from collections import Counter
from functools import partial

from .. import calls
from ..codec import excerpt
from ..collectives.collectives import Collectives
from ..errors import ClosedError, CollectiveError, ListenError, ReadError, WaitTimeoutError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..mailbox.mailbox import Mailbox
from ..values import CollectiveFailure, CollectiveResult, Delivery, OperationFailed
from .sender import Sender, not_sent

_OPERATION_ID = re.compile(r"col_[A-Za-z0-9_-]{43}")


def wait(box: Mailbox, topic: object, until: float | None, what: str) -> Steps[None]:
    """Wait once for something that only the router can bring."""
    box.uplink.check()
    if until is not None and box.kernel.now >= until:
        raise WaitTimeoutError(f"timed out waiting for {what}")
    yield Wait(topic, until, interruptible=True)


class Offers:
    """How far one listener has come through the inbox."""

    def __init__(self, listener: str) -> None:
        self.listener = listener
        self.next = 0
        self.returned: list[int] = []  # a heap of earlier numbers to offer after all
        self.skipped: dict[str, int] = {}  # terminal items that an `Ask` has claimed


class Deliverer:
    def __init__(self, mailbox: Mailbox, collectives: Collectives, sender: Sender) -> None:
        self._box = mailbox
        self._collectives = collectives
        self._sender = sender
        self._offers: Offers | None = None
        self._claims: Counter[str] = Counter()

    @serves(calls.Receive)
    def receive(self, request: calls.Receive, call: HostCall) -> Steps[Delivery]:
        offers = self._offers = self._offers or Offers(request.listener)
        if offers.listener != request.listener:
            detail = "another handle is receiving this agent's items; read them with inbox()"
            raise ListenError("already-listening", detail)
        until = self._box.kernel.after(request.timeout)
        while offers is self._offers:
            position, delivery = yield from self._next(offers)
            if delivery is None:
                yield from wait(self._box, self._box.inbox, until, "an item")
            elif (
                _is_terminal(delivery) and (id := getattr(delivery.item, "id", "")) in self._claims
            ):
                offers.skipped[id] = position
            else:
                call.on_cancel = partial(self._offer_again, offers, position)
                return delivery
        raise ListenError("not-listening", "the handle has stopped listening")

    @serves(calls.StopListening)
    def stop_listening(self, request: calls.StopListening, call: HostCall) -> Steps[None]:
        yield from ()
        if self._offers and self._offers.listener == request.listener:
            self._offers = None
            self._box.kernel.wake(self._box.inbox)

    @serves(calls.Acknowledge)
    def acknowledge(self, request: calls.Acknowledge, call: HostCall) -> Steps[None]:
        yield from self._box.inbox.acknowledge(request.token)

    @serves(calls.Result)
    def result(self, request: calls.Result, call: HostCall) -> Steps[Delivery]:
        id, until = request.operation_id, self._box.kernel.after(request.timeout)
        if not _OPERATION_ID.fullmatch(id):
            raise ReadError("unknown-operation", f"{excerpt(id)} is not an operation id")
        asked = yield from self._collectives.requests.find(id)
        if asked and asked.admitted and asked.terms.op == "gather":
            raise ReadError("unknown-operation", "only its requester gets the result of a gather")
        return (yield from self._ending(id, until))

    @serves(calls.Ask)
    def ask(self, request: calls.Ask, call: HostCall) -> Steps[CollectiveResult]:
        call.on_stop = not_sent
        return self._ask(request, call)

    def _ask(self, request: calls.Ask, call: HostCall) -> Steps[CollectiveResult]:
        receipt = yield from self._sender.accept(call, request.input, request.idempotency_key)
        id = receipt.operation_id
        assert id and call.task
        if call.task.cancelled:
            raise ClosedError("it was cancelled")  # nobody hears this; the result stays an item
        claim = Reservation(self, self._box, id)
        call.on_cancel = claim.give_back
        # Acknowledging only after the reply means that a crash before it cannot lose the item.
        call.on_reply = claim.consume
        claim.delivery = yield from self._ending(id, None)
        item = claim.delivery.item
        if isinstance(item, OperationFailed):
            raise CollectiveError(id, CollectiveFailure("operation-failed", detail=item.error))
        assert isinstance(item, CollectiveResult)
        return item

    def claim(self, id: str) -> None:
        self._claims[id] += 1

    def release(self, id: str) -> None:
        self._claims[id] -= 1
        if not self._claims[id]:
            del self._claims[id]
            if self._offers and id in self._offers.skipped:
                self._offer_again(self._offers, self._offers.skipped.pop(id))

    def _ending(self, id: str, until: float | None) -> Steps[Delivery]:
        while not (delivery := (yield from self._collectives.operations.ending(id))):
            yield from wait(self._box, id, until, f"the result of {id}")
        return delivery

    def _next(self, offers: Offers) -> Steps[tuple[int, Delivery | None]]:
        while offers.returned:
            position = heapq.heappop(offers.returned)
            if delivery := (yield from self._box.inbox.at(position)):
                return position, delivery
        position, delivery = yield from self._box.inbox.first_from(offers.next)
        offers.next = position + 1 if delivery else position
        return position, delivery

    def _offer_again(self, offers: Offers, position: int) -> None:
        heapq.heappush(offers.returned, position)
        self._box.kernel.wake(self._box.inbox)


class Reservation:
    """Keeps a terminal item from the listener while an `Ask` waits for it."""

    def __init__(self, listener: Deliverer, mailbox: Mailbox, id: str) -> None:
        self.delivery: Delivery | None = None
        self._listener = listener
        self._box = mailbox
        self._id = id
        self._held = True
        self._consumed = False
        listener.claim(id)

    def consume(self) -> None:
        self._box.kernel.spawn(self._acknowledge())

    def give_back(self) -> None:
        self._box.kernel.spawn(self._restore())

    def _acknowledge(self) -> Steps[None]:
        if self.delivery:
            self._consumed = yield from self._box.inbox.acknowledge(self.delivery.delivery_token)
        self._release()

    def _restore(self) -> Steps[None]:
        yield from ()
        if self.delivery and self._consumed:
            self._box.inbox.restore(self.delivery)
        self._release()

    def _release(self) -> None:
        if self._held:
            self._held = False
            self._listener.release(self._id)


def _is_terminal(delivery: Delivery) -> bool:
    return isinstance(delivery.item, CollectiveResult | OperationFailed)
