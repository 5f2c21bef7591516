"""Makes the threads that a run's code uses take turns with the virtual loop.

Frameworks run plain functions on worker threads. Virtual time would race past such work, and the
agent would seem to have stayed silent. So the loop stands still while a thread works. The thread
hands the turn back by ending, or by calling the loop and then waiting. Only one of them ever runs,
so the run repeats.
"""

import asyncio
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, wraps
from types import FrameType
from typing import Any

from ..errors import SimulatorError
from .actors import current_address

PATIENCE = 120.0  # real seconds for work that the loop's code is known to wait for
GRACE = 3.0  # and for any other thread, which may be a library's that never ends
REMEDY = "call it through moltzap_sim.external"
EXECUTOR = "moltzap executor"  # the name of a thread that serves `run_in_executor`

_WAIT = threading.Condition.wait.__code__  # where queues, events and futures all block

# Set for the code of a run. A thread that is started where this is unset is not waited for.
watcher: ContextVar["Threads | None"] = ContextVar("moltzap.threads", default=None)


class _Watched:
    """One thread that a run's code has started."""

    def __init__(self, thread: threading.Thread) -> None:
        self.thread = thread
        self.agent = current_address()
        self.awaited = thread.name == EXECUTOR or type(thread).__module__.startswith("anyio.")
        self.called = False  # whether it has called the loop in its present turn
        self._asleep: Callable[[], bool] = bool

    def rests(self) -> bool:
        """Whether it will do nothing more until the loop's code wakes it."""
        if self._asleep() or not self.thread.is_alive():
            return True
        self._asleep, called = bool, self.called
        frame = sys._current_frames().get(self.thread.ident or 0)
        if frame and frame.f_code is _WAIT:
            names = frame.f_locals
            lock, waiters = names.get("waiter"), names["self"]._waiters
            # An awaited thread that has not called us waits for something else, such as a server.
            if lock in waiters and (called or not (self.awaited or names["timeout"])):
                # `notify` takes the lock off this list at once, before the thread has woken.
                self._asleep, self.called = lambda: lock in waiters, False
                return True
        return bool(frame and _is_idle_in_pool(frame))


class Threads:
    """The threads of one run. `on_wait` hears whose thread the loop has waited for."""

    def __init__(
        self, on_wait: Callable[[str | None], object], refuse: Callable[[SimulatorError], None]
    ) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None  # the one that they take turns with
        self.refuse = refuse
        self.on_wait = on_wait
        self.watched: dict[threading.Thread, _Watched] = {}
        self.calls: deque[Any] = deque()  # what threads have asked the loop to run
        self._stranger: str | None = None
        self._progress = threading.Event()
        self._closed = False
        _hear_of_new_threads()

    def watch(self, thread: threading.Thread) -> None:
        # A process pool's own threads only carry its messages.
        module = type(thread).__module__
        if not (self._closed or module == "concurrent.futures.process"):
            self.watched[thread] = _Watched(thread)

    def watch_pool(self, pool: ThreadPoolExecutor) -> None:
        """A pool that a whole sweep shares has threads that are older than this run."""
        for thread in list(pool._threads):
            if thread in self.watched:
                self.watched[thread].agent = current_address()
            elif thread is not threading.current_thread():
                self.watch(thread)

    def on_call(self, handle: object) -> None:
        """Another thread has asked the loop to run something. This is called on that thread."""
        thread = threading.current_thread()
        if watched := self.watched.get(thread):
            self.calls.append((watched.agent, handle))
            watched.called = True
            self._progress.set()
        elif not self._closed:
            self._stranger = thread.name
            self.calls.append((None, None))

    def settle(self) -> list[Any]:
        """Wait until every thread rests. Gives what they have asked the loop to run."""
        try:
            while any([self._wait_for(each) for each in list(self.watched.values())]):  # noqa: C419
                pass  # one thread may have started or woken another
        except BaseException:  # after Ctrl-C, winding down must not wait all over again
            self.close()
            raise
        calls = [self.calls.popleft() for _ in range(len(self.calls))]
        if name := self._stranger:
            self._give_up(f"the thread {name!r}, which the run does not wait for, called its loop")
        for agent in dict.fromkeys(agent for agent, handle in calls if handle):
            self.on_wait(agent)
        return [handle for _, handle in calls if handle]

    def close(self) -> None:
        self._closed, self._stranger = True, None
        self.watched.clear()

    def _wait_for(self, watched: _Watched) -> bool:
        """Whether it had to be waited for."""
        thread, began, waited = watched.thread, time.monotonic(), 0.0
        while thread in self.watched and not watched.rests():
            self._progress.wait(min(max(waited / 10, 0.0001), 0.05))
            self._progress.clear()
            waited = time.monotonic() - began
            if waited > PATIENCE:
                self._give_up(f"a function on a thread has held up the run for {PATIENCE:g} s")
            elif waited > GRACE and not watched.awaited:
                del self.watched[thread]
                warnings.warn(
                    f"the simulation goes on without the thread {thread.name!r}, which is still"
                    f" busy after {GRACE:g} s. If an agent needs its work, {REMEDY}",
                    RuntimeWarning,
                    stacklevel=1,
                )
        if not thread.is_alive():
            self.watched.pop(thread, None)
        return waited > 0

    def _give_up(self, why: str) -> None:
        self.close()
        self.refuse(SimulatorError(f"{why}; such work cannot be simulated, so {REMEDY}"))


def _is_idle_in_pool(frame: FrameType) -> bool:
    """A `ThreadPoolExecutor` waits for work in C, where no condition shows."""
    pooled = frame.f_globals.get("__name__") == "concurrent.futures.thread"
    if not (pooled and frame.f_code.co_name == "_worker"):
        return False
    names = frame.f_locals
    return bool(names["work_queue"].empty() and "work_item" not in names)


@cache
def _hear_of_new_threads() -> None:
    """Wrap `Thread.start` and a thread pool's `submit`, which changes nothing outside a run.

    Python has no other way to learn who has given a thread work, and runs may share a process.
    """
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_watched(pool: ThreadPoolExecutor, /, *args: Any, **kwargs: Any) -> Any:
        if threads := watcher.get():
            threads.watch_pool(pool)
        return submit(pool, *args, **kwargs)

    @wraps(start)
    def start_watched(thread: threading.Thread) -> None:
        if threads := watcher.get():
            threads.watch(thread)
        start(thread)

    threading.Thread.start = start_watched  # type: ignore[assignment, method-assign]
    ThreadPoolExecutor.submit = submit_watched  # type: ignore[assignment, method-assign]
