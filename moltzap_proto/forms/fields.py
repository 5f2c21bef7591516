"""The kinds of field in a flat form, and the values that each one accepts.

Pickled forms name these classes and list their fields, so both stay as they are.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, TypeGuard

import msgspec

from ..codec import CodecError, decode, quote
from ..limits import MAX_ANSWER
from ..values import FieldProblem
from .faults import Path, format_path
from .formats import FORMATS

Schema: TypeAlias = dict[str, Any]

_NUMBER = re.compile(r"-?[0-9][0-9.eE+-]*")  # only a sieve: the codec decides
_BOOLEANS = {"true": True, "false": False}
_MAX_EXACT_FLOAT = 2**53


def is_number(value: object) -> TypeGuard[int | float]:
    """Whether `value` is a JSON number. To Python, but not to JSON, `True` is one."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool)


def is_integer(value: object) -> TypeGuard[int | float]:
    """Whether `value` is an integer as JSON Schema counts them, which includes `1.0`."""
    return is_number(value) and value % 1 == 0


def is_count(value: object) -> bool:
    """Whether `value` can be a length or a number of items."""
    return is_integer(value) and value >= 0


def is_text_list(value: object) -> TypeGuard[list[str]]:
    """Whether `value` is a list of nothing but strings."""
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)


def from_json_text(value: object) -> object:
    """The list or object that a string spells, as some hosts send them, or else `value` itself."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    try:
        return decode(value.encode(errors="surrogatepass"), MAX_ANSWER)
    except CodecError:
        return value


class Bounds(msgspec.Struct, frozen=True):
    """An inclusive range. An end that is None is open."""

    least: float | None = None
    most: float | None = None

    def __contains__(self, number: float) -> bool:
        return (self.least is None or self.least <= number) and (
            self.most is None or number <= self.most
        )

    def __str__(self) -> str:
        ends = (("at least", self.least), ("at most", self.most))
        return " and ".join(f"{words} {end}" for words, end in ends if end is not None)


class Field(msgspec.Struct, frozen=True):
    """What one value of an answer must be. A field that holds no others defines `problem`."""

    def problem(self, value: object) -> str | None:
        """What `value` must be instead, or None if it fits. Never repeats the value."""
        raise NotImplementedError

    def fits(self, value: object) -> bool:
        """The verdict alone, which is all that a peer's answer needs."""
        return self.problem(value) is None

    def problems(self, value: object, path: Path) -> Iterator[FieldProblem]:
        """What is wrong in `value`, found at `path`. There is something unless it `fits`."""
        if detail := self.problem(value):
            yield FieldProblem(format_path(path), "invalid", detail)

    def cost(self) -> int:
        """The most checks that any one value, here or deeper, is put through."""
        return 1

    def coerce(self, value: object) -> object:
        """What `value` can only have meant, or else `value` itself."""
        return value


class OneChoice(Field, frozen=True):
    """One string out of `options`."""

    options: tuple[str, ...]

    def problem(self, value: object) -> str | None:
        return None if value in self.options else f"must be one of {listed(self.options)}"


class SeveralChoices(Field, frozen=True):
    """A list of strings out of `options`, which may repeat one."""

    options: tuple[str, ...]
    count: Bounds

    def problem(self, value: object) -> str | None:
        if not is_text_list(value) or not set(self.options).issuperset(value):
            return f"must be a list of choices from {listed(self.options)}"
        return None if len(value) in self.count else f"the number of choices must be {self.count}"

    def coerce(self, value: object) -> object:
        return from_json_text(value)


class Boolean(Field, frozen=True):
    """True or false."""

    def problem(self, value: object) -> str | None:
        return None if isinstance(value, bool) else "must be true or false"

    def coerce(self, value: object) -> object:
        return _BOOLEANS.get(value.strip().lower(), value) if isinstance(value, str) else value


class Text(Field, frozen=True):
    """A string, whose length is counted in code points."""

    length: Bounds
    format: str | None

    def problem(self, value: object) -> str | None:
        if not isinstance(value, str):
            return "must be a string"
        if len(value) not in self.length:
            return f"the number of characters must be {self.length}"
        if self.format is not None and not FORMATS[self.format].accepts(value):
            return f"must be {FORMATS[self.format].description}"
        return None


class Number(Field, frozen=True):
    """A number, which is `whole` if it has to be an integer."""

    whole: bool
    bounds: Bounds = Bounds()

    def problem(self, value: object) -> str | None:
        if not is_number(value) or (self.whole and not is_integer(value)):
            return "must be an integer" if self.whole else "must be a number"
        return None if value in self.bounds else f"must be {self.bounds}"

    def coerce(self, value: object) -> object:
        if not isinstance(value, str) or not _NUMBER.fullmatch(text := value.strip()):
            return value
        try:
            number = decode(text.encode(), MAX_ANSWER)
        except CodecError:
            return value
        if self.whole and is_integer(number) and abs(number) <= _MAX_EXACT_FLOAT:
            return int(number)
        return number


def listed(options: Iterable[object]) -> str:
    """Options for an error message, quoted because a peer wrote them."""
    return ", ".join(map(quote, options))
