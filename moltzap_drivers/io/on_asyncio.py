"""Running a machine on asyncio's own callbacks, which cost much less than anyio's tasks.

anyio has no way to watch a socket for good: each wait registers it, suspends a task and takes it
out again. asyncio has one, so this reactor replaces the waiting and inherits all the rest.
"""

import asyncio
import math
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar

import anyio.abc

from moltzap_proto import Machine

from ..stores.base import Store
from . import on_anyio
from .runner import Pending

try:
    from sniffio import current_async_library_cvar as _library
except ImportError:  # Then anyio does not ask it either.
    _library = ContextVar("unused")


class AsyncioReactor(on_anyio.AnyioReactor):
    """The `Reactor` for an asyncio loop that can watch sockets."""

    def __init__(self, tasks: anyio.abc.TaskGroup, machine: Machine, store: Store | None) -> None:
        self.loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        super().__init__(tasks, machine, store)

    def watch(self, sock: socket.socket, ready: Callable[[], None]) -> "_CallbackWatch":
        return _CallbackWatch(self, sock.fileno(), ready)

    def serve(self, ready: Callable[[], None]) -> None:
        """Make one callback and flush. The loop itself would only log an exception, and go on."""
        _library.set("asyncio")  # Outside a task, anyio cannot otherwise tell what it runs on.
        try:
            ready()
        except BaseException as error:
            self.runner.fail(error)
        if not self.is_crowded:
            self.runner.flush()
        elif not self._flush_due:
            self._flush_due = True
            self.loop.call_soon(self._flush)

    async def stop(self) -> None:
        try:
            await super().stop()
        finally:
            self._wakes_at = -math.inf  # so that no timer is ever set again
            if self._timer:
                self._timer.cancel()

    def _until_done(self, pending: Pending) -> Awaitable[None]:
        ended = self.loop.create_future()
        pending.wake = lambda: None if ended.done() else ended.set_result(None)
        return ended

    def _start_timer(self) -> None:
        """The loop's timers need no task."""

    def _set_timer(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(deadline - time.monotonic(), self.serve, self._tick)


class _CallbackWatch:
    """A `Watch` that is a reader and a writer of the loop."""

    def __init__(self, reactor: AsyncioReactor, descriptor: int, ready: Callable[[], None]) -> None:
        self._reactor = reactor
        self._descriptor = descriptor
        self._ready = ready
        self._reading = self._writing = False

    def want(self, read: bool, write: bool) -> None:
        loop, descriptor = self._reactor.loop, self._descriptor
        if descriptor < 0:
            return
        if read and not self._reading:
            loop.add_reader(descriptor, self._reactor.serve, self._ready)
        elif self._reading and not read:
            loop.remove_reader(descriptor)
        if write and not self._writing:
            loop.add_writer(descriptor, self._reactor.serve, self._ready)
        elif self._writing and not write:
            loop.remove_writer(descriptor)
        self._reading, self._writing = read, write

    def close(self, sock: socket.socket) -> None:
        self.want(False, False)
        self._descriptor = -1
        sock.close()


def running(
    machine: Machine, store: Store | None = None
) -> AbstractAsyncContextManager[on_anyio.AnyioReactor]:
    """Like `on_anyio.running`, but with this reactor wherever it works.

    It does not on trio, nor on Windows, whose usual loop cannot watch a socket.
    """
    native = sys.platform != "win32" and _in_asyncio_task()
    return on_anyio.running(machine, store, AsyncioReactor if native else on_anyio.AnyioReactor)


def _in_asyncio_task() -> bool:
    try:
        return asyncio.current_task() is not None  # trio, as a guest of asyncio, is in no task
    except RuntimeError:
        return False
