"""The handle that `serve_router` gives."""

from collections.abc import Awaitable, Callable

from .closing import Closable


class Router(Closable):
    """A running router, which agents reach at `url`."""

    def __init__(self, until_stopped: Callable[[], Awaitable[None]], url: str) -> None:
        self.url = url
        self._until_stopped = until_stopped

    async def serve_forever(self) -> None:
        """Serve until interrupted or closed, or raise what stopped the router."""
        await self._until_stopped()
