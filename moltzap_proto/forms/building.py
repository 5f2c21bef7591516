"""Builds the field that judges values from the normalised schema that states it.

Different spellings of one rule give equal fields, which is how forms are compared.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .fields import Boolean, Bounds, Field, Number, OneChoice, Schema, SeveralChoices, Text
from .nested import (
    NOTHING,
    TYPES,
    AllOf,
    Anything,
    ByType,
    Choice,
    FineNumber,
    Items,
    Properties,
    Union,
    identity,
)

# The keywords that constrain values of one type, and let values of any other type pass.
KEYWORDS_BY_TYPE = {
    "string": ("minLength", "maxLength", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": ("items", "prefixItems", "minItems", "maxItems", "uniqueItems"),
    "object": (
        *("properties", "required", "additionalProperties", "propertyNames"),
        *("minProperties", "maxProperties"),
    ),
}
_TYPED = frozenset({"type"}.union(*KEYWORDS_BY_TYPE.values()))
_FEW_CHECKS = 5
_NULL = ByType({"null": Anything()})


def build_flat_field(schema: Schema) -> Field:
    """A field of a flat form."""
    match schema["type"]:
        case "string" if "enum" in schema or "oneOf" in schema:
            return OneChoice(_strings(schema, "oneOf"))
        case "array":
            count = _bounds(schema, "minItems", "maxItems")
            return SeveralChoices(_strings(schema["items"], "anyOf"), count)
        case "number" | "integer" as kind:
            return Number(kind == "integer", _bounds(schema, "minimum", "maximum"))
        case kind:
            return _of_type(kind, schema)


def build_field(schema: Schema | bool) -> Field:
    """A field of a nested form."""
    if isinstance(schema, bool):
        return Anything() if schema else NOTHING
    parts = [build_field(part) for part in schema.get("allOf", ())]
    if not _TYPED.isdisjoint(schema):
        parts.append(_by_type(schema))
    for keyword in ("anyOf", "oneOf"):
        if keyword in schema:
            parts.append(_union(list(map(build_field, schema[keyword])), keyword == "oneOf"))
    if "enum" in schema:
        parts.append(_choice(schema["enum"]))
    if "const" in schema:
        parts.append(_choice([schema["const"]]))
    if len(parts) < 2:
        return parts[0] if parts else Anything()
    whole = AllOf(tuple(parts))
    choice = next((part for part in parts if isinstance(part, Choice)), None)
    # Options that a type or a bound rules out can go now. With more rules that would be slow.
    if choice and whole.cost() <= _FEW_CHECKS:
        return _choice(filter(whole.fits, choice.options.values()))
    return whole


def build_object(schema: Schema) -> Properties:
    """What a schema asks of an object, such as a whole answer."""
    return Properties(
        {name: build_field(field) for name, field in schema.get("properties", {}).items()},
        frozenset(schema.get("required", ())),
        build_field(schema.get("additionalProperties", True)),
        build_field(schema.get("propertyNames", True)),
        _bounds(schema, "minProperties", "maxProperties"),
    )


def types_of(schema: Schema) -> list[str]:
    """The types that a schema names, or all of them."""
    stated = schema.get("type", list(TYPES))
    return [stated] if isinstance(stated, str) else list(stated)


def _by_type(schema: Schema) -> Field:
    # "integer" sorts before "number", so the wider of the two wins.
    kinds = sorted(types_of(schema), key=lambda kind: (kind == "null", kind))
    return ByType({kind.replace("integer", "number"): _of_type(kind, schema) for kind in kinds})


def _of_type(kind: str, schema: Schema) -> Field:
    get = schema.get
    match kind:
        case "string":
            return Text(_bounds(schema, "minLength", "maxLength"), get("format"))
        case "number" | "integer":
            return FineNumber(
                kind == "integer",
                _bounds(schema, "minimum", "maximum"),
                get("exclusiveMinimum"),
                get("exclusiveMaximum"),
                get("multipleOf"),
            )
        case "boolean":
            return Boolean()
        case "array":
            first = tuple(map(build_field, get("prefixItems", ())))
            count = _bounds(schema, "minItems", "maxItems")
            rest = get("items", True) if count.most is None or count.most > len(first) else True
            return Items(first, build_field(rest), count, get("uniqueItems", False))
        case "object":
            return build_object(schema)
        case _:
            return Anything()


def _union(branches: list[Field], exclusive: bool) -> Field:
    """The commonest unions need no search: those of options, and those of different types."""
    choices = [_choice([None]) if branch == _NULL else branch for branch in branches]
    if all(isinstance(each, Choice) for each in choices):
        options = [x for each in choices if isinstance(each, Choice) for x in each.options.values()]
        counts = Counter(map(identity, options))
        return _choice(x for x in options if not exclusive or counts[identity(x)] == 1)
    typed = [branch.fields for branch in branches if isinstance(branch, ByType)]
    merged = {kind: field for fields in typed for kind, field in fields.items()}
    if len(typed) == len(branches) and len(merged) == sum(map(len, typed)):
        return ByType(merged)
    return Union(tuple(branches), exclusive)


def _choice(options: Iterable[Any]) -> Field:
    found = {identity(option): option for option in options}
    return Choice(found) if found else NOTHING


def _bounds(schema: Schema, least: str, most: str) -> Bounds:
    return Bounds(schema.get(least), schema.get(most))


def _strings(schema: Schema, titled: str) -> tuple[str, ...]:
    return tuple(schema.get("enum") or (option["const"] for option in schema[titled]))
