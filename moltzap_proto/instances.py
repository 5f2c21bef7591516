"""Converting between a host's own classes and JSON.

A class may be a Pydantic model, a msgspec Struct, a dataclass or a TypedDict. Pydantic is not a
dependency: it is used only for a class that it has made, and msgspec handles the others.

These conversions run a host's own validators, which may raise anything. So each failure becomes a
`ValueError` whose message is the reason, on one line.
"""

from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Any, TypeGuard, TypeVar, cast, get_origin

import msgspec

from . import codec
from .limits import MAX_CONTENT, MAX_VALUE_DEPTH

T = TypeVar("T")

_MAX_REASON = 1000


def is_class(value: object) -> TypeGuard[type]:
    """Whether `value` is a class, or a generic one with its arguments, such as `Box[int]`."""
    return isinstance(get_origin(value) or value, type) and not isinstance(value, UnionType)


def schema_of(cls: Any) -> dict[str, Any]:
    """The JSON Schema of what a class accepts."""
    definitions: dict[str, Any] = {}

    def inner_model(model: Any) -> dict[str, Any]:
        """A model's definitions move to the root, under names that no other has."""
        if not hasattr(model, "model_json_schema"):
            raise TypeError(f"a field's type, {model.__name__}, is no JSON type")
        prefix = f"{len(definitions)}."
        schema = dict(model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}"))
        definitions.update({prefix + name: each for name, each in schema.pop("$defs", {}).items()})
        return schema

    try:
        if hasattr(cls, "model_json_schema"):
            return dict(cls.model_json_schema())
        if hasattr(cls, "__pydantic_validator__"):  # a Pydantic dataclass, which has no such method
            from pydantic import TypeAdapter

            return TypeAdapter(cls).json_schema()
        schema = msgspec.json.schema(cls, schema_hook=inner_model)
        return schema | {"$defs": schema.get("$defs", {}) | definitions}
    except Exception as error:
        raise ValueError(f"{cls.__name__} has no JSON Schema: {_reason(error)}") from error


def from_content(content: object, cls: type[T]) -> T:
    """An instance of `cls` made from JSON, such as an answer's content or a message's data.

    Raises `ValueError`, with the reason, if the class rejects it.
    """
    try:
        # Read as JSON, so that even a strict class takes a date from a string.
        data = codec.encode(content)
        if validator := getattr(cls, "__pydantic_validator__", None):
            return cast(T, validator.validate_json(data))
        # Not strict, because to a form 1.0 is an integer.
        return msgspec.json.decode(data, type=cls, strict=False, dec_hook=_load)
    except Exception as error:
        raise ValueError(_reason(error)) from error


def _load(cls: Any, content: object) -> Any:
    """What msgspec cannot make by itself: a Pydantic model inside one of the other classes."""
    if not hasattr(cls, "__pydantic_validator__"):
        raise TypeError(f"{cls.__name__} is not a JSON type")
    return from_content(content, cls)


def to_content(value: object) -> Any:
    """An instance, or JSON with instances in it, as a private copy in plain JSON types.

    Raises `ValueError` if it has no JSON form, or one that is too large to send.
    """
    return admit_value(value, MAX_CONTENT)


def admit_value(value: object, limit: int) -> Any:
    """`to_content` for a value of up to `limit` bytes. Raises `CodecError`."""
    try:
        plain = codec.admit(value, limit)
    except codec.NotJsonError:
        plain = codec.admit(_to_builtins(value), limit)
    if codec.is_deeper(codec.encode(plain), MAX_VALUE_DEPTH):
        raise codec.CodecError(f"nested more than {MAX_VALUE_DEPTH} deep")
    return plain


def _to_builtins(value: object) -> Any:
    """Sets are sorted, so that a repeat in another process is the same send."""
    # Bytes become base64 only as a field of a class. Elsewhere they are likelier to be a slip.
    kept = (bytes, bytearray) if isinstance(value, Mapping | Sequence) else ()
    try:
        if hasattr(type(value), "__pydantic_serializer__"):  # msgspec would miss a dataclass's
            return _dump(value)
        return msgspec.to_builtins(
            value, str_keys=True, builtin_types=kept, order="deterministic", enc_hook=_dump
        )
    except Exception as error:
        raise codec.CodecError(f"not JSON: {_reason(error)}") from error


def _dump(value: Any) -> Any:
    """What msgspec cannot convert by itself: a Pydantic model, or a mapping that is no dict."""
    if serializer := getattr(type(value), "__pydantic_serializer__", None):
        options = {"by_alias": True, "round_trip": True}  # which leaves computed fields out
        plain = serializer.to_python(value, mode="json", **options)
        return _sort_sets(plain, serializer.to_python(value, **options))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        raise TypeError(f"{value.__name__} is a class, and not an instance of it")
    raise TypeError(f"{type(value).__name__} is not a JSON type")


def _sort_sets(plain: Any, original: Any) -> Any:
    """`plain`, with each list sorted that is a set in `original`."""
    if isinstance(plain, list) and isinstance(original, set | frozenset):
        return sorted(plain, key=codec.encode)
    if isinstance(plain, dict) and isinstance(original, dict) and len(plain) == len(original):
        return dict(zip(plain, map(_sort_sets, plain.values(), original.values()), strict=True))
    if isinstance(plain, list) and isinstance(original, Sequence) and len(plain) == len(original):
        return list(map(_sort_sets, plain, original))
    return plain


def _reason(error: Exception) -> str:
    """An error in a line. It may repeat what a peer wrote, so that cannot add another."""
    if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
        text = "; ".join(_at(each["loc"]) + each["msg"] for each in error.errors())
    elif isinstance(error, msgspec.ValidationError):
        problem, found, path = str(error).rpartition(" - at `$")
        text = f"{path.strip('.`')}: {problem}" if found else path
    else:
        text = f"{type(error).__name__}: {error}"
    return codec.excerpt(text, _MAX_REASON)[1:-1]


def _at(location: tuple[str | int, ...]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return f"{path.removeprefix('.')}: " if path else ""
