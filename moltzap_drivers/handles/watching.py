"""How an app learns what a handler does, on whichever handle the handler does it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

from moltzap_proto import calls

Watcher: TypeAlias = Callable[[calls.BaseCall[Any]], calls.BaseCall[Any]]

# Set while a handler runs. It is shown each call, and gives the call to make in its place.
watcher: ContextVar[Watcher | None] = ContextVar("moltzap.watcher", default=None)
