"""What lets a host close a handle that it opened without a `with` block."""

from collections.abc import Awaitable, Callable

from moltzap_proto.errors import MisuseError


class Closable:
    """A handle that can close what it stands for. Whoever opens it sets `_close`."""

    _close: Callable[[], Awaitable[None]] | None = None

    async def aclose(self) -> None:
        """Close it, as leaving its block would. Doing so twice is harmless."""
        if self._close is None:
            raise MisuseError("this handle was made by its runner, and only that can close it")
        await self._close()
