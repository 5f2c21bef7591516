"""Connecting each kind of call to the method that serves it."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar

from ..calls import BaseCall
from .hostcalls import HostCall
from .kernel import Steps

R = TypeVar("R")
C = TypeVar("C", bound=BaseCall[Any])
P = TypeVar("P")

Handler: TypeAlias = Callable[[Any, HostCall], Steps[Any]]
_MARK = "serves"


def serves(
    kind: type[BaseCall[R]],
) -> Callable[[Callable[[P, C, HostCall], Steps[R]]], Callable[[P, C, HostCall], Steps[R]]]:
    """Mark a method as the one that serves calls of this kind.

    The method takes the request and its `HostCall`, and gives the steps of a task. What those
    return is the reply, and mypy checks it against the reply type that the call declares.
    """

    def mark(method: Callable[[P, C, HostCall], Steps[R]]) -> Callable[[P, C, HostCall], Steps[R]]:
        setattr(method, _MARK, kind)
        return method

    return mark


def handlers_of(part: object) -> dict[type, Handler]:
    """The marked methods of one of a machine's parts, by the kind of call that each serves."""
    cls: type = type(part)
    return {kind: getattr(part, name) for kind, name in _marked(cls).items()}


@cache
def _marked(cls: type) -> dict[type, str]:
    return {
        kind: name
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if (kind := getattr(member, _MARK, None))
    }
