"""Receiving items through a daemon, without losing one to a cancelled wait or a lost connection."""

import math
from collections import deque
from functools import partial

from ... import calls
from ...errors import ListenError, MoltZapError, WaitTimeoutError
from ...kernel.bounded import BoundedMap
from ...kernel.hostcalls import HostCall
from ...kernel.kernel import Steps, Wait
from ...values import Delivery
from ..extension import ConnectError
from .exchange import DaemonLink, Exchange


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
        self._kernel = link.kernel
        self._exchange = Exchange(link, waits=True)
        self._poll: _Poll | None = None
        self._ready: deque[Delivery] = deque()
        self._offered: BoundedMap[str, bool] = BoundedMap(10_000)  # a new daemon offers them anew
        self._stopped = False

    def receive(self, call: HostCall, timeout: float | None) -> Steps[Delivery]:
        kernel, until = self._kernel, self._kernel.after(timeout)
        poll = None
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
                kernel.spawn(self._fetch(self._poll))
            poll = self._poll
            yield Wait(self, None if poll.until == until else until, interruptible=True)
        raise ListenError("not-listening", "the handle has stopped listening")

    def forget(self, token: str) -> None:
        """The item has been acknowledged."""
        self._offered.pop(token)
        self._ready = deque(d for d in self._ready if d.delivery_token != token)

    def stop(self) -> None:
        self._stopped = True
        self._exchange.abandon()
        self._kernel.wake(self)

    def _fetch(self, poll: _Poll) -> Steps[None]:
        exchange, lost_at = self._exchange, None
        exchange.until = poll.until
        try:
            while not self._stopped:
                if exchange.connection is None or exchange.connection.ended:
                    self.name = self._kernel.entropy(12).hex()
                try:
                    request = calls.Receive(self.name, timeout=exchange.remaining())
                    delivery: Delivery = yield from exchange.call(request)
                except ConnectError as error:
                    lost_at = self._kernel.now if lost_at is None else lost_at
                    yield from exchange.recover(error, lost_at, math.inf)
                    continue
                if not self._offered.get(delivery.delivery_token):
                    self._offered.put(delivery.delivery_token, True)
                    self._ready.append(delivery)
                    break
        except MoltZapError as error:
            poll.error = error
        self._poll = None
        self._kernel.wake(self)

    def _offer_again(self, delivery: Delivery) -> None:
        self._ready.appendleft(delivery)
        self._kernel.wake(self)
