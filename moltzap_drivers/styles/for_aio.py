"""What `moltzap_drivers.aio` is built on: tasks on asyncio or trio."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncContextDecorator,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar

import anyio
from anyio.to_thread import run_sync

from moltzap_proto import ClosedError, MoltZapError

from ..handles.closing import Closable
from ..io.observers import Observers
from ..io.on_anyio import AnyioReactor as Reactor
from ..io.on_asyncio import running

__all__ = ["Opening", "Reactor", "observing", "off_loop", "opener", "run_sync", "running"]

P = ParamSpec("P")
T = TypeVar("T")

_tasks: set[asyncio.Task[None]] = set()  # asyncio itself keeps only weak references
_in_handler = ContextVar("moltzap.in_handler", default=False)


class Opening(AsyncContextDecorator, Generic[T]):
    """Something to open, either with `async with`, or with `await` and a later `aclose()`.

    Any task of the event loop may close it, not only the one that opened it.
    """

    def __init__(self, make: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._make = make
        self._holder: _Holder[T] | None = None

    def __await__(self) -> Generator[Any, None, T]:
        return self.open().__await__()

    async def __aenter__(self) -> T:
        return await self.open()

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            await self.aclose()
        except MoltZapError:  # It has been logged, and must not hide the block's own exception.
            if error is None:
                raise

    async def open(self) -> T:
        """Open it, unless it is open already, and give its handle."""
        if self._holder is None or self._holder.closing.is_set():
            self._holder = _Holder(self._make())
        return await self._holder.handle()

    async def aclose(self) -> None:
        """Close it, if it is open."""
        if self._holder:
            await self._holder.aclose()


def opener(function: Callable[P, AsyncIterator[T]]) -> Callable[P, Opening[T]]:
    """Like `asynccontextmanager`, but the decorated function returns an `Opening`."""
    make = asynccontextmanager(function)

    @wraps(function)
    def opening(*args: P.args, **kwargs: P.kwargs) -> Opening[T]:
        make(*args, **kwargs)  # This runs nothing yet, but refuses wrong arguments at once.
        return Opening(partial(make, *args, **kwargs))

    return opening


class _Holder(Generic[T]):
    """A task of its own that stays inside a context manager until it is told to leave.

    A task group must be left by the task that entered it. Web frameworks and test fixtures start
    up in one task and shut down in another, so ours cannot belong to the task of either.
    """

    def __init__(self, block: AbstractAsyncContextManager[T]) -> None:
        self.closing = anyio.Event()
        self._opened = anyio.Event()
        self._ended = anyio.Event()
        self._scope = anyio.CancelScope()
        self._handles: list[T] = []
        self._error: Exception | None = None
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            import trio

            trio.lowlevel.spawn_system_task(self._hold, block, context=copy_context())
        else:
            task = loop.create_task(self._hold(block))
            _tasks.add(task)
            task.add_done_callback(_tasks.discard)
            task.add_done_callback(lambda _: self._end())  # It may be cancelled before it starts.

    async def handle(self) -> T:
        try:
            await self._opened.wait()
        except BaseException:
            self._scope.cancel()
            await self._leave()
            raise
        if not self._handles:
            self._raise_once()
            raise ClosedError("opening it was cancelled")
        return self._handles[0]

    async def aclose(self) -> None:
        await self._leave()
        self._raise_once()

    async def _hold(self, block: AbstractAsyncContextManager[T]) -> None:
        try:
            with self._scope:
                async with block as handle:
                    if isinstance(handle, Closable):
                        handle._close = self.aclose
                    self._handles.append(handle)
                    self._opened.set()
                    await self.closing.wait()
        except Exception as error:
            self._error = error
        finally:
            self._end()

    async def _leave(self) -> None:
        """Wait until all is closed, even if cancelled, so that the profile is free on return."""
        self.closing.set()
        if _in_handler.get():  # Closing cancels the handlers and waits for them, this one too.
            await self._ended.wait()
        cancelled: BaseException | None = None
        with anyio.CancelScope(shield=True):
            while not self._ended.is_set():
                try:
                    await self._ended.wait()
                except asyncio.CancelledError as error:  # asyncio's own, which no shield stops
                    cancelled = error
        if cancelled:
            raise cancelled

    def _end(self) -> None:
        for event in (self.closing, self._opened, self._ended):
            event.set()

    def _raise_once(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error


@contextmanager
def observing(reactor: Reactor) -> Iterator[tuple[Callable[[Any], Awaitable[Any]], Observers]]:
    """Plain handlers run at once, and each async one as a task that ends with the machine."""

    async def run(handler: Callable[[], Awaitable[None]]) -> None:
        _in_handler.set(True)
        await handler()

    observers = Observers(lambda handler: reactor.spawn(partial(run, handler)))
    reactor.runner.on_notice = observers.on_notice
    yield reactor.call, observers


@asynccontextmanager
async def off_loop(resource: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave in a worker thread, because opening and closing a store syncs the disk."""
    stack, lock, left = ExitStack(), threading.Lock(), threading.Event()

    # asyncio's own cancellation passes every shield, and abandons a thread before or in its work.
    def enter() -> T:
        with lock:
            if left.is_set():
                raise ClosedError("opening it was cancelled")
            return stack.enter_context(resource)

    def leave() -> None:
        with lock:
            left.set()
            stack.close()

    try:
        yield await run_sync(enter)
    finally:
        try:
            with anyio.CancelScope(shield=True):
                await run_sync(leave)
        finally:
            leave()  # Nothing is left to do, unless that wait was cancelled too.
