"""Our own extension to MCP, which carries `moltzap_proto.calls` between a program and a daemon.

Tools suit models, but a program wants typed replies and errors, and calls that no model should see.
This module holds what the two ends must agree on.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_type_hints

import msgspec

from .. import calls
from ..errors import MoltZapError, ReasonedError
from ..values import DaemonInfo as DaemonInfo  # old pickles look for it here
from ..values import (
    Value,
)

ID = "xyz.moltzap/endpoint"
VERSION = 1  # a client refuses any other, so this changes only if old clients must be shut out
REVISION = 2  # rises with each release that adds calls, arguments or kinds of value
CALL = "moltzap/call"
RECEIVED = "notifications/moltzap/received"
ERROR_KEY = "xyz.moltzap/error"


def _declared(base: type[calls.BaseCall[Any]]) -> Iterator[type[calls.BaseCall[Any]]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _declared(kind)


# Whoever holds the daemon's token can make exactly these calls.
CALLS = {kind.wire_name: kind for kind in _declared(calls.BaseCall) if kind.wire_name}


@cache
def reply_type(wire_name: str) -> Any:
    """The type that a call gives its base class, as in `BaseCall[Status]`."""
    (base,) = vars(CALLS[wire_name])["__orig_bases__"]
    return get_args(base)[0]


class ConnectError(ReasonedError):
    """A daemon cannot be used.

    `reason` is `transport-failed`, `unauthorized`, `decode-failed` or `incompatible-daemon`.
    """


class TypedError(Value, frozen=True):
    """An error as data: its class's name, and its constructor's arguments by name."""

    type: str
    message: str
    args: dict[str, Any]

    @classmethod
    def of(cls, error: MoltZapError) -> "TypedError":
        names = _parameters(type(error))
        return cls(type(error).__name__, str(error), dict(zip(names, error.args, strict=False)))

    def rebuild(self) -> MoltZapError:
        """An error that this version does not know still keeps its words."""
        kind = _find(MoltZapError, self.type) or MoltZapError
        try:
            args = [msgspec.convert(self.args[n], shape) for n, shape in _parameters(kind).items()]
        except (KeyError, msgspec.ValidationError):
            return MoltZapError(self.message)
        return kind(*args)


def _parameters(kind: type[MoltZapError]) -> dict[str, Any]:
    if not hasattr(kind.__init__, "__annotations__"):  # it is the built-in one
        return {"message": str}
    hints = get_type_hints(kind.__init__)
    return {name: shape for name, shape in hints.items() if name != "return"}


def _find(kind: type[MoltZapError], name: str) -> type[MoltZapError] | None:
    if kind.__name__ == name and kind.__module__.startswith("moltzap_proto."):
        return kind
    return next(filter(None, (_find(child, name) for child in kind.__subclasses__())), None)
