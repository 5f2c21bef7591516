"""Checking a call's arguments against the annotations of its fields.

msgspec checks types when it decodes, but not in a constructor. A wrong type that got inside a
machine would raise in the middle of a step and stop every call, so it is caught here instead,
where it raises in the caller's own code.
"""

from functools import cache
from numbers import Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct, structs

_ALSO_ACCEPTED: dict[type, tuple[type, ...]] = {
    float: (float, int, Real),
    bytes: (bytes, bytearray),
    list: (list, tuple),
}


def check_types(call: Struct, skip: tuple[str, ...]) -> None:
    """Raise `TypeError` for a field of the wrong type. What a list holds is not looked at."""
    for name, classes in _expected(type(call), skip):
        value = getattr(call, name)
        if not isinstance(value, classes):
            optional = " or None" * (type(None) in classes)
            raise TypeError(f"{name} must be {classes[0].__name__}{optional}, not {value!r:.80}")
        if float in classes and value is not None:
            float(getattr(call, name))  # an integer that is too large to be a time raises here


@cache
def _expected(kind: type[Struct], skip: tuple[str, ...]) -> list[tuple[str, tuple[type, ...]]]:
    fields = structs.fields(kind)
    return [(field.name, _classes(field.type)) for field in fields if field.name not in skip]


def _classes(annotation: Any) -> tuple[type, ...]:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return tuple(each for option in get_args(annotation) for each in _classes(option))
    if origin in (Any, Literal):  # a call names its own choices, in a `ValueError`
        return (object,)
    return _ALSO_ACCEPTED.get(origin, (origin,))
