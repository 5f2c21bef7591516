"""Running an app's handlers side by side, on asyncio, on trio or in the simulator.

anyio serves the first two. It keeps cancel scopes in sets, which are in order of memory address, so
a simulation that used it would not repeat. There the same few things are done with asyncio alone.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias

import anyio

from ..external import interceptor

Work: TypeAlias = Callable[[], Coroutine[Any, Any, None]]
Cancel: TypeAlias = Callable[[], object]

_LAST_WORDS = 2.0  # seconds


def simulated() -> bool:
    return interceptor.get() is not None


@asynccontextmanager
async def task_group() -> AsyncIterator[Callable[[Work], Cancel]]:
    """Gives a function that starts a task, which in turn gives the function that cancels it."""
    if simulated():
        async with asyncio.TaskGroup() as group:
            yield lambda work: group.create_task(work()).cancel
        return

    async def run(work: Work, scope: anyio.CancelScope) -> None:
        with scope:
            await work()

    def start(work: Work) -> Cancel:
        scope = anyio.CancelScope()
        tasks.start_soon(run, work, scope)
        return scope.cancel

    async with anyio.create_task_group() as tasks:
        yield start


async def despite_cancellation(work: Work) -> None:
    """Do a short piece of cleaning up, also in a task that has been cancelled."""
    if simulated():
        await work()
    else:
        with anyio.move_on_after(_LAST_WORDS, shield=True):
            await work()


def is_cancellation(error: BaseException) -> bool:
    """Whether this task is being cancelled. On asyncio, one that merely awaited a cancelled task
    sees the same exception, and that is a failure like any other.
    """
    with suppress(RuntimeError):  # no asyncio loop is running
        if task := asyncio.current_task():
            return isinstance(error, asyncio.CancelledError) and task.cancelling() > 0
    return isinstance(error, anyio.get_cancelled_exc_class())
