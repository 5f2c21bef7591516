"""An asyncio loop whose clock is a world's, and which steps that world whenever it would wait."""

import asyncio
import concurrent.futures
import itertools
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, NoReturn, TypeVarTuple

from ..errors import SimulatorError
from ..world.schedule import Schedule, Timer
from .actors import current_address
from .threads import EXECUTOR, PATIENCE, REMEDY, Threads

Ts = TypeVarTuple("Ts")

_SPINS = 1000  # turns without a wait, after which a little time passes: polling must not hang
_SPIN_TIME = 0.001


class _Numbered:
    """Hashes an object by the order of its creation, to keep runs repeatable.

    Task groups keep tasks in sets, which would otherwise be in order of memory address.
    """

    number: int

    def __hash__(self) -> int:
        return self.number


class _Future(_Numbered, asyncio.Future[Any]):
    """A future that hashes alike in every run."""


class _Task(_Numbered, asyncio.Task[Any]):
    """A task that hashes alike in every run."""

    def __init__(self, number: int, coroutine: Any, **options: Any) -> None:
        self.number = number
        super().__init__(coroutine, **options)


class _TimerHandle(asyncio.TimerHandle):
    """An asyncio timer that knows its entry in the world's schedule, so that it can cancel it."""

    __slots__ = ("timer",)
    timer: Timer | None


class _Ready(deque[Any]):
    """The callbacks that can run now. Before each, threads get to finish what they were given."""

    threads: Threads

    def settle(self) -> None:
        if self.threads.watched or self.threads.calls:
            self.extend(self.threads.settle())

    def popleft(self) -> Any:
        self.settle()
        return super().popleft()


class VirtualLoop(asyncio.BaseEventLoop):
    """The event loop that an experiment's code runs on, in virtual time.

    `step` takes the world's next step, and `on_task` hears of each task before it runs.
    """

    _ready: _Ready
    _thread_id: int | None

    def __init__(
        self,
        schedule: Schedule,
        step: Callable[[], object],
        on_task: Callable[[asyncio.Task[Any], Context | None], None],
        threads: Threads,
    ) -> None:
        super().__init__()
        self._ready = _Ready()
        self._ready.threads = self._threads = threads
        self.timers = 0  # set, and neither fired nor cancelled
        self.woke_at = 0.0
        self._schedule = schedule
        self._step = step
        self._on_task = on_task
        self._selector = self
        self._numbers = itertools.count()
        self._spins = 0
        self._halting = False
        self.set_debug(False)
        self.set_task_factory(self._make_task)

    def time(self) -> float:
        return self._schedule.now

    def run_forever(self) -> None:
        """Another loop may be running on this thread, as in a notebook. It waits meanwhile."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            super().run_forever()
        finally:
            self._halting = False
            asyncio._set_running_loop(outer)

    def stop(self) -> None:
        self._halting = True
        super().stop()

    def run_ready(self) -> None:
        """Run what can run without any time passing, within reason."""
        for _ in range(_SPINS):
            self._ready.settle()
            if not self._ready:
                return
            self.stop()
            self.run_forever()

    def create_future(self) -> asyncio.Future[Any]:
        # Nothing else tells a loop that `wrap_future` is about to wait for another thread.
        if (caller := sys._getframe(1)).f_code is asyncio.wrap_future.__code__:
            self._wait_for_pool(caller.f_locals["future"])
        future = _Future(loop=self)
        future.number = next(self._numbers)
        return future

    def create_own_future(self) -> asyncio.Future[None]:
        """A future that no user's code sees, so that it can be of asyncio's own, faster class."""
        next(self._numbers)  # the numbers of tasks decide their order, which a replay must repeat
        return asyncio.Future(loop=self)

    def call_at(
        self,
        when: float,
        callback: Callable[[*Ts], object],
        *args: *Ts,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        handle = _TimerHandle(when, callback, args, self, context)
        handle.timer = None

        def fire() -> None:
            self._timer_handle_cancelled(handle)
            self._ready.append(handle)

        if when != float("inf"):
            self.timers += 1
            handle.timer = self._schedule.at(when, fire)
        return handle

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], object], *args: *Ts) -> Any:
        """Each function gets a new thread, since a pool's may be busy with another run."""
        future = self.create_future()

        def work() -> None:
            apart = isinstance(executor, concurrent.futures.ProcessPoolExecutor)
            try:
                result = (
                    Context().run(executor.submit, func, *args).result() if apart else func(*args)
                )
            except StopIteration:  # a future cannot carry it
                finish(future.set_exception, RuntimeError("the function raised StopIteration"))
            except BaseException as error:
                finish(future.set_exception, error)
            else:
                finish(future.set_result, result)

        def finish(setter: Callable[[Any], object], value: object) -> None:
            self.call_soon_threadsafe(lambda: future.done() or setter(value))

        threading.Thread(target=copy_context().run, args=[work], name=EXECUTOR, daemon=True).start()
        return future

    def call_soon_threadsafe(
        self, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.Handle:
        if threading.get_ident() == self._thread_id:
            return self.call_soon(callback, *args, context=context)
        handle = asyncio.Handle(callback, args, self, context)
        self._threads.on_call(handle)
        return handle

    def _asyncgen_finalizer_hook(self, generator: Any) -> None:
        """The garbage collector calls this on any thread, which is no work of that thread's."""
        self._asyncgens.discard(generator)  # type: ignore[attr-defined]
        if not self.is_closed():
            super().call_soon_threadsafe(self.create_task, generator.aclose())

    def _wait_for_pool(self, work: concurrent.futures.Future[Any]) -> None:
        if concurrent.futures.wait([work], PATIENCE).not_done:
            self._refuse(f"work in a pool that takes over {PATIENCE:g} s")
        self._threads.on_wait(current_address())

    def _refuse(self, what: str) -> NoReturn:
        """End the run as well as the call, because a framework may well swallow the error."""
        error = SimulatorError(f"{current_address() or 'the program'} needs {what}; {REMEDY}")
        self._threads.refuse(error)
        raise error

    def _refuse_io(self, *args: Any, **options: Any) -> Any:
        self._refuse("a socket, pipe or process, which a simulation does not have")

    getaddrinfo = getnameinfo = create_connection = create_server = _refuse_io
    create_unix_connection = create_unix_server = create_datagram_endpoint = _refuse_io
    sock_connect = sock_accept = sock_recv = sock_recv_into = sock_sendall = _refuse_io
    add_reader = add_writer = _refuse_io  # type: ignore[assignment]
    connect_read_pipe = connect_write_pipe = _refuse_io
    subprocess_exec = subprocess_shell = _refuse_io

    def select(self, timeout: float | None) -> list[Any]:
        """What the base class calls in place of waiting on sockets."""
        self._ready.settle()
        if self._halting:
            return []
        if self._ready:
            self._spins += 1
            if self._spins >= _SPINS:
                self._spins = 0
                end = self._schedule.after(_SPIN_TIME, bool)
                while end[2] and not self._halting:
                    self._step()
        else:
            self._spins = 0
            while not (self._ready or self._halting):
                self._step()
        self.woke_at = self._schedule.now
        return []

    def _make_task(self, loop: Any, coroutine: Any, /, **options: Any) -> Any:
        task = _Task(next(self._numbers), coroutine, loop=self, **options)
        self._on_task(task, options.get("context"))
        return task

    def _timer_handle_cancelled(self, handle: _TimerHandle) -> None:
        if handle.timer:
            self.timers -= 1
            self._schedule.cancel(handle.timer)
            handle.timer = None

    def _process_events(self, events: list[Any]) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
