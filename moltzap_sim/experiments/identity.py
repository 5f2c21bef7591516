"""Derives a run's id from its conditions, so that it is reproducible and tells runs apart.

Two rosters with the same names may differ in a model, a prompt or a policy. So runtimes and the
program count by their code's names and constants, and by the plain values that they hold.
"""

import dataclasses
import dis
import hashlib
import json
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any

from msgspec import Struct, structs

_DEPTH = 10
# Where a server is and how one gets in are no conditions of an experiment, and keys stay private.
_IGNORED = re.compile(r"(^|_)(keys?|urls?|ports?|token|secrets?|password)$", re.IGNORECASE)
_ADDERS = ("append", "extend", "insert", "add", "update", "setdefault")
_STORES = ("STORE_SUBSCR", "STORE_ATTR", "STORE_DEREF")


def run_id(*conditions: object) -> str:
    """`conditions` are JSON values."""
    return "run_" + _digest(conditions)


def fingerprint(code: object) -> str:
    """A digest of a program, which is the same in every process.

    It is taken anew for each run, so it leaves out captured values that runs may have changed.
    """
    return _digest(_Outliner(fresh=False).outline(code, own=True))


def fingerprints(runtimes: Iterable[object]) -> tuple[str, ...]:
    """A digest of each runtime of a new roster, with the lists and dicts that it has captured."""
    outliner = _Outliner(fresh=True)
    return tuple(_digest(outliner.outline(runtime, own=True)) for runtime in runtimes)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class _Outliner:
    """Turns an object into JSON that holds no address, and nothing that depends on a hash seed."""

    def __init__(self, fresh: bool) -> None:
        self._fresh = fresh  # whether values that can change count
        self._path: list[object] = []
        # Many runtimes may share one large value. It is kept here, so that its id stays its own.
        self._known: dict[tuple[int, bool], tuple[object, str]] = {}

    def outline(self, value: Any, own: bool = False) -> Any:
        """Only the user's `own` runtime or handler, and records, are looked into.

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
        if (id(value), own) not in self._known:
            self._path.append(value)
            self._known[id(value), own] = value, _digest(self._look_into(value, own))
            self._path.pop()
        return self._known[id(value), own][1]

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
                captured = {
                    name: each
                    for name, each in _captured(value).items()
                    if self._fresh or not isinstance(each, list | dict | set)
                }
                held = value.__code__, value.__defaults__, value.__kwdefaults__, captured
                return [value.__qualname__, outline(held)]
            case CodeType():
                return [value.co_names, outline(value.co_consts)]
            case type():
                return value.__qualname__
        kind, fields = type(value), {}
        is_record = dataclasses.is_dataclass(value) or hasattr(kind, "model_fields")  # Pydantic's
        own = own or (self._fresh and (callable(value) or is_record) and _is_users(kind))
        if isinstance(value, Struct):
            fields = structs.asdict(value)
        elif dataclasses.is_dataclass(value) and (own or _is_frozen(value)):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
        elif own or kind.__module__.startswith("moltzap_drivers.models"):
            fields = getattr(value, "__dict__", {})
        return [kind.__qualname__, outline(dict(fields))]


def _is_frozen(value: Any) -> bool:
    return bool(value.__dataclass_params__.frozen)


def _is_users(kind: type) -> bool:
    """Whether a class comes from the experiment's own files, and not from a library."""
    package = kind.__module__.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in sys.stdlib_module_names and "-packages" not in file


def _captured(function: FunctionType) -> dict[str, object]:
    """Its closure, without the variables that it fills, which hold what earlier runs have seen."""
    captured, filled = {}, _filled(function.__code__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has not been assigned yet
            if name not in filled:
                captured[name] = cell.cell_contents
    return captured


@lru_cache
def _filled(code: CodeType) -> frozenset[str]:
    """The captured variables that this code adds to, as in `seen.append(x)` or `calls[x] += 1`.

    Such an expression begins at the same place in the source as the variable does.
    """
    variables, changes = {}, set()
    for step in dis.get_instructions(code):
        place = step.positions and (step.positions.lineno, step.positions.col_offset)
        if "_DEREF" in step.opname:
            variables[place] = step.argval
        if step.opname in _STORES or (step.opcode in dis.hasname and step.argval in _ADDERS):
            changes.add(place)
    inner = [_filled(each) for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(variables[place] for place in changes if place in variables).union(*inner)
