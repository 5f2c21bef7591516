"""The bare link to a router, on asyncio and trio."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Self

import anyio

from moltzap_proto import ClosedError, CloseInfo, NotConnectedError, Notification, calls

from ..assembly.endpoint import link_machine, trusting
from ..io.observers import Observers
from ..io.on_anyio import AnyioReactor, running
from ..profiles.profile import Profile

_tasks: set[asyncio.Task[None]] = set()  # asyncio keeps only weak references


class Notifications:
    """The router's notifications until `close`. A lost link raises `NotConnectedError`."""

    def __init__(self, client: "MoltZapAgentClient") -> None:
        self._client = client

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Notification:
        try:
            notification: Notification = await self._client._call(calls.NextNotification())
        except NotConnectedError as error:
            if error.reason == "closed":
                raise StopAsyncIteration from None
            raise
        return notification


class MoltZapAgentClient:
    """JSON-RPC to a router as the agent whose profile is `agent_key`: no store, no reconnecting.

    Connecting replaces the link of that agent's endpoint, if one is running.
    """

    def __init__(
        self,
        server_url: str,
        agent_key: Profile,
        on_disconnect: Callable[[CloseInfo], object] | None = None,
    ) -> None:
        self.notifications = Notifications(self)
        self._server_url = server_url
        self._profile = agent_key
        self._on_disconnect = on_disconnect
        self._reactor: AnyioReactor | None = None
        self._started: anyio.Event | None = None

    async def __aenter__(self) -> Self:
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def connect(self) -> None:
        """Dial and prove the key. It can be called again after a disconnect or a `close`."""
        if self._started is None:
            machine, tls = link_machine(self._server_url, self._profile), self._profile.ca_file
            context, started = trusting(tls), anyio.Event()

            async def host() -> None:
                async with running(machine) as reactor:
                    observers = Observers(reactor.spawn)
                    if self._on_disconnect:
                        observers.add("disconnect", self._on_disconnect)
                    reactor.runner.tls, reactor.runner.on_notice = context, observers.on_notice
                    self._reactor = reactor
                    started.set()
                    await reactor.finished.wait()

            self._started = started
            _detach(host)
        with anyio.CancelScope(shield=True):
            await self._started.wait()
        await self._call(calls.Dial())

    async def call(self, method: str, params: Any = None, timeout: float | None = 30) -> Any:
        """The router's result. After a refusal the router ends the connection."""
        return await self._call(
            calls.Rpc(method, {} if params is None else params, timeout=timeout)
        )

    async def close(self) -> None:
        """Hang up. `on_disconnect` is not called for this."""
        if reactor := self._reactor:
            self._started = None
            await reactor.stop()

    async def _call(self, request: object) -> Any:
        if self._reactor is None:
            raise NotConnectedError("not-connected", "call connect() first")
        try:
            return await self._reactor.call(request)
        except ClosedError:
            raise NotConnectedError("closed", "the client has been closed") from None


def _detach(work: Callable[[], Awaitable[None]]) -> None:
    """`connect` and `close` need not nest with the caller's scopes, so no task group will do."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        import trio

        trio.lowlevel.spawn_system_task(work)
    else:
        task = asyncio.ensure_future(work(), loop=loop)
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
