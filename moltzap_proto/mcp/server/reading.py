"""Reading a tool's arguments as hosts and models really send them.

A host may pass an object or a list as JSON text, and a model that must fill in every argument
writes "", {} or null for those that it does not want. Each is read as what it can only have meant.
Where an argument is text, it stays text, whatever it looks like.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ... import codec
from ...limits import MAX_MESSAGE
from ...values import Value

V = TypeVar("V", bound=Value)

_HOLDERS = (inspect.DictType, inspect.ListType, inspect.StructType)


def read_arguments(given: object, shape: type[V]) -> V:
    """Raises `msgspec.ValidationError`, which names the argument. "30" is read as 30."""
    return msgspec.convert(_read(given or {}, _type_of(shape), "$"), shape, strict=False)


@cache
def _type_of(shape: type) -> inspect.Type:
    return inspect.type_info(shape)


def _read(value: Any, wanted: inspect.Type, path: str) -> Any:
    choices = _choices(wanted)
    if isinstance(value, str) and any(isinstance(choice, _HOLDERS) for choice in choices):
        is_text = any(isinstance(choice, inspect.StrType) for choice in choices)
        if not is_text or value.lstrip().startswith("["):  # no address starts so
            value = _from_json_text(value, path)
    struct = next((each for each in choices if isinstance(each, inspect.StructType)), None)
    if struct is None or not isinstance(value, dict):
        return value
    fields = {field.encode_name: field for field in struct.fields}
    present = {}
    for name, inner in value.items():
        field = fields.get(name)
        inner = _read(inner, field.type, f"{path}.{name}") if field else inner
        if inner not in (None, "", {}, []):
            present[name] = inner
    # An option in which every number is 0, and all else is blank, was only filled in.
    return present if path == "$" or any(present.values()) else {}


def _choices(wanted: inspect.Type) -> list[inspect.Type]:
    if isinstance(wanted, inspect.Metadata):
        return _choices(wanted.type)
    return list(wanted.types) if isinstance(wanted, inspect.UnionType) else [wanted]


def _from_json_text(text: str, path: str) -> Any:
    try:
        return codec.decode(text.strip().encode(errors="surrogatepass") or b"null", MAX_MESSAGE)
    except codec.CodecError as error:
        raise msgspec.ValidationError(f"Expected JSON, but it is {error} - at `{path}`") from None
