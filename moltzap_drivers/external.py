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

    In a simulation it takes `duration` virtual seconds, and `key`, `request` and the result go
    into the ledger. A replay gives the recorded result and does not call `fn`.
    """
    if intercept := interceptor.get():
        return await intercept(key, fn, request, duration)
    result = fn()
    return await result if inspect.isawaitable(result) else result
