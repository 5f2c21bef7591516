"""Reading JSON that comes from outside, and quoting outside text for display.

JSON libraries disagree about repeated keys, NaN, huge numbers and lone surrogates. Two members who
read one answer differently would reach different results, so everything from a peer or a host
passes through this module, which refuses all of those.
"""

import json
import math
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from .limits import MAX_DEPTH, describe_size
from .visible import visible_text

T = TypeVar("T")

_MAX_DIGITS = 400  # more than any float has; Python's own limit varies with its settings
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_LONG_NUMBER = b"0" * _MAX_DIGITS
_NOT_BRACKETS_OR_QUOTES = bytes(sorted(set(range(256)) - set(b'[]{}"')))
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"

encode = msgspec.json.Encoder().encode


class CodecError(ValueError):
    """The data is not JSON that we admit. The message says why."""


class NotJsonError(CodecError):
    """A Python value holds something of a type that JSON does not have."""


def check_bounds(data: bytes, limit: int) -> None:
    """Refuse oversized or deeply nested JSON before any decoder sees it."""
    if len(data) > limit:
        raise CodecError(f"{len(data):,} bytes is over the limit of {describe_size(limit)}")
    if is_deeper(data, MAX_DEPTH):
        raise CodecError(_TOO_DEEP)


def is_deeper(data: bytes, limit: int) -> bool:
    """Whether JSON is nested more than `limit` deep, found without decoding it."""
    # It cannot be if few brackets open. Removing them is several times quicker than `count`.
    if len(data) - len(data.replace(b"[", b"").replace(b"{", b"")) <= limit:
        return False
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(None, _NOT_BRACKETS_OR_QUOTES)
    outside_strings = b"".join(marks.split(b'"')[::2])
    return max(accumulate(map(_DEPTH_CHANGE.__getitem__, outside_strings)), default=0) > limit


def decode(data: bytes, limit: int) -> Any:
    """Decode UTF-8 JSON with no repeated key, NaN, infinity or lone surrogate."""
    check_bounds(data, limit)
    # msgspec is much the quicker, but it lets repeated keys and long numbers through. Most JSON is
    # just as we would write it, and if it can be written back byte for byte, no key was lost.
    if len(data) < _MAX_DIGITS or _LONG_NUMBER not in data.translate(_DIGITS_TO_ZERO):
        try:
            if encode(value := msgspec.json.decode(data)) == data:
                return value
        except (msgspec.DecodeError, UnicodeError):
            pass  # the strict decoder has the last word, and says why
    try:
        value = _DECODER.decode(data.decode())
        if b"\\u" in data:
            encode(value)
    except UnicodeError:
        raise CodecError("not well-formed Unicode") from None
    except json.JSONDecodeError as error:
        raise CodecError(f"not JSON: {error}") from None
    return value


def decode_as(data: bytes | msgspec.Raw, shape: type[T]) -> T:
    """Decode JSON that has passed `check_bounds`, where a repeated key can do no harm."""
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CodecError(excerpt(str(error), 200)) from None


def admit(value: object, limit: int) -> Any:
    """A host's Python value as a private copy in plain JSON types, by the rules of `decode`."""
    try:
        data = _ENCODER.encode(value).encode()
    except RecursionError:
        raise CodecError(_TOO_DEEP) from None
    except UnicodeError:
        raise CodecError("not well-formed Unicode") from None
    except TypeError as error:
        raise NotJsonError(f"not JSON: {error}") from None
    except ValueError as error:
        raise CodecError(f"not JSON: {error}") from None
    return decode(data, limit)


def quote(value: object) -> str:
    """A JSON value as compact JSON that stays on one line and holds no hidden character."""
    return visible_text(_ENCODER.encode(value))


def excerpt(text: str, length: int = 80) -> str:
    """The start of outside text, quoted for an error message."""
    return quote(text if len(text) <= length else text[:length] + "…")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise CodecError(f"the key {excerpt(key)} is repeated")
        result[key] = value
    return result


def _integer(text: str) -> int:
    if len(text) > _MAX_DIGITS:
        raise CodecError(f"a number has more than {_MAX_DIGITS} digits")
    return int(text)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise CodecError(f"{excerpt(text)} is not a finite number")
    return number


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=_finite, parse_constant=_finite
)
