"""Handing items and results to a host that waits for them.

A host can cancel a wait at any moment, even while the reply is on its way to it. So each call that
takes something also says how to give it back, and a cancelled wait consumes nothing.
"""

import re
from collections import Counter
from functools import partial

from .. import calls
from ..codec import excerpt
from ..collectives.collectives import Collectives
from ..collectives.kinds import KINDS
from ..errors import ClosedError, CollectiveError, ListenError, ReadError, WaitTimeoutError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..mailbox.attempts import Attempts
from ..mailbox.mailbox import Mailbox
from ..values import CollectiveFailure, CollectiveResult, Delivery, OperationFailed
from .offers import Hold, Offers, Waits
from .sender import Sender, not_sent

_OPERATION_ID = re.compile(r"col_[A-Za-z0-9_-]{43}")


def wait(box: Mailbox, topic: object, until: float | None, what: str) -> Steps[None]:
    """Wait once for something that only the router can bring."""
    box.uplink.check()
    if until is not None and box.kernel.now >= until:
        raise WaitTimeoutError(f"timed out waiting for {what}")
    yield Wait(topic, until, interruptible=True)


class Deliverer:
    """Serves the calls that receive and acknowledge items, and those that wait for a result.

    The inbox has one listener at a time, or any number of workers. `Offers` chooses their items.
    """

    def __init__(self, mailbox: Mailbox, collectives: Collectives, sender: Sender) -> None:
        self.attempts = Attempts(mailbox.journal, mailbox.inbox, mailbox.clock)
        self.waits = Waits(mailbox)
        self._box = mailbox
        self._collectives = collectives
        self._sender = sender
        self._offers: Offers | None = None
        self._listened = False
        self._reserved: Counter[str] = Counter()  # the operations whose result an `Ask` awaits
        self._skipped: dict[str, Hold] = {}  # those results, once the listeners have come to them
        mailbox.inbox.on_removed = self._on_removed
        mailbox.inbox.is_held = lambda token: bool(self._offers and self._offers.is_held(token))

    @serves(calls.Receive)
    def receive(self, request: calls.Receive, call: HostCall) -> Steps[Delivery]:
        kernel, offers = self._box.kernel, self._join(request)
        held, until = offers.listeners[request.listener], kernel.after(request.timeout)
        if request.holding:
            yield from offers.hold_again(request)
        while offers.listeners.get(request.listener) is held:
            hold = None if self._box.rebuild.active else (yield from offers.take(request))
            if hold is None and offers.behind:
                yield Wait(None, kernel.now, interruptible=True)
            elif hold is None:
                yield from wait(self._box, self._box.inbox, until, "an item")
            elif self._reserved and (id := _operation_ended_by(hold.delivery)) in self._reserved:
                self._skipped[id] = hold
            elif request.holds:
                yield from offers.hold(hold)
                call.on_cancel = lambda: kernel.spawn(offers.hand_back(hold))  # noqa: B023
                return hold.delivery
            else:
                call.on_cancel = partial(offers.offer_again, hold.position, hold.delivery)
                return hold.delivery
        raise ListenError("not-listening", "the handle has stopped listening")

    @serves(calls.StopListening)
    def stop_listening(self, request: calls.StopListening, call: HostCall) -> Steps[None]:
        offers = self._offers
        if offers and request.listener in offers.listeners:
            for hold in list(offers.listeners[request.listener].values()):
                yield from offers.hand_back(hold, died=request.died)
            del offers.listeners[request.listener]
            if not offers.listeners:
                offers.close()
                self._offers, self._skipped = None, {}
            self._box.kernel.wake(self._box.inbox)

    @serves(calls.HandBack)
    def hand_back(self, request: calls.HandBack, call: HostCall) -> Steps[None]:
        offers = self._offers
        if offers and (hold := offers.listeners.get(request.listener, {}).get(request.token)):
            yield from offers.hand_back(hold)

    @serves(calls.Acknowledge)
    def acknowledge(self, request: calls.Acknowledge, call: HostCall) -> Steps[None]:
        for token in (request.token, *request.also):
            yield from self._box.inbox.acknowledge(token)

    @serves(calls.Result)
    def result(self, request: calls.Result, call: HostCall) -> Steps[Delivery]:
        id, until = request.operation_id, self._box.kernel.after(request.timeout)
        if not _OPERATION_ID.fullmatch(id):
            raise ReadError("unknown-operation", f"{excerpt(id)} is not an operation id")
        asked = yield from self._collectives.requests.find(id)
        if asked and asked.admitted and not KINDS[asked.terms.op].blind:
            raise ReadError("unknown-operation", "only its requester gets the result of a gather")
        with self.waits.during(call, request.handling):
            return (yield from self._ending(id, until))

    @serves(calls.Ask)
    def ask(self, request: calls.Ask, call: HostCall) -> Steps[CollectiveResult]:
        call.on_stop = not_sent
        return self._ask(request, call)

    def begin(self, request: calls.Ask | calls.StartAsking, call: HostCall) -> Steps[str]:
        """Send a question whose result is to be reserved for its call, and give its id."""
        receipt = yield from self._sender.accept(call, request.input, request.idempotency_key)
        id = receipt.operation_id
        assert id and call.task
        if call.task.cancelled:
            raise ClosedError("it was cancelled")  # nobody hears this; the result stays an item
        return id

    def _ask(self, request: calls.Ask, call: HostCall) -> Steps[CollectiveResult]:
        id = yield from self.begin(request, call)
        reservation = Reservation(self, self._box, id)
        call.on_cancel = reservation.give_back
        # Acknowledging only after the reply means that a crash before it cannot lose the item.
        call.on_reply = reservation.consume
        with self.waits.during(call, request.handling):
            reservation.delivery = yield from self._ending(id, None)
        item = reservation.delivery.item
        if isinstance(item, OperationFailed):
            raise CollectiveError(id, CollectiveFailure("operation-failed", detail=item.error))
        assert isinstance(item, CollectiveResult)
        return item

    def reserve(self, id: str) -> None:
        self._reserved[id] += 1

    def unreserve(self, id: str) -> None:
        self._reserved[id] -= 1
        if not self._reserved[id]:
            del self._reserved[id]
            if skipped := self._skipped.pop(id, None):
                self.offer_again(skipped.position, skipped.delivery)

    def offer_again(self, position: int, delivery: Delivery) -> None:
        if self._offers:
            self._offers.offer_again(position, delivery)

    def _on_removed(self, token: str, address: str) -> None:
        if self._offers:
            self._offers.release(token, address)

    def _join(self, request: calls.Receive) -> Offers:
        offers = self._offers or Offers(
            self._box, self.attempts, self.waits, request.worker, not self._listened
        )
        if self._offers and request.listener not in offers.listeners:
            if not offers.workers:
                detail = "another handle is receiving this agent's items; read them with inbox()"
                raise ListenError("already-listening", detail)
            if not request.worker:
                detail = "workers are receiving this agent's items; join them with worker=True"
                raise ListenError("already-listening", detail)
        offers.listeners.setdefault(request.listener, {})
        self._offers, self._listened = offers, True
        return offers

    def _ending(self, id: str, until: float | None) -> Steps[Delivery]:
        endings, rebuild = self._collectives.operations, self._box.rebuild
        while rebuild.active or not (delivery := (yield from endings.ending(id))):
            yield from wait(self._box, id, until, f"the result of {id}")
        return delivery


class Reservation:
    """Keeps an operation's result from the listeners while an `Ask` waits for it.

    The `Ask` acknowledges the result itself, so the host sees it once. If the `Ask` is cancelled,
    the result goes to the listeners after all.
    """

    def __init__(self, deliverer: Deliverer, mailbox: Mailbox, id: str) -> None:
        self.delivery: Delivery | None = None
        self._deliverer = deliverer
        self._box = mailbox
        self._id = id
        self._held = True
        self._consumed = False
        deliverer.reserve(id)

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
            self._deliverer.unreserve(self._id)


def _operation_ended_by(delivery: Delivery) -> str:
    item = delivery.item
    return item.id if isinstance(item, CollectiveResult | OperationFailed) else ""
