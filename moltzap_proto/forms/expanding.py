"""Rewrites any JSON Schema that a form can state as one tree, noting what a form cannot state.

References are replaced by what they point to, older spellings by those of Draft 2020-12, and
annotations other than titles, descriptions and defaults are dropped.

A pattern can take for ever to match, and each regular expression engine reads it differently. So a
pattern, like a format that we do not know, becomes a hint: a sentence in the field's description.
No member can then run it, and neither can a model server that is given the form.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from ..codec import encode
from ..limits import MAX_FIELDS, MAX_FORM, MAX_VALUE_DEPTH, describe_size
from .building import KEYWORDS_BY_TYPE, types_of
from .faults import FormFaults, Path
from .fields import Schema, is_count, is_number, is_text_list
from .flat import ANNOTATIONS
from .formats import FORMATS
from .nested import TYPES, identity, type_of

NOT_CHECKED = "(not checked)."  # ends each hint
TOO_DEEP = f"is nested more than {MAX_VALUE_DEPTH} deep, as JSON"

_HINTS = {
    "pattern": "Should match the pattern",
    "format": "Should have the format",
    "contentEncoding": "Should be encoded as",
    "contentMediaType": "Should have the media type",
}
_LABELS = ("title", "description", "default")
_IGNORED = ANNOTATIONS | {"discriminator", "contentSchema"}
# Pydantic leaves a bound on a union, such as `int | float`, under its own name.
_PYDANTIC_BOUNDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
}
_TYPE_NAMES = (*TYPES, "integer")


def _is_types(value: Any) -> bool:
    names = value if isinstance(value, list) else [value]
    return bool(names) and all(name in _TYPE_NAMES for name in names)


# The keywords that hold no schema: a check of the value, and the remedy if that fails.
_PLAIN: dict[str, tuple[Callable[[Any], bool], str]] = {
    "type": (_is_types, f"must be one of {', '.join(_TYPE_NAMES)}, or a list of them"),
    "enum": (lambda x: isinstance(x, list) and bool(x), "must be a list of at least one option"),
    "required": (is_text_list, "must be a list of strings"),
    "uniqueItems": (lambda x: isinstance(x, bool), "must be true or false"),
    "multipleOf": (lambda x: is_number(x) and x > 0, "must be a number above 0"),
    **dict.fromkeys(("const", "default"), (lambda x: True, "")),
    **dict.fromkeys(
        ("title", "description", *_HINTS), (lambda x: isinstance(x, str), "must be a string")
    ),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
        (is_number, "must be a number"),
    ),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
        (is_count, "must be an integer, 0 or more"),
    ),
}
# In each pair, the second keyword applies to what the first leaves over in the same schema.
_PAIRS = ({"prefixItems", "items"}, {"properties", "additionalProperties"})
# References can make a small schema huge, so work is charged as it is done, roughly in bytes. The
# budget is generous, because the exact limit applies afterwards, to what is left.
_BUDGET = 8 * MAX_FORM
_CHARGE = 16  # for each schema, whatever it holds


class _TooMuch(Exception):
    """The schema is past a limit, so reading on would only waste time."""


def expand(schema: Schema, path: Path, faults: FormFaults) -> Schema | bool:
    """`schema` as a tree with no references. It is usable only if no fault was added."""
    try:
        return _describe_hints(_Expansion(schema, faults).read(schema, path))
    except _TooMuch as error:
        faults.add(path, str(error))
        return False


class _Expansion:
    """One pass over one document. Until it ends, a schema keeps its hints in a list, `hints`."""

    def __init__(self, document: Schema, faults: FormFaults) -> None:
        self._document = document
        self._faults = faults
        self._open: list[Schema] = []  # the schemas that are being read, outermost first
        self._spent = 0
        self._hints = 0

    def read(self, schema: object, path: Path) -> Schema | bool:
        self._spend(_CHARGE)
        if isinstance(schema, bool):
            return schema and {}
        if not isinstance(schema, dict):
            self._faults.add(path, 'must be an object such as {"type":"string"}')
            return {}
        if len(self._open) > 2 * MAX_VALUE_DEPTH:
            raise _TooMuch(TOO_DEEP)
        self._open.append(schema)
        node: Schema = {}
        parts: list[Schema | bool] = []  # other schemas that a value must fit too
        for keyword, value in _modernised(schema).items():
            self._spend(len(keyword) + 1)
            self._read_keyword(keyword, value, (*path, keyword), node, parts)
        self._open.pop()
        if False in parts:
            return False
        node = self._combine(node, [part for part in parts if isinstance(part, dict)])
        self._check_types(node, path)
        return node

    def _read_keyword(
        self, keyword: str, value: Any, at: Path, node: Schema, parts: list[Schema | bool]
    ) -> None:
        match keyword:
            case _ if keyword in _PLAIN:
                self._read_plain(keyword, value, at, node)
            case "$ref":
                parts.append(self._follow(value, at))
            case "not" if value == {} or value is True:  # how zod says "never"
                parts.append(False)
            case "items" | "additionalProperties" | "propertyNames":
                if (inner := self.read(value, at)) != {}:
                    node[keyword] = inner
            case "prefixItems" | "allOf" | "anyOf" | "oneOf":
                self._read_list(keyword, value, at, node, parts)
            case "properties" if not isinstance(value, dict):
                self._faults.add(at, "must be an object that maps names to fields")
            case "properties" if len(value) > MAX_FIELDS:
                self._faults.add(at, f"{len(value):,} fields is over the limit of {MAX_FIELDS}")
            case "properties":
                self._spend(sum(map(len, value)))
                node[keyword] = {name: self.read(x, (*at, name)) for name, x in value.items()}
            case _ if keyword not in _IGNORED and not keyword.startswith("x-"):
                self._faults.add(at, "cannot be enforced, so say it in the description")

    def _read_plain(self, keyword: str, value: Any, at: Path, node: Schema) -> None:
        self._spend(len(encode(value)))
        accepts, remedy = _PLAIN[keyword]
        if not accepts(value):
            self._faults.add(at, remedy)
        elif keyword in _HINTS and not (keyword == "format" and value in FORMATS):
            node.setdefault("hints", []).append(f"{_HINTS[keyword]} {value} {NOT_CHECKED}")
            self._hints += 1
        elif keyword in ("type", "required") and isinstance(value, list):
            names = list(dict.fromkeys(value))
            node[keyword] = names[0] if keyword == "type" and len(names) == 1 else names
        elif (keyword, value) not in (("default", None), ("uniqueItems", False)):
            node[keyword] = int(value) if accepts is is_count else value

    def _read_list(
        self, keyword: str, value: object, at: Path, node: Schema, parts: list[Schema | bool]
    ) -> None:
        if not isinstance(value, list) or not value:
            self._faults.add(at, "must be a list of at least one schema")
            return
        hints = self._hints
        schemas = [self.read(each, (*at, index)) for index, each in enumerate(value)]
        if keyword == "allOf" or (keyword != "prefixItems" and len(schemas) == 1):
            parts += schemas
        elif keyword == "oneOf" and self._hints > hints:
            # Alternatives may differ only in a hint, and then every answer would fit too many.
            parts.append({"anyOf": schemas})
        else:
            node[keyword] = schemas

    def _follow(self, reference: object, at: Path) -> Schema | bool:
        """What a `$ref` points to. Its faults are named at the place where it is used."""
        self._spend(len(encode(reference)))
        if not isinstance(reference, str) or not (reference + "/").startswith("#/"):
            self._faults.add(at, 'must point into this form, as "#/$defs/Name" does')
            return {}
        trail: list[Any] = [self._document]
        for step in unquote(reference).split("/")[1:]:
            trail.append(_child(trail[-1], step.replace("~1", "/").replace("~0", "~")))
        target = trail[-1]
        if target is None:
            self._faults.add(at, "points to nothing in this form")
        elif any(each is target for each in self._open):
            self._faults.add(at, "is recursive, and a form has a fixed depth")
        elif any(_has_id(each) for each in (*self._open[1:], *trail[1:-1])):
            self._faults.add(at, "would be relative to an inner $id, so remove that")
        else:
            return self.read(target, at[:-1])
        return {}

    def _combine(self, node: Schema, parts: list[Schema]) -> Schema:
        """One schema that says all that these do. What cannot be merged goes under `allOf`."""
        left_over = []
        for outer in parts:
            for part in (outer, *outer.pop("allOf", ())):
                merged = _merge(node, part)
                if merged is None:
                    left_over.append(part)
                else:
                    node = merged
                copied = (node.get(key, ()) for key in ("required", "hints", "properties"))
                self._spend(1 + sum(map(len, copied)))
        return node | {"allOf": left_over} if left_over else node

    def _check_types(self, node: Schema, path: Path) -> None:
        """A rule for a type that the field cannot have checks nothing, and so is a mistake."""
        kinds = {kind.replace("integer", "number") for kind in types_of(node)}
        for kind, keywords in KEYWORDS_BY_TYPE.items():
            for keyword in () if kind in kinds else filter(node.__contains__, keywords):
                self._faults.add((*path, keyword), f"applies only to {TYPES[kind]}, so remove it")
        if "default" in node and type_of(node["default"]) not in kinds:
            self._faults.add((*path, "default"), "must have the field's type")

    def _spend(self, amount: int) -> None:
        self._spent += amount
        if self._spent > _BUDGET:
            raise _TooMuch(f"expands past the limit of {describe_size(MAX_FORM)}")


def _has_id(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("$id"), str)


def _child(parent: object, step: str) -> object:
    if isinstance(parent, list) and step.isascii() and step.isdigit() and len(step) < 9:
        return parent[int(step)] if int(step) < len(parent) else None
    return parent.get(step) if isinstance(parent, dict) else None


def _modernised(schema: Schema) -> Schema:
    """`schema` with other spellings of tuples, bounds and maps replaced by ours."""
    schema = {
        keyword if (ours := _PYDANTIC_BOUNDS.get(keyword, keyword)) in schema else ours: value
        for keyword, value in schema.items()
    }
    if isinstance(schema.get("items"), list) and "prefixItems" not in schema:
        renamed = {"items": "prefixItems", "additionalItems": "items"}
        schema = {renamed.get(keyword, keyword): value for keyword, value in schema.items()}
    patterns = schema.get("patternProperties")
    rivals = ("properties", "additionalProperties")  # only matching could tell which applies
    if isinstance(patterns, dict) and len(patterns) == 1 and schema.keys().isdisjoint(rivals):
        ((pattern, values),) = patterns.items()
        names = {"allOf": [schema.get("propertyNames", True)], "pattern": pattern}
        schema = {**schema, "propertyNames": names, "additionalProperties": values}
        del schema["patternProperties"]
    return schema


def _merge(outer: Schema, inner: Schema) -> Schema | None:
    """Both as one schema with the outer one's labels, or None if that would change a verdict."""
    merged = inner | outer
    for pair in _PAIRS:
        both = pair & outer.keys() and pair & inner.keys()
        if both and pair & merged.keys() != {"properties"}:
            return None
    for keyword in outer.keys() & inner.keys():
        ours, theirs = outer[keyword], inner[keyword]
        if keyword in ("hints", "required"):
            merged[keyword] = list(dict.fromkeys(theirs + ours))
        elif keyword == "properties" and ours.keys().isdisjoint(theirs):
            merged[keyword] = ours | theirs
            if len(merged[keyword]) > MAX_FIELDS:
                return None
        elif keyword not in _LABELS and (ours != theirs or identity(ours) != identity(theirs)):
            return None
    return merged


def _describe_hints(schema: Schema | bool) -> Schema | bool:
    """`schema` with the hints at every depth moved to the end of their descriptions."""
    if isinstance(schema, bool):
        return schema
    if hints := schema.pop("hints", None):
        schema["description"] = " ".join([schema.get("description", ""), *hints]).lstrip()
    for inner in subschemas(schema):
        _describe_hints(inner)
    return schema


def subschemas(schema: Schema) -> list[Schema | bool]:
    """The schemas that an expanded schema holds directly."""
    found = list(schema.get("properties", {}).values())
    found += [schema[k] for k in ("items", "additionalProperties", "propertyNames") if k in schema]
    for keyword in ("prefixItems", "allOf", "anyOf", "oneOf"):
        found += schema.get(keyword, ())
    return found
