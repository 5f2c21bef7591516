"""Carries calls from an agent's asyncio code to its endpoint, and holds shaped items back."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import structs

from moltzap_proto import Delivery, Multicast, Page, calls

from ..world.host import Host, PendingCall
from .actors import current_actor
from .loop import VirtualLoop, wake

_POLL = 0.1


class EndpointProxy:
    """Stands between agent code and one simulated endpoint, and makes its calls awaitable.

    It also keeps the items that it has taken from the endpoint but cannot hand over yet, because a
    link policy withholds them or the reader wants another conversation's.
    """

    def __init__(self, host: Host, loop: VirtualLoop) -> None:
        self.host = host
        self._loop = loop
        self._withheld: set[str] = set()  # tokens, which outlive a restart
        self._dropped: set[str] = set()
        self._kept: dict[str, Delivery] = {}
        self._down = asyncio.Event()
        self._receivers: dict[asyncio.Future[None], str | None] = {}

    def withhold(self, token: str) -> Callable[[], None]:
        """Gives the function that lets the item go."""

        def release() -> None:
            self._withheld.discard(token)
            if token in self._kept:
                self._offer(self._kept[token])

        self._withheld.add(token)
        return release

    def drop(self, token: str) -> None:
        self._withheld.add(token)
        self._dropped.add(token)
        self.host.call(calls.Acknowledge(token))

    def on_down(self) -> None:
        self._kept.clear()  # after a restart the endpoint offers every item again
        self._down.set()

    async def stop(self) -> None:
        if self.host.up:
            self._down.clear()
            self.host.stop()
            await self._down.wait()

    async def call(self, request: Any) -> Any:
        if isinstance(request, calls.Receive):
            return await self.receive(request)
        if isinstance(request, calls.ReadInbox):
            return await self._read_inbox(request)
        if isinstance(request, calls.Acknowledge):
            self._kept.pop(request.token, None)
        if isinstance(request, calls.TakeFollowing):
            request = structs.replace(request, stop_at=sorted(self._withheld))
        reply = (await self._await(request, self._loop.create_own_future())).outcome()
        if isinstance(request, calls.ReadWaiting):  # a turn takes in what else is waiting
            free = [each for each in reply.deliveries if each.delivery_token not in self._withheld]
            return structs.replace(reply, deliveries=free)
        return reply

    async def receive(self, request: calls.Receive, address: str | None = None) -> Delivery:
        """The next item, or with an `address` the next message in that conversation."""
        loop = self._loop
        until = math.inf if request.timeout is None else loop.time() + request.timeout
        while not (delivery := self._take(address)):
            woken = loop.create_own_future()
            self._receivers[woken] = address
            try:
                call = await self._await(request, woken)
            finally:
                del self._receivers[woken]
            if call.done:
                arrived: Delivery = call.outcome()
                if arrived.delivery_token not in self._dropped:
                    self._kept[arrived.delivery_token] = arrived
                    self._offer(arrived)
            else:
                self.host.cancel(call)
            if until < math.inf:
                request = structs.replace(request, timeout=until - loop.time())
        return delivery

    async def _await(self, request: object, woken: asyncio.Future[None]) -> PendingCall:
        current_actor()
        call = self.host.call(request)
        if call.done:
            wake(woken)
            await asyncio.sleep(0)  # a loop that retries at once must let the world go on
        call.wake = partial(wake, woken)
        try:
            await woken
        except BaseException:
            self.host.cancel(call)
            raise
        return call

    async def _read_inbox(self, request: calls.ReadInbox) -> Page[Delivery]:
        loop = self._loop
        until = loop.time() + request.wait
        while True:
            page = (await self._await(request, loop.create_own_future())).outcome()
            items = [item for item in page if item.delivery_token not in self._withheld]
            if items or page.next_cursor or not (page.items and loop.time() < until):
                return Page(items, page.next_cursor)
            await asyncio.sleep(min(_POLL, until - loop.time()))
            request = structs.replace(request, wait=max(0, until - loop.time()))

    def _take(self, address: str | None) -> Delivery | None:
        for token, delivery in self._kept.items():
            if self._suits(delivery, address):
                return self._kept.pop(token)
        return None

    def _offer(self, delivery: Delivery) -> None:
        for woken, address in self._receivers.items():
            if not woken.done() and self._suits(delivery, address):
                woken.set_result(None)

    def _suits(self, delivery: Delivery, address: str | None) -> bool:
        item = delivery.item
        return delivery.delivery_token not in self._withheld and (
            address is None or (isinstance(item, Multicast) and item.message.address == address)
        )
