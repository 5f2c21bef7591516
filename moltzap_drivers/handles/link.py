"""The handle of the bare link: JSON-RPC to a router, with no store and no reconnecting."""

from collections.abc import Awaitable, Callable
from typing import Any, Self

from moltzap_proto import ClosedError, NotConnectedError, Notification, calls

Caller = Callable[[Any], Awaitable[Any]]


class Notifications:
    """The router's notifications until `close`. A lost link raises `NotConnectedError`."""

    def __init__(self, client: "BareLink") -> None:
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


class BareLink:
    """The methods of `MoltZapAgentClient`.

    `start` runs a `LinkMachine`, unless one is running, and gives a way to call it. `stop` ends it.
    """

    def __init__(
        self,
        start: Callable[[], Awaitable[Caller]],
        stop: Callable[[], Awaitable[None]],
    ) -> None:
        self.notifications = Notifications(self)
        self._start = start
        self._stop = stop
        self._call_machine: Caller | None = None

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
        self._call_machine = await self._start()
        await self._call(calls.Dial())

    async def call(self, method: str, params: Any = None, timeout: float | None = 30) -> Any:
        """The router's result. After a refusal the router ends the connection."""
        return await self._call(
            calls.Rpc(method, {} if params is None else params, timeout=timeout)
        )

    async def close(self) -> None:
        """Hang up. `on_disconnect` is not called for this."""
        await self._stop()

    async def _call(self, request: object) -> Any:
        if self._call_machine is None:
            raise NotConnectedError("not-connected", "call connect() first")
        try:
            return await self._call_machine(request)
        except ClosedError:
            raise NotConnectedError("closed", "the client has been closed") from None
