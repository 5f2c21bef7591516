"""The kinds of field that only a nested form has: lists, objects, unions and finer scalars.

They judge as JSON Schema (Draft 2020-12) does. Each has a quick `fits`, whose work depends on the
value and not on the size of the form, and a slower `problems` that explains a failure.
"""

from collections.abc import Hashable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import chain, repeat
from math import inf
from typing import Any

from ..values import FieldProblem
from ..visible import visible_text
from .faults import Path, format_path
from .fields import Boolean, Bounds, Field, Number, from_json_text, is_integer, listed

_MAX_DETAIL = 500
# JSON's types, with what an error calls each. An integer is a kind of number.
TYPES = {
    "string": "a string",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_TYPE_OF = {
    str: "string",
    bool: "boolean",  # before int, of which Python makes it a subclass
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


def type_of(value: object) -> str:
    """The JSON type of a value, or an empty string if it has none."""
    return _TYPE_OF.get(type(value)) or next(
        (name for kind, name in _TYPE_OF.items() if isinstance(value, kind)), ""
    )


def identity(value: Any) -> Hashable:
    """A key that is equal for values that are equal in JSON, where 1 is 1.0 but is not true.

    A number is spelt out as bytes, whose hash is random. Its own hash is not, so a peer could
    choose numbers that all collide, and a set of them would take quadratic time.
    """
    match type_of(value):
        case "array":
            return "array", *map(identity, value)
        case "object":
            return frozenset((name, identity(inner)) for name, inner in value.items())
        case "boolean":
            return "boolean", value
        case "number":
            return (hex(int(value)) if is_integer(value) else value.hex()).encode()
        case kind:
            return value if kind else object()


def _invalid(path: Path, detail: str) -> FieldProblem:
    return FieldProblem(format_path(path), "invalid", detail)


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_DETAIL else text[:_MAX_DETAIL] + "…"


def _from_text(value: object) -> object:
    """The number or boolean that a string spells, or else `value` itself."""
    return Boolean().coerce(Number(whole=False).coerce(value))


class Anything(Field, frozen=True):
    """Any JSON value."""

    def problem(self, value: object) -> str | None:
        return None


class Choice(Field, frozen=True):
    """One of some JSON values, which are kept by their `identity`."""

    options: dict[Hashable, Any]

    def fits(self, value: object) -> bool:
        return identity(value) in self.options

    def problem(self, value: object) -> str | None:
        return (
            None
            if self.fits(value)
            else _shortened(f"must be one of {listed(self.options.values())}")
        )

    def coerce(self, value: object) -> object:
        return value if self.fits(value) else self.options.get(identity(_from_text(value)), value)


class FineNumber(Number, frozen=True):
    """A number that may also have exclusive bounds, and a `step` that it is a multiple of."""

    above: float | None = None
    below: float | None = None
    step: float | None = None

    def fits(self, value: Any) -> bool:
        return (
            value in self.bounds
            and (-inf if self.above is None else self.above) < value
            and (inf if self.below is None else self.below) > value
            and not (self.whole and value % 1)
            and (self.step is None or _is_multiple(value, self.step))
        )

    def problem(self, value: Any) -> str | None:
        if self.fits(value):
            return None
        rules = ("more than", self.above), ("less than", self.below), ("a multiple of", self.step)
        finer = " and ".join(f"{words} {number}" for words, number in rules if number is not None)
        return Number.problem(self, value) or f"must be {finer}"


def _is_multiple(number: float, step: float) -> bool:
    """In decimal, as people write numbers: in binary, 0.07 is no multiple of 0.01."""
    (top, bottom), (step_top, step_bottom) = _ratio(number), _ratio(step)
    return top * step_bottom % (bottom * step_top) == 0


@lru_cache(maxsize=256, typed=True)  # a union asks about one number many times
def _ratio(number: float) -> tuple[int, int]:
    return (number if isinstance(number, int) else Decimal(repr(number))).as_integer_ratio()


class ByType(Field, frozen=True):
    """A value of one of some JSON types, each with a field that is only given that type."""

    fields: dict[str, Field]

    def fits(self, value: object) -> bool:
        field = self.fields.get(type_of(value))
        return field is not None and field.fits(value)

    def problems(self, value: object, path: Path) -> Iterator[FieldProblem]:
        if field := self.fields.get(type_of(value)):
            yield from field.problems(value, path)
        elif self.fields:
            names = (
                "an integer" if isinstance(each, Number) and each.whole else TYPES[name]
                for name, each in self.fields.items()
            )
            yield _invalid(path, f"must be {' or '.join(names)}")
        else:
            yield FieldProblem(format_path(path), "unexpected")

    def coerce(self, value: object) -> object:
        kind = type_of(value)
        if kind == "string" and kind not in self.fields:
            spelt = from_json_text(value)
            value = spelt if type_of(spelt) in self.fields else value
            kind = type_of(_from_text(value))
        return self.fields[kind].coerce(value) if kind in self.fields else value

    def cost(self) -> int:
        return max((field.cost() for field in self.fields.values()), default=1)


NOTHING = ByType({})


class Items(Field, frozen=True):
    """A list. A tuple has a field for each of its `first` items, and `rest` judges the others."""

    first: tuple[Field, ...]
    rest: Field
    count: Bounds
    unique: bool

    def _fields(self) -> Iterator[Field]:
        return chain(self.first, repeat(self.rest))

    def problem(self, value: Any) -> str | None:
        if len(value) not in self.count:
            return f"the number of items must be {self.count}"
        if self.unique and len(set(map(identity, value))) < len(value):
            return "must not repeat an item"
        return None

    def fits(self, value: Any) -> bool:
        pairs = zip(value, self._fields(), strict=False)
        return not self.problem(value) and all(field.fits(item) for item, field in pairs)

    def problems(self, value: Any, path: Path) -> Iterator[FieldProblem]:
        yield from Field.problems(self, value, path)
        for index, (item, field) in enumerate(zip(value, self._fields(), strict=False)):
            yield from field.problems(item, (*path, index))

    def coerce(self, value: Any) -> object:
        return [field.coerce(item) for item, field in zip(value, self._fields(), strict=False)]

    def cost(self) -> int:
        return max(field.cost() for field in (*self.first, self.rest))


class Properties(Field, frozen=True):
    """An object. `others` judges the values that are not `declared`, which makes it a map."""

    declared: dict[str, Field]
    required: frozenset[str]
    others: Field = NOTHING
    names: Field = Anything()
    count: Bounds = Bounds()

    def problem(self, value: Any) -> str | None:
        return None if len(value) in self.count else f"the number of fields must be {self.count}"

    def fits(self, value: Any) -> bool:
        if not (len(value) in self.count and value.keys() >= self.required):
            return False
        for name, inner in value.items():
            if not (self.names.fits(name) and self.declared.get(name, self.others).fits(inner)):
                return False
        return True

    def problems(self, value: Any, path: Path) -> Iterator[FieldProblem]:
        if self.fits(value):
            return
        yield from Field.problems(self, value, path)
        for name in dict.fromkeys([*self.declared, *value, *sorted(self.required)]):
            at = (*path, name)
            if name not in value:
                if name in self.required:
                    yield FieldProblem(format_path(at), "missing")
            elif wrong := next(self.names.problems(name, at), None):
                yield FieldProblem(
                    wrong.field, "unexpected", wrong.detail and f"name: {wrong.detail}"
                )
            else:
                yield from self.declared.get(name, self.others).problems(value[name], at)

    def coerce(self, value: Any) -> dict[str, Any]:
        coerced = {}
        for name, inner in value.items():
            field = self.declared.get(name, self.others)
            optional = name in self.declared and name not in self.required
            if not (inner is None and optional and not field.fits(None)):
                coerced[name] = field.coerce(inner)
        return coerced

    def cost(self) -> int:
        return max(field.cost() for field in (*self.declared.values(), self.others, self.names))


class AllOf(Field, frozen=True):
    """A value that fits every one of `parts`."""

    parts: tuple[Field, ...]

    def fits(self, value: object) -> bool:
        return all(part.fits(value) for part in self.parts)

    def problems(self, value: object, path: Path) -> Iterator[FieldProblem]:
        for part in self.parts:
            yield from part.problems(value, path)

    def coerce(self, value: object) -> object:
        for part in self.parts:
            value = part.coerce(value)
        return value

    def cost(self) -> int:
        return 1 + sum(part.cost() for part in self.parts)


class Union(Field, frozen=True):
    """A value that fits one of `branches`, and no second one if the union is `exclusive`."""

    branches: tuple[Field, ...]
    exclusive: bool

    def fits(self, value: object) -> bool:
        verdicts = (branch.fits(value) for branch in self.branches)
        return any(verdicts) and not (self.exclusive and any(verdicts))

    def problems(self, value: object, path: Path) -> Iterator[FieldProblem]:
        if self.fits(value):
            return
        if any(branch.fits(value) for branch in self.branches):
            yield _invalid(path, "fits several alternatives, and must fit exactly one")
        elif len(meant := self._meant(value)) == 1:
            yield from meant[0].problems(value, path)
        else:
            firsts = (next(branch.problems(value, path)) for branch in meant or self.branches)
            reasons = "; ".join(dict.fromkeys(f"{x.field}: {x.detail or x.reason}" for x in firsts))
            yield _invalid(path, f"fits no alternative ({_shortened(visible_text(reasons))})")

    def coerce(self, value: object) -> object:
        if self.fits(value):
            return value
        readings = [(branch, branch.coerce(value)) for branch in self.branches]
        fitting = {identity(each): each for branch, each in readings if branch.fits(each)}
        if len(fitting) == 1:
            return fitting.popitem()[1]
        # It is wrong anyway. Converting what we can keeps the error to what is really wrong.
        meant = [] if fitting else self._meant(value)
        return next(each for b, each in readings if b is meant[0]) if len(meant) == 1 else value

    def cost(self) -> int:
        return 1 + sum(branch.cost() for branch in self.branches)

    def _meant(self, value: object) -> list[Field]:
        """The branches that a value's type, and the tag of a tagged object, leave possible."""
        return [branch for branch in self.branches if _may_mean(branch, value)]


def _may_mean(field: Field, value: Any) -> bool:
    if isinstance(field, Union):
        return any(_may_mean(branch, value) for branch in field.branches)
    if not isinstance(field, ByType):
        return True
    inner = field.fields.get(type_of(value))
    if not isinstance(inner, Properties):
        return inner is not None
    tags = ((inner.declared.get(name), given) for name, given in value.items())
    return all(
        tag.fits(given) for tag, given in tags if isinstance(tag, Choice) and len(tag.options) == 1
    )
