"""An asyncio loop whose clock is a world's, and which steps that world whenever it would wait."""

import asyncio
import itertools
from collections.abc import Callable
from contextvars import Context
from typing import Any, TypeVarTuple

from ..world.schedule import Schedule, Timer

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


class VirtualLoop(asyncio.BaseEventLoop):
    """The event loop that an experiment's code runs on, in virtual time.

    `step` takes the world's next step, and `on_task` hears of each task before it runs.
    """

    _ready: Any

    def __init__(
        self,
        schedule: Schedule,
        step: Callable[[], object],
        on_task: Callable[[asyncio.Task[Any], Context | None], None],
    ) -> None:
        super().__init__()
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
            if not self._ready:
                return
            self.stop()
            self.run_forever()

    def create_future(self) -> asyncio.Future[Any]:
        future = _Future(loop=self)
        future.number = next(self._numbers)
        return future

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
        raise RuntimeError("a thread cannot be replayed; call it through moltzap_sim.external")

    def select(self, timeout: float | None) -> list[Any]:
        """What the base class calls in place of waiting on sockets."""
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
