# Generated from moltzap_drivers/handles/router.py by `make twins`. Do not edit.
"""The handle that `serve_router` gives."""

from collections.abc import Callable

from .blocking_closing import Closable


class Router(Closable):
    """A running router, which agents reach at `url`."""

    def __init__(self, until_stopped: Callable[[], None], url: str) -> None:
        self.url = url
        self._until_stopped = until_stopped

    def serve_forever(self) -> None:
        """Serve until interrupted or closed, or raise what stopped the router."""
        self._until_stopped()
