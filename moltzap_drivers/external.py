"""Calling a model, a tool or anything else outside, in a way that a simulation can record."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

from moltzap_proto import MoltZapError

Interceptor: TypeAlias = Callable[[str, Callable[[], Any], Any, float], Awaitable[Any]]

# Set by the simulator, for the tasks of a run.
interceptor: ContextVar[Interceptor | None] = ContextVar("moltzap.external", default=None)


class ExternalError(MoltZapError):
    """In a simulation, an external call raised. Only its text is kept, so that it can replay."""


async def external(
    key: str, fn: Callable[[], Any], *, request: Any = None, duration: float = 1.0
) -> Any:
    """Call `fn`, which is sync or async, takes no arguments and returns JSON.

    A sync `fn` runs on a thread, so that calls overlap and the event loop goes on.

    In a simulation it takes `duration` virtual seconds, and `key`, `request` and the result go
    into the ledger. A replay gives the recorded result and does not call `fn`.
    """
    import anyio.to_thread  # not at the top, where every program would pay for it

    if intercept := interceptor.get():
        return await intercept(key, fn, request, duration)
    if inspect.iscoroutinefunction(fn) or not _has_worker_threads():
        result = fn()
    else:  # A limiter of its own, since the simulator lets any number of calls overlap.
        limiter = anyio.CapacityLimiter(1)
        result = await anyio.to_thread.run_sync(fn, abandon_on_cancel=True, limiter=limiter)
    return await result if inspect.isawaitable(result) else result


def _has_worker_threads() -> bool:
    """False on an event loop that anyio does not know, such as Twisted's."""
    import anyio.lowlevel

    try:
        anyio.lowlevel.current_token()
    except RuntimeError:
        return False
    return True
