"""What `moltzap_drivers.blocking` is built on: a selector on the calling thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager
from functools import partial, wraps
from operator import call as run_sync
from typing import Any, Generic, ParamSpec, TypeVar

from ..handles.blocking_closing import Closable
from ..io.handler_queue import HandlerQueue
from ..io.observers import Observers
from ..io.on_selector import SelectorReactor as Reactor
from ..io.on_selector import running

__all__ = ["Opening", "Reactor", "observing", "off_loop", "opener", "run_sync", "running"]

P = ParamSpec("P")
T = TypeVar("T")


class Opening(ContextDecorator, Generic[T]):
    """Something to open, either with `with`, or with `open()` and a later `close()`."""

    def __init__(self, make: Callable[[], AbstractContextManager[T]]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._open: tuple[T, ExitStack] | None = None

    def __enter__(self) -> T:
        return self.open()

    def __exit__(self, *exception: Any) -> None:
        if opened := self._open:
            self._leave(opened[1], exception)

    def open(self) -> T:
        """Open it, unless it is open already, and give its handle."""
        with self._lock:
            if self._open is None:
                stack = ExitStack()
                handle = stack.enter_context(self._make())
                if isinstance(handle, Closable):
                    handle._close = partial(self._leave, stack, (None, None, None))
                self._open = handle, stack
            return self._open[0]

    def close(self) -> None:
        """Close it, if it is open."""
        self.__exit__(None, None, None)

    def _leave(self, stack: ExitStack, exception: tuple[Any, ...]) -> None:
        # The lock is not held while closing, which waits for handlers that may call `close` too.
        with self._lock:
            if self._open is None or self._open[1] is not stack:
                return
            self._open = None
        stack.__exit__(*exception)


def opener(
    function: Callable[P, Iterator[T]], kind: type[Opening[Any]] = Opening
) -> Callable[P, Opening[T]]:
    """Like `contextmanager`, but the decorated function returns an `Opening`."""
    make = contextmanager(function)

    @wraps(function)
    def opening(*args: P.args, **kwargs: P.kwargs) -> Opening[T]:
        make(*args, **kwargs)  # This runs nothing yet, but refuses wrong arguments at once.
        return kind(partial(make, *args, **kwargs))

    return opening


@contextmanager
def observing(reactor: Reactor) -> Iterator[tuple[Callable[[Any], Any], Observers]]:
    """Handlers run on the calling thread, during its calls."""
    queue = HandlerQueue(reactor)
    try:
        yield queue.call, queue.observers
    finally:
        queue.close()


def off_loop(resource: AbstractContextManager[T]) -> AbstractContextManager[T]:
    """There is no event loop to hold up, so the resource is used as it is."""
    return resource
