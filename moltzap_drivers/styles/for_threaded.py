"""What `moltzap_drivers.threaded` is built on: an event loop on a background thread."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar

from moltzap_proto import Notice

from ..io.observers import Observers
from ..io.on_thread import ThreadReactor as Reactor
from ..io.on_thread import running
from . import for_blocking
from .for_blocking import off_loop, run_sync

__all__ = ["Opening", "Reactor", "observing", "off_loop", "opener", "run_sync", "running"]

P = ParamSpec("P")
T = TypeVar("T")

_still_open: dict["Opening[Any]", int] = {}  # with the process that opened it, oldest first


class Opening(for_blocking.Opening[T]):
    """One that stays open until it is closed or the program ends, even if nothing refers to it.

    The garbage collector must not be the one to close it. That may run on the background thread
    itself, or after the interpreter has frozen that thread, and would then wait for ever.
    """

    def open(self) -> T:
        handle = super().open()
        _still_open[self] = os.getpid()
        return handle

    def _leave(self, stack: ExitStack, exception: tuple[Any, ...]) -> None:
        try:
            super()._leave(stack, exception)
        finally:
            if self._open is None:
                _still_open.pop(self, None)


def opener(function: Callable[P, Iterator[T]]) -> Callable[P, for_blocking.Opening[T]]:
    """Like `contextmanager`, but the decorated function returns an `Opening`."""
    return for_blocking.opener(function, Opening)


@atexit.register
def _close_all() -> None:
    with ExitStack() as stack:
        for opening, process in list(_still_open.items()):
            if process == os.getpid():
                stack.callback(opening.close)


@contextmanager
def observing(reactor: Reactor) -> Iterator[tuple[Callable[[Any], Any], Observers]]:
    """Handlers run in order on a thread of their own, so that they may block and make calls."""
    observers, closed = Observers(None), threading.Event()
    thread = ThreadPoolExecutor(1, "moltzap handlers")

    def on_notice(notice: Notice) -> None:
        if observers.note(notice) and not closed.is_set():
            with suppress(RuntimeError):  # The block, or the interpreter, has just ended.
                thread.submit(observers.tell, notice)

    reactor.runner.on_notice = on_notice
    try:
        yield reactor.call, observers
    finally:
        # A running handler is not waited for. It may be the one that is closing the endpoint, or
        # be waiting in a call, which ends only when the machine stops.
        closed.set()
        thread.shutdown(wait=False, cancel_futures=True)
