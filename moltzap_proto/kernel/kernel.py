"""A small scheduler, which lets the core's logic wait without threads, `async` or callbacks.

Logic that has to read the store or wait for something is written as a generator, and runs as a
task. It yields a storage action when it needs a row, and is sent the answer. It yields a `Wait`
when it has nothing to do until something else happens. One generator calls another with `yield
from`, just as one coroutine awaits another.

Only one task runs at a time, and it keeps running across a storage action: the others stand still
until the runner has answered. It makes way for them only at a `Wait`. Whatever a task does between
two waits is called a step, and a step is atomic. No other task sees half of it, and no commit holds
half of it. That is why the core needs no locks, and why anything read before a wait must be read
again after it.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from msgspec import Struct

from ..contract import (
    Action,
    Entropy,
    ReadSources,
    SourcesRead,
    StorageAction,
    StorageEvent,
    StoreFailed,
)
from .timers import Timers

if TYPE_CHECKING:
    from .stream import Stream

T = TypeVar("T")


class Wait(Struct, frozen=True):
    """What a task yields to end its step. It goes on when `topic` is woken, or at the time `until`.

    A topic is any hashable value that the waiter and the waker agree on. By convention an object is
    the topic for changes to itself, so code that waits for an item waits on the inbox. Being woken
    promises nothing, so check the condition again, as `Kernel.until` does.

    A cancelled task ends at an `interruptible` wait, and carries on through any other. That lets a
    send which has begun to change things finish, whatever its caller does.
    """

    topic: Hashable
    until: float | None = None
    interruptible: bool = False


Steps: TypeAlias = Generator[StorageAction | ReadSources | Wait, Any, T]


class Task:
    """A generator that the kernel runs, and what it is waiting for just now."""

    __slots__ = ("cancelled", "steps", "timer", "wait")

    def __init__(self, steps: Steps[None]) -> None:
        self.steps = steps
        self.wait: Wait | None = None
        self.timer: int | None = None
        self.cancelled = False


class Kernel:
    """What all the parts of one machine share: the time, the tasks, and the actions to come.

    `now` and `entropy` come from the runner. They are the only clock and the only randomness in the
    core, which is what makes a run repeatable.
    """

    def __init__(self, entropy: Entropy) -> None:
        self.entropy = entropy
        self.now = 0.0
        self.actions: list[Action] = []
        self.timers = Timers()
        self.streams: dict[int, Stream] = {}
        self.unsent: list[Stream] = []  # those with writes that are not yet an action
        self.dialled = 0  # how many connections we have opened, which numbers the next
        self.mid_step = False  # whether a task is running, or is waiting for the store
        self.between_steps: Callable[[], None] = lambda: None
        self._halted = False
        self._ready: deque[Task] = deque()
        self._waiting: dict[Hashable, dict[Task, None]] = {}  # a dict keeps their order
        self._storing: deque[Callable[[Any], None]] = deque()

    @property
    def storing(self) -> bool:
        """Whether the runner still owes an answer to a storage action."""
        return bool(self._storing)

    def emit(self, action: Action) -> None:
        self.actions.append(action)

    def after(self, seconds: float | None) -> float | None:
        """The deadline for a timeout, where None and infinity mean none."""
        return None if seconds is None or seconds == math.inf else self.now + max(seconds, 0)

    def store(self, action: StorageAction | ReadSources, then: Callable[[Any], None]) -> None:
        """Ask the runner for a storage action, and call `then` with its answer.

        Runners perform storage actions in order, so answers need no ids.
        """
        self._storing.append(then)
        self.actions.append(action)

    def stored(self, event: StorageEvent | SourcesRead) -> None:
        if not self._storing:
            raise ValueError(f"{type(event).__name__} answers no storage action")
        self._storing.popleft()(event)

    def spawn(self, steps: Steps[None]) -> Task:
        """Start a task. It runs after the present step, and after the tasks that are ready."""
        task = Task(steps)
        if not self._halted:
            self._ready.append(task)
        return task

    def wake(self, topic: Hashable) -> None:
        """Make every task that waits on `topic` ready to run."""
        for task in self._waiting.pop(topic, ()):
            self._release(task)

    def wake_all(self) -> None:
        for topic in list(self._waiting):
            self.wake(topic)

    def cancel(self, task: Task) -> None:
        task.cancelled = True
        if task.wait and task.wait.interruptible:
            self._interrupt(task)

    def until(
        self, condition: Callable[[], object], topic: Hashable, deadline: float | None = None
    ) -> Steps[bool]:
        """Wait on `topic` for `condition`. False means that the deadline came first."""
        while not condition():
            if deadline is not None and self.now >= deadline:
                return False
            yield Wait(topic, deadline)
        return True

    def sleep(self, seconds: float) -> Steps[None]:
        """Let other tasks run, also for zero seconds."""
        deadline = self.now + seconds
        yield Wait(None, deadline)
        yield from self.until(lambda: False, None, deadline)

    def run(self) -> None:
        """Run the ready tasks, until all are waiting or one of them needs the store."""
        while self._ready and not self.mid_step and not self._halted:
            self.between_steps()
            self.mid_step = True
            self._resume(self._ready.popleft())

    def halt(self) -> None:
        """Run no further step."""
        self._halted = True

    def _resume(self, task: Task, event: StorageEvent | SourcesRead | None = None) -> None:
        """Run a task up to its next yield, handing it the answer to its storage action, if any."""
        if self._halted:
            return  # a commit failed while this step was reading: the rest of it is void too
        try:
            if isinstance(event, StoreFailed):
                request = task.steps.throw(event.error)
            else:
                request = task.steps.send(event)
        except StopIteration:
            self.mid_step = False
            return
        if not isinstance(request, Wait):
            self.store(request, partial(self._resume, task))
            return
        self.mid_step = False
        if task.cancelled and request.interruptible:
            return
        task.wait = request
        self._waiting.setdefault(request.topic, {})[task] = None
        if request.until is not None:
            task.timer = self.timers.set(request.until, partial(self._interrupt, task))

    def _interrupt(self, task: Task) -> None:
        assert task.wait
        waiting = self._waiting[task.wait.topic]
        del waiting[task]
        if not waiting:
            del self._waiting[task.wait.topic]
        self._release(task)

    def _release(self, task: Task) -> None:
        assert task.wait
        if task.timer is not None:
            self.timers.cancel(task.timer)
        if not (task.cancelled and task.wait.interruptible):
            self._ready.append(task)
        task.wait = task.timer = None
