"""Calling a handler that is a plain function, so that it may block and still use the endpoint.

It runs on a thread, and each of its calls on the endpoint is passed to the event loop. In the
simulator the loop and the thread take turns, so only one of them ever runs and the run repeats.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias

import anyio
import anyio.from_thread
import anyio.to_thread

from .tasks import simulated

Call: TypeAlias = Callable[[Any], Awaitable[Any]]
Outcome: TypeAlias = tuple[Any, BaseException | None]

# On a plain handler's thread: the function that makes a call on the endpoint and waits for it.
blocking_call: ContextVar[Callable[[Any], Any] | None] = ContextVar("moltzap.call", default=None)


async def call_plain(function: Callable[[], Any], call: Call) -> Any:
    if simulated():
        return await _take_turns(function, call)

    async def relay(request: object) -> Any:
        return await call(request)

    run = partial(_run, function, lambda request: anyio.from_thread.run(relay, request))
    # A limiter of its own, because the app has set the limit already.
    return await anyio.to_thread.run_sync(run, limiter=anyio.CapacityLimiter(1))


def on_loop(function: Callable[[], None]) -> None:
    """Call a function that belongs to the event loop, also from a plain handler's thread."""
    if blocking_call.get() and not simulated():
        anyio.from_thread.run_sync(function)
    else:
        function()


def _run(function: Callable[[], Any], call: Callable[[Any], Any]) -> Any:
    blocking_call.set(call)
    try:
        return function()
    except StopIteration as error:  # a future cannot carry it
        raise RuntimeError("the handler raised StopIteration") from error


async def _take_turns(function: Callable[[], Any], call: Call) -> Any:
    to_loop: SimpleQueue[tuple[bool, Any]] = SimpleQueue()  # whether it has ended, and with what
    to_thread: SimpleQueue[Outcome] = SimpleQueue()

    def call_and_wait(request: object) -> Any:
        to_loop.put((False, request))
        return _unwrap(to_thread.get())

    def run() -> None:
        try:
            to_loop.put((True, (_run(function, call_and_wait), None)))
        except BaseException as error:
            to_loop.put((True, (None, error)))

    thread = threading.Thread(target=copy_context().run, args=[run], name="handler", daemon=True)
    Context().run(thread.start)  # unseen by the simulator, which would wait for it a second time
    while True:
        ended, value = to_loop.get()  # virtual time stands still while the thread runs
        if ended:
            return _unwrap(value)
        try:
            to_thread.put((await call(value), None))
        except (Exception, asyncio.CancelledError) as error:
            to_thread.put((None, error))


def _unwrap(outcome: Outcome) -> Any:
    value, error = outcome
    if error:
        raise error
    return value
