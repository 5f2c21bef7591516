"""Rewrites a JSON Schema as the normalised form that travels, noting what a form cannot state."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from ..codec import encode
from ..limits import MAX_FIELDS, MAX_FORM, describe_size
from .faults import Faults, Path
from .fields import is_integer, is_number, is_text_list
from .formats import FORMATS

Schema: TypeAlias = dict[str, Any]
Rule: TypeAlias = tuple[Callable[[Any], bool], str]  # a check, and the remedy when it fails

_TEXT: Rule = (lambda value: isinstance(value, str), "must be a string")
_BOOLEAN: Rule = (lambda value: isinstance(value, bool), "must be true or false")
_NUMBER: Rule = (is_number, "must be a number")
_TEXT_LIST: Rule = (is_text_list, "must be a list of strings")
_COUNT: Rule = (lambda value: is_integer(value) and value >= 0, "must be an integer, 0 or more")
_FORMAT: Rule = (
    lambda value: isinstance(value, str) and value in FORMATS,
    f"must be one of {', '.join(FORMATS)}, or left out",
)

# The keywords that each kind of field keeps, besides its type and its options.
_LABELS = {"title": _TEXT, "description": _TEXT}
_ONE_CHOICE = _LABELS | {"default": _TEXT}
_KEPT_BY_TYPE = {
    "string": _ONE_CHOICE | {"minLength": _COUNT, "maxLength": _COUNT, "format": _FORMAT},
    "number": _LABELS | {"default": _NUMBER, "minimum": _NUMBER, "maximum": _NUMBER},
    "integer": _LABELS | {"default": _NUMBER, "minimum": _NUMBER, "maximum": _NUMBER},
    "boolean": _LABELS | {"default": _BOOLEAN},
    "array": _LABELS | {"default": _TEXT_LIST, "minItems": _COUNT, "maxItems": _COUNT},
}
_OPTION_KEYWORDS = ("enum", "const", "oneOf", "anyOf")

# These constrain nothing. Any other stray keyword is refused, since it may be a misspelt rule.
_ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "enumNames", "deprecated", "readOnly"}
    | {"writeOnly", "$comment", "$id", "$schema", "$defs", "definitions"}
)

_FLAT = "a form is flat, so give each value a field of its own"
_STRINGS = "only strings can be options, so for numbers use minimum and maximum"
_NO_OPTIONS = 'must list string options, as in {"type":"string","enum":["a","b"]}'
_ADVICE = {
    "$ref": "cannot be followed, so write the field in place (in Pydantic, use Literal for an Enum,"
    " and no nested model)",
    "pattern": "cannot be enforced, so use enum or format, or say it in the description",
    "exclusiveMinimum": "cannot be enforced, so use minimum (in Pydantic, ge)",
    "exclusiveMaximum": "cannot be enforced, so use maximum (in Pydantic, le)",
    "uniqueItems": "cannot be enforced, so remove it (in Pydantic, use a list for a set)",
    "properties": _FLAT,
    **dict.fromkeys(_OPTION_KEYWORDS, "options belong on a string field, stated once"),
}


def normalise(schema: object, path: Path, faults: Faults) -> Schema:
    """The normal form of admitted JSON found at `path`. It is usable only if no fault was added."""
    if not isinstance(schema, dict):
        faults.add(path, 'must be an object such as {"type":"object","properties":{...}}')
        return {}
    if schema.get("type") != "object":
        faults.add((*path, "type"), 'must be "object"')
    form: Schema = {"type": "object", "properties": {}}
    read = ("type", "properties", "additionalProperties")
    form |= _keep(schema, {"required": _TEXT_LIST, "$schema": _TEXT}, read, path, faults)
    if not isinstance(schema.get("additionalProperties", False), bool):
        faults.add((*path, "additionalProperties"), "must be false, or left out")

    properties = schema.get("properties")
    if not isinstance(properties, dict):
        faults.add((*path, "properties"), "must be an object that maps names to fields")
        return form
    if len(properties) > MAX_FIELDS:
        limit = f"{len(properties):,} fields is over the limit of {MAX_FIELDS}"
        faults.add((*path, "properties"), limit)
        return form
    required = dict.fromkeys(form.get("required", ()))
    for name, field in properties.items():
        at = (*path, "properties", name)
        form["properties"][name] = _field(field, name in required, at, faults)
    for name in required:
        if name not in properties:
            faults.add((*path, "required", name), "must be declared in properties")
    if required:
        form["required"] = list(required)

    if (size := len(encode(form))) > MAX_FORM:
        faults.add(path, f"{size:,} bytes is over the limit of {describe_size(MAX_FORM)}")
    return form


def _field(schema: object, required: bool, path: Path, faults: Faults) -> Schema:
    if not isinstance(schema, dict):
        faults.add(path, 'must be an object such as {"type":"string"}')
        return {}
    field = _without_null(schema)
    if required and field != schema:
        faults.add(path, "cannot be both required and null, so make it optional (default None)")
    if "$ref" in field:
        faults.add((*path, "$ref"), _ADVICE["$ref"])
        return {}
    field = {key: value for key, value in field.items() if not _says_nothing(key, value)}

    has_options = not field.keys().isdisjoint(_OPTION_KEYWORDS)
    kind = field.get("type", "string" if has_options else None)
    if isinstance(kind, list) and len(kind) == 1:
        (kind,) = kind
    if not isinstance(kind, str) or kind not in _KEPT_BY_TYPE:
        kinds = f"must be one of {', '.join(_KEPT_BY_TYPE)}"
        faults.add((*path, "type"), _FLAT if kind == "object" else kinds)
        return {}
    if kind == "string" and has_options:
        return _choice(field, _ONE_CHOICE, "oneOf", path, faults)
    if kind != "array":
        return {"type": kind} | _keep(field, _KEPT_BY_TYPE[kind], ("type",), path, faults)
    items = _items(field.get("items"), (*path, "items"), faults)
    kept = _keep(field, _KEPT_BY_TYPE[kind], ("type", "items"), path, faults)
    return {"type": kind, "items": items} | kept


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
                key in _ANNOTATIONS or inner[key] == outer[key] for key in inner if key in outer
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


def _items(items: object, path: Path, faults: Faults) -> Schema:
    if isinstance(items, dict) and "$ref" in items:
        faults.add((*path, "$ref"), _ADVICE["$ref"])
    elif not isinstance(items, dict) or items.keys().isdisjoint(_OPTION_KEYWORDS):
        faults.add(path, _NO_OPTIONS)
    elif items.get("type", "string") != "string":
        faults.add((*path, "type"), _STRINGS)
    else:
        choice = _choice(items, {}, "anyOf", path, faults)
        return {"anyOf": choice["anyOf"]} if "anyOf" in choice else choice  # as MCP spells it
    return {}


def _choice(
    schema: Schema, rules: dict[str, Rule], titled: str, path: Path, faults: Faults
) -> Schema:
    """A choice with its options as `enum`, or under the keyword `titled` if they have titles."""
    keyword = next(keyword for keyword in _OPTION_KEYWORDS if keyword in schema)
    options = [schema[keyword]] if keyword == "const" else schema[keyword]
    choice: Schema = {"type": "string"}
    if not isinstance(options, list) or not options:
        faults.add((*path, keyword), "must be a list of at least one option")
    elif keyword in ("oneOf", "anyOf"):
        choice[titled] = _titled_options(options, (*path, keyword), faults)
    elif is_text_list(options):
        choice["enum"] = options
    else:
        faults.add((*path, keyword), _STRINGS)
    return choice | _keep(schema, rules, ("type", keyword), path, faults)


def _titled_options(options: list[Any], path: Path, faults: Faults) -> list[Schema]:
    by_value: dict[str, Schema] = {}
    for index, option in enumerate(options):
        at = (*path, index)
        value = option.get("const") if isinstance(option, dict) else None
        if not isinstance(value, str) or option.get("type", "string") != "string":
            faults.add(at, 'a field has one type, so this must be like {"const":"a","title":"A"}')
        elif value in by_value:
            faults.add((*at, "const"), "repeats an earlier option")
        else:
            kept = _keep(option, {"title": _TEXT}, ("const", "type"), at, faults)
            by_value[value] = {"const": value, "title": value} | kept
    return list(by_value.values())


def _keep(
    schema: Schema, rules: dict[str, Rule], read: Collection[str], path: Path, faults: Faults
) -> Schema:
    """The keywords that pass their `rules`. Any other must be an annotation or already `read`."""
    kept = {}
    for keyword, value in schema.items():
        if keyword in rules:
            accepts, remedy = rules[keyword]
            if accepts(value):
                kept[keyword] = int(value) if rules[keyword] is _COUNT else value
            else:
                faults.add((*path, keyword), remedy)
        elif not (keyword in read or keyword in _ANNOTATIONS or keyword.startswith("x-")):
            remedy = _ADVICE.get(keyword, "cannot be enforced here, so remove it")
            faults.add((*path, keyword), remedy)
    return kept
