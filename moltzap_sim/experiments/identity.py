"""Derives a run's id from its conditions, so that it is reproducible and tells runs apart.

Two rosters with the same names may differ in a model, a prompt or a policy. So runtimes and the
program count by their code's names and constants, and by the plain values that they hold.
"""

import dataclasses
import hashlib
import json
import re
from datetime import date, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any

from msgspec import Struct, structs

_DEPTH = 10
# Where a server is and how one gets in are no conditions of an experiment, and keys stay private.
_IGNORED = re.compile(r"(^|_)(key|url|port|token|secrets?|password)$", re.IGNORECASE)


def run_id(*conditions: object) -> str:
    """`conditions` are JSON values."""
    return "run_" + _digest(conditions)


def fingerprint(code: object) -> str:
    """A digest of a runtime or a program, which is the same in every process."""
    return _digest(_Outliner().outline(code, own=True))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class _Outliner:
    """Turns an object into JSON that holds no address, and nothing that depends on a hash seed."""

    def __init__(self) -> None:
        self._path: list[object] = []

    def outline(self, value: Any, own: bool = False) -> Any:
        """Only an object that is the user's `own` runtime, or a frozen record, is looked into.

        Others, such as a client or a framework's agent, hold state that differs in every process.
        """
        if isinstance(value, Enum):
            return value.name
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, bytes | date | timedelta | Number):
            return str(value) if not isinstance(value, bytes) else value.hex()
        if len(self._path) > _DEPTH or any(value is outer for outer in self._path):
            return None
        self._path.append(value)
        try:
            return self._look_into(value, own)
        finally:
            self._path.pop()

    def _look_into(self, value: Any, own: bool) -> Any:
        outline = self.outline
        match value:
            case list() | tuple():
                return [outline(each) for each in value]
            case set() | frozenset():
                return sorted(_digest(outline(each)) for each in value)
            case dict():
                pairs = [(outline(key), each) for key, each in value.items()]
                kept = [pair for pair in pairs if not _IGNORED.search(str(pair[0]))]
                return sorted(_digest([key, outline(each)]) for key, each in kept)
            case partial():
                return [outline(value.func, own), outline(value.args), outline(value.keywords)]
            case MethodType():
                return [value.__name__, outline(value.__self__, own=True)]
            case FunctionType():
                held = value.__code__, value.__defaults__, value.__kwdefaults__, _captured(value)
                return [value.__qualname__, outline(held)]
            case CodeType():
                return [value.co_names, outline(value.co_consts)]
            case type():
                return value.__qualname__
        kind, fields = type(value), {}
        if isinstance(value, Struct):
            fields = structs.asdict(value)
        elif dataclasses.is_dataclass(value) and (own or _is_frozen(value)):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
        elif own or kind.__module__.startswith("moltzap_drivers.models"):
            fields = getattr(value, "__dict__", {})
        return [kind.__qualname__, outline(dict(fields))]


def _is_frozen(value: Any) -> bool:
    return bool(value.__dataclass_params__.frozen)


def _captured(function: FunctionType) -> dict[str, object]:
    """Its closure, without containers that can change: those often collect what runs have seen."""
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            if not isinstance(cell.cell_contents, list | dict | set):
                captured[name] = cell.cell_contents
        except ValueError:  # it has not been assigned yet
            continue
    return captured
