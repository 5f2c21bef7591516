"""Flat forms: those whose fields are plain values or choices, as in MCP elicitation.

Agents of the first release read only these, and the idempotency keys that they stored cover the
normal form. So neither what counts as flat here nor the way it is spelt may ever change.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

from ..codec import encode
from ..limits import MAX_FIELDS, MAX_FORM
from .fields import Schema, is_count, is_number, is_text_list
from .formats import FORMATS

_Checks: TypeAlias = Mapping[str, Callable[[Any], bool]]

# These constrain nothing. Any other stray keyword is refused, since it may be a misspelt rule.
ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "enumNames", "deprecated", "readOnly"}
    | {"writeOnly", "$comment", "$id", "$schema", "$defs", "definitions"}
)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_format(value: object) -> bool:
    return isinstance(value, str) and value in FORMATS


# The keywords that each kind of field keeps, besides its type and its options.
_LABELS: _Checks = {"title": _is_text, "description": _is_text}
_ONE_CHOICE: _Checks = {**_LABELS, "default": _is_text}
_NUMERIC: _Checks = dict.fromkeys(("default", "minimum", "maximum"), is_number)
_NUMBER = {**_LABELS, **_NUMERIC}
_KEPT_BY_TYPE: dict[str, _Checks] = {
    "string": {**_ONE_CHOICE, "minLength": is_count, "maxLength": is_count, "format": _is_format},
    "number": _NUMBER,
    "integer": _NUMBER,
    "boolean": {**_LABELS, "default": lambda value: isinstance(value, bool)},
    "array": {**_LABELS, "default": is_text_list, "minItems": is_count, "maxItems": is_count},
}
_OPTION_KEYWORDS = ("enum", "const", "oneOf", "anyOf")


class _NotFlat(Exception):
    """The schema says something that a flat form cannot, or is no valid schema at all."""


def as_flat(schema: object) -> Schema | None:
    """The normal form of a schema that is flat as it is written, or None for any other."""
    try:
        return _form(schema)
    except _NotFlat:
        return None


def _form(schema: object) -> Schema:
    if not (
        isinstance(schema, dict)
        and schema.get("type") == "object"
        and isinstance(schema.get("additionalProperties", False), bool)
        and isinstance(properties := schema.get("properties"), dict)
        and len(properties) <= MAX_FIELDS
    ):
        raise _NotFlat
    form: Schema = {"type": "object", "properties": {}}
    read = ("type", "properties", "additionalProperties")
    form |= _keep(schema, {"required": is_text_list, "$schema": _is_text}, read)
    required = dict.fromkeys(form.get("required", ()))
    for name, field in properties.items():
        form["properties"][name] = _field(field, name in required)
    if required:
        form["required"] = list(required)
    if not required.keys() <= properties.keys() or len(encode(form)) > MAX_FORM:
        raise _NotFlat
    return form


def _field(schema: object, required: bool) -> Schema:
    if not isinstance(schema, dict):
        raise _NotFlat
    field = _without_null(schema)  # leaving an optional field out says as much as null does
    if required and field != schema:
        raise _NotFlat
    field = {key: value for key, value in field.items() if not _says_nothing(key, value)}

    has_options = not field.keys().isdisjoint(_OPTION_KEYWORDS)
    kind = field.get("type", "string" if has_options else None)
    if isinstance(kind, list) and len(kind) == 1:
        (kind,) = kind
    if not isinstance(kind, str) or kind not in _KEPT_BY_TYPE:
        raise _NotFlat
    if kind == "string" and has_options:
        return _choice(field, _ONE_CHOICE, "oneOf")
    if kind != "array":
        return {"type": kind} | _keep(field, _KEPT_BY_TYPE[kind], ("type",))
    kept = _keep(field, _KEPT_BY_TYPE[kind], ("type", "items"))
    return {"type": kind, "items": _items(field.get("items"))} | kept


def _says_nothing(keyword: str, value: object) -> bool:
    return (keyword == "default" and value is None) or (keyword == "uniqueItems" and value is False)


def _without_null(field: Schema) -> Schema:
    """`field` without its null alternative, however that is spelt."""
    field = dict(field)
    for keyword in ("anyOf", "oneOf"):
        if _drop(field, keyword, {"type": "null"}) and len(field[keyword]) == 1:
            (inner,) = field[keyword]
            outer = {key: value for key, value in field.items() if key != keyword}
            # Merging two values of one constraint would lose one of them.
            if isinstance(inner, dict) and all(
                key in ANNOTATIONS or inner[key] == outer[key] for key in inner if key in outer
            ):
                field = inner | outer
    _drop(field, "type", "null")
    _drop(field, "enum", None)
    return field


def _drop(field: Schema, keyword: str, entry: object) -> bool:
    """Take `entry` out of the list at `keyword`, and say whether it was there."""
    entries = field.get(keyword)
    if not isinstance(entries, list) or entry not in entries:
        return False
    field[keyword] = [other for other in entries if other != entry]
    return True


def _items(items: object) -> Schema:
    if (
        not isinstance(items, dict)
        or items.keys().isdisjoint(_OPTION_KEYWORDS)
        or items.get("type", "string") != "string"
    ):
        raise _NotFlat
    choice = _choice(items, {}, "anyOf")
    return {"anyOf": choice["anyOf"]} if "anyOf" in choice else choice  # as MCP spells it


def _choice(schema: Schema, checks: _Checks, titled: str) -> Schema:
    """A choice with its options as `enum`, or under the keyword `titled` if they have titles."""
    keyword = next(keyword for keyword in _OPTION_KEYWORDS if keyword in schema)
    options = [schema[keyword]] if keyword == "const" else schema[keyword]
    choice: Schema = {"type": "string"}
    if not isinstance(options, list) or not options:
        raise _NotFlat
    if keyword in ("oneOf", "anyOf"):
        choice[titled] = _titled_options(options)
    elif is_text_list(options):
        choice["enum"] = options
    else:
        raise _NotFlat
    return choice | _keep(schema, checks, ("type", keyword))


def _titled_options(options: list[Any]) -> list[Schema]:
    by_value: dict[str, Schema] = {}
    for option in options:
        value = option.get("const") if isinstance(option, dict) else None
        if not isinstance(value, str) or option.get("type", "string") != "string":
            raise _NotFlat
        if value in by_value:
            raise _NotFlat
        kept = _keep(option, {"title": _is_text}, ("const", "type"))
        by_value[value] = {"const": value, "title": value} | kept
    return list(by_value.values())


def _keep(schema: Schema, checks: _Checks, read: Collection[str]) -> Schema:
    """The keywords that have `checks`. Any other must be an annotation or already `read`."""
    kept = {}
    for keyword, value in schema.items():
        if check := checks.get(keyword):
            if not check(value):
                raise _NotFlat
            kept[keyword] = int(value) if check is is_count else value
        elif not (keyword in read or keyword in ANNOTATIONS or keyword.startswith("x-")):
            raise _NotFlat
    return kept
