"""Receiving items through a daemon, across lost connections and restarts.

The daemon knows a listener by one connection, and forgets it when that ends. This is how it learns
at once that a process has died. So after a lost connection we join as a new listener, and see to it
that our host is not given the items that it has already. A worker or an app tells the daemon which
items it holds. A plain listener is offered everything again, and drops what it has seen.
"""

import math
from collections import deque
from functools import partial

from msgspec import structs

from ... import calls
from ...errors import ListenError, MoltZapError, WaitTimeoutError
from ...kernel.hostcalls import HostCall
from ...kernel.kernel import Steps, Wait
from ...values import Delivery
from ..extension import ConnectError
from .exchange import DaemonLink, Exchange

_REMEMBERED = 10_000  # unacknowledged items; past this, the oldest may be offered twice


class _Poll:
    """A request to the daemon for one item.

    It outlives a cancelled wait, since the item may be on its way. The next wait then gets it.
    """

    def __init__(self, until: float | None) -> None:
        self.until = until
        self.error: MoltZapError | None = None


class RemoteListener:
    """One handle's place as the daemon's listener.

    The place is tied to one connection, so that the daemon frees it if our process dies. A new
    connection is offered every unread item again, and those that the handle has seen are skipped.
    """

    def __init__(self, link: DaemonLink) -> None:
        self.name = ""  # at the daemon; each connection has its own
        self.holds = False  # whether it receives as a worker or an app
        self._link = link
        self._kernel = link.kernel
        self._exchange = Exchange(link, waits=True)
        self._poll: _Poll | None = None
        self._ready: deque[Delivery] = deque()
        # For each token that the host has got: the attempt, and our name at that time.
        self._offered: dict[str, tuple[int, str]] = {}
        self._stopped = False

    def receive(self, call: HostCall, request: calls.Receive) -> Steps[Delivery]:
        kernel, until = self._kernel, self._kernel.after(request.timeout)
        poll, self.holds = None, request.holds
        while not self._stopped:
            if self._ready:
                call.on_cancel = partial(self._offer_again, self._ready[0])
                return self._ready.popleft()
            if poll and poll.error and not isinstance(poll.error, WaitTimeoutError):
                raise poll.error
            if poll and until is not None and kernel.now >= until:
                raise WaitTimeoutError("timed out waiting for an item")
            if self._poll is None:
                self._poll = _Poll(until)
                kernel.spawn(self._fetch(self._poll, request))
            poll = self._poll
            yield Wait(self, None if poll.until == until else until, interruptible=True)
        raise ListenError("not-listening", "the handle has stopped listening")

    def forget(self, token: str) -> None:
        """The host is done with this item, so if it comes again it is meant to."""
        self._offered.pop(token, None)
        self._ready = deque(d for d in self._ready if d.delivery_token != token)

    def stop(self) -> None:
        self._stopped = True
        self._kernel.wake(self)

    def hang_up(self) -> None:
        self._exchange.abandon()

    def _fetch(self, poll: _Poll, request: calls.Receive) -> Steps[None]:
        exchange, lost_at = self._exchange, None
        exchange.until = poll.until
        try:
            while not self._stopped:
                holding = {}
                if exchange.connection is None or exchange.connection.ended:
                    self.name = self._kernel.entropy(12).hex()
                    if self.holds:
                        holding = {token: given[0] for token, given in self._offered.items()}
                request = structs.replace(
                    request, listener=self.name, timeout=exchange.remaining(), holding=holding
                )
                try:
                    delivery: Delivery = yield from exchange.call(request)
                except ConnectError as error:
                    exchange.abandon()  # so that the next try says again what we hold
                    lost_at = self._kernel.now if lost_at is None else lost_at
                    yield from exchange.recover(error, lost_at, math.inf)
                    continue
                if self._is_new(delivery):
                    self._ready.append(delivery)
                    break
        except MoltZapError as error:
            poll.error = error
        self._poll = None
        self._announce()

    def _is_new(self, delivery: Delivery) -> bool:
        """Under one name the daemon repeats an item only if it was retried or unparked."""
        attempt, name = self._offered.get(delivery.delivery_token, (0, ""))
        self._offered[delivery.delivery_token] = delivery.attempt, self.name
        if len(self._offered) > _REMEMBERED:
            del self._offered[next(iter(self._offered))]
        return self.holds or name == self.name or delivery.attempt > attempt

    def _offer_again(self, delivery: Delivery) -> None:
        self._ready.appendleft(delivery)
        self._announce()

    def _announce(self) -> None:
        self._kernel.wake(self)
        if self.holds and self._ready:
            self._kernel.spawn(self._hand_back())  # it runs after the waits that have just woken

    def _hand_back(self) -> Steps[None]:
        """An item that no wait has taken must not stay held, or no other worker could get it."""
        while self._ready and not self._stopped:
            token, exchange = self._ready[0].delivery_token, Exchange(self._link, waits=False)
            self.forget(token)
            try:
                yield from exchange.call(calls.HandBack(token, self.name))
            except MoltZapError:
                self.hang_up()  # which frees the item too
            exchange.release()
