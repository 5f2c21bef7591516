"""Running a machine on asyncio or trio, with a task for its timer and for each waiting socket."""

import itertools
import math
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.abc
import anyio.lowlevel
import anyio.to_thread

from moltzap_proto import Machine, Stop

from ..stores.base import Store
from .reactor import Watch
from .runner import Pending, Runner

T = TypeVar("T")

_FEW_CONNECTIONS = 2  # up to here, waiting for the others costs more than it saves
_CALLS_PER_YIELD = 8  # calls that end at once, before other tasks get to run


class AnyioReactor:
    """The `Reactor` for asyncio and trio, and the way in for the host's calls.

    Its tasks are shielded, because they must outlive a cancelled host to stop the machine cleanly.
    """

    def __init__(self, tasks: anyio.abc.TaskGroup, machine: Machine, store: Store | None) -> None:
        self._tasks = tasks
        self._scopes: set[anyio.CancelScope] = set()
        self._sleep = anyio.CancelScope()
        self._wakes_at = math.inf
        self._flush_due = False
        self._prompt_calls = itertools.count(1)
        self.runner = Runner(machine, self, store)
        self._finished = anyio.Event()
        self.runner.stopped.wake = self._finished.set
        self._start_timer()

    @property
    def is_crowded(self) -> bool:
        """Whether a socket's event should wait for those of the others, to share their commit."""
        return self.runner.connections > _FEW_CONNECTIONS

    def call(self, request: object) -> Awaitable[Any]:
        """Make one of `moltzap_proto.calls`, and wait for its reply."""
        cleans_up = getattr(request, "cleans_up", False)
        return self._call_shielded(request) if cleans_up else self._call(request)

    async def _call_shielded(self, request: object) -> Any:
        with anyio.CancelScope(shield=True):
            return await self._call(request)

    async def _call(self, request: object) -> Any:
        await anyio.lowlevel.checkpoint_if_cancelled()
        alone = not self.runner.calls
        pending = self.runner.call(request)
        try:
            if alone:  # as in Nagle's algorithm, only a call behind another waits for company
                self.runner.flush()
                if pending.done and next(self._prompt_calls) % _CALLS_PER_YIELD == 0:
                    await anyio.lowlevel.checkpoint()
            else:
                await self.flush_with_others()
            if not pending.done:
                await self._until_done(pending)
        except BaseException:
            self.runner.cancel(pending)
            raise
        return pending.outcome()

    def listen(
        self, sock: socket.socket, tls: ssl.SSLContext | None = None, operator: bool = False
    ) -> None:
        """Give the machine every connection that this socket accepts."""
        self.runner.listen(sock, tls, operator)

    async def until_stopped(self) -> None:
        """Wait until the machine stops, and raise the error that stopped it, if any."""
        await self._finished.wait()
        self.runner.raise_failure()

    async def flush_with_others(self) -> None:
        """Let every task that is ready feed its event first, so that they share one commit.

        The first of them flushes for all.
        """
        if not self._flush_due:
            self._flush_due = True
            try:
                await anyio.lowlevel.checkpoint()
            finally:
                self._flush()

    def watch(self, sock: socket.socket, ready: Callable[[], None]) -> Watch:
        return _TaskWatch(self, sock.fileno(), ready)

    def wake_at(self, deadline: float | None) -> None:
        if deadline is not None and deadline < self._wakes_at:
            self._wakes_at = deadline
            self._set_timer(deadline)

    def in_thread(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        async def run() -> None:
            # A limiter of its own, so that the host's threads cannot hold up a commit.
            limiter = anyio.CapacityLimiter(1)
            then(await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter))
            self.runner.flush()

        self.spawn(run)

    wait_for_store = in_thread

    def spawn(self, work: Callable[[], Awaitable[None]]) -> anyio.CancelScope:
        """Run a task until it ends, its scope is cancelled or the machine has stopped."""
        scope = anyio.CancelScope(shield=True)

        async def run() -> None:
            try:
                with scope:
                    await work()
            except BaseException as error:  # also asyncio's own cancellation, which no shield stops
                self.runner.fail(error)
            finally:
                self._scopes.discard(scope)

        self._scopes.add(scope)
        self._tasks.start_soon(run)
        return scope

    async def stop(self) -> None:
        """Let the machine commit what it has in hand, and then end every task."""
        try:
            with anyio.CancelScope(shield=True):
                self.runner.feed(Stop())
                self.runner.flush()
                await self._finished.wait()
        except BaseException as error:
            self.runner.fail(error)
        finally:
            for scope in self._scopes:
                scope.cancel()

    def _flush(self) -> None:
        self._flush_due = False
        self.runner.flush()

    def _tick(self) -> None:
        self._wakes_at = math.inf
        self.runner.tick()

    def _until_done(self, pending: Pending) -> Awaitable[None]:
        ended = anyio.Event()
        pending.wake = ended.set
        return ended.wait()

    def _start_timer(self) -> None:
        self.spawn(self._keep_time)

    def _set_timer(self, deadline: float) -> None:
        self._sleep.deadline = anyio.current_time() + deadline - time.monotonic()

    async def _keep_time(self) -> None:
        while True:
            with self._sleep:
                await anyio.sleep_forever()
            self._sleep = anyio.CancelScope()
            self._tick()
            self.runner.flush()


class _TaskWatch:
    """A `Watch` that keeps a task waiting for each direction that is wanted."""

    def __init__(self, reactor: AnyioReactor, descriptor: int, ready: Callable[[], None]) -> None:
        self._reactor = reactor
        self._descriptor = descriptor
        self._ready = ready
        self._wanted = (False, False)
        self._waiting: dict[bool, anyio.CancelScope] = {}  # by whether it waits to write
        self._closing: socket.socket | None = None

    def want(self, read: bool, write: bool) -> None:
        if (read, write) != self._wanted and not self._closing:
            self._wanted = (read, write)
            for writing in (False, True):
                if self._wanted[writing] and writing not in self._waiting:
                    self._waiting[writing] = self._reactor.spawn(partial(self._wait, writing))

    def close(self, sock: socket.socket) -> None:
        """The descriptor stays open while a task waits on it, or its number could be reused."""
        self._closing, self._wanted = sock, (False, False)
        for scope in self._waiting.values():
            scope.cancel()
        if not self._waiting:
            sock.close()

    async def _wait(self, writing: bool) -> None:
        wait = anyio.wait_writable if writing else anyio.wait_readable
        try:
            while self._wanted[writing]:
                await wait(self._descriptor)
                if self._wanted[writing]:
                    self._ready()
                    if self._reactor.is_crowded:
                        await self._reactor.flush_with_others()
                    else:
                        self._reactor.runner.flush()
        finally:
            del self._waiting[writing]
            if self._closing and not self._waiting:
                self._closing.close()


@asynccontextmanager
async def running(
    machine: Machine, store: Store | None = None, kind: type[AnyioReactor] = AnyioReactor
) -> AsyncIterator[AnyioReactor]:
    """Run a machine for the length of a block, which one task must both enter and leave."""
    raised: BaseException | None = None
    async with anyio.create_task_group() as tasks:
        reactor = kind(tasks, machine, store)
        try:
            try:
                yield reactor
            finally:
                await reactor.stop()
        except BaseException as error:  # kept from the task group, which would wrap it
            raised = error
    if raised:
        raise raised
    reactor.runner.raise_unseen_failure()
