"""`Form`, which judges answers, and `parse_form`, which makes one from a schema or a class."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from ..codec import CodecError, admit, decode, encode
from ..errors import CollectiveError
from ..instances import is_class, schema_of
from ..limits import MAX_CONTENT, MAX_FORM, describe_size
from ..values import CollectiveFailure, FieldProblem
from .building import build_field, build_flat_field, build_object
from .expanding import NOT_CHECKED, subschemas
from .faults import FormFaults
from .fields import Field, Schema
from .nested import Properties
from .schemas import normalise

_MAX_PROBLEMS = 100  # of a nested form, where a long list can repeat one mistake thousands of times
# A rule that every answer meets. No flat form has it, so a form that does keeps its nulls.
_STAYS_NESTED = ("minProperties", 0)


class Form(msgspec.Struct, frozen=True):
    """A checked form, made by `parse_form`. `schema` is what travels; treat it as read-only."""

    schema: dict[str, Any]
    _fields: dict[str, Field]
    _required: frozenset[str]
    _nested: Properties | None = None

    def __repr__(self) -> str:
        return f"Form(schema={self.schema!r})"

    @property
    def flat(self) -> bool:
        """Whether every agent can answer this form, even one of the first release."""
        return self._nested is None

    @property
    def hints(self) -> list[str]:
        """The top-level fields that hold, at any depth, a pattern or format that nobody checks."""
        fields = self.schema["properties"]
        return [name for name, field in fields.items() if any(_hints(field))]

    def fits(self, content: dict[str, Any]) -> bool:
        """Whether `content` has no `problems`. This is quicker than listing them."""
        return self._root.fits(content)

    def problems(self, content: dict[str, Any]) -> list[FieldProblem]:
        """The fields that fail, as JSON Schema judges: declared ones first, in their order.

        Each is named by its path, such as `lines[2].price`. A nested form lists up to 100.
        """
        found = self._root.problems(content, ())
        return list(islice(found, None if self.flat else _MAX_PROBLEMS))

    def coerce(self, content: dict[str, Any]) -> dict[str, Any]:
        """A copy of `content` with `"3"` as a number, `"true"` as a boolean and null as absent.

        Each applies at any depth, but only where the form leaves no doubt. The rest is left for
        `problems`.
        """
        return self._root.coerce(content)

    def same_as(self, other: object) -> bool:
        """Whether `other`, which is anything that `parse_form` takes, states the same rules.

        Titles, descriptions and defaults do not count, and nor does the order of fields or options.
        """
        return _rules(self) == _rules(parse_form(other))

    @property
    def _root(self) -> Properties:
        return self._nested or Properties(self._fields, self._required)


def parse_form(schema: object) -> Form:
    """Check and normalise a form. A `Form` is returned as it is.

    It may be a JSON Schema, as a dict or as JSON text, or a class: a Pydantic model, a msgspec
    Struct, a dataclass or a TypedDict. Raises `CollectiveError` (`schema-invalid`), which names
    each failing path and its remedy.
    """
    if isinstance(schema, Form):
        return schema
    if is_class(schema):
        shared = _form_of_class(schema)
        return msgspec.structs.replace(shared, schema=copy_schema(shared.schema))
    try:
        # MAX_FORM applies to what travels, and so only once annotations are dropped.
        if isinstance(schema, str):
            admitted = decode(schema.encode(errors="surrogatepass"), MAX_CONTENT)
        else:
            admitted = admit(schema, MAX_CONTENT)
    except CodecError as error:
        rule = f"a form is a class, or a JSON Schema of at most {describe_size(MAX_FORM)}"
        raise _refusal(f"{error}; {rule}") from None
    faults = FormFaults()
    normal = normalise(admitted, (), faults)
    if faults:
        raise _refusal(faults.describe())
    required = frozenset(normal.get("required", ()))
    if "additionalProperties" not in normal:  # which only a nested normal form states
        fields = {name: build_flat_field(field) for name, field in normal["properties"].items()}
        return Form(normal, fields, required)
    nested = build_object(normal)
    return Form(normal, nested.declared, required, nested)


def asked_form(schema: object) -> Form:
    """`parse_form` for a host's question. The form may be shared, as `travelled_form`'s are."""
    if is_class(schema):
        return _form_of_class(schema)
    if isinstance(schema, dict):
        with suppress(CodecError):  # `parse_form` explains it
            return travelled_form(admit(schema, MAX_CONTENT))
    return parse_form(schema)


def travelled_form(schema: dict[str, Any]) -> Form:
    """`parse_form` for a schema that the codec has admitted. Agents reuse a few forms a lot."""
    encoded = encode(schema)
    return _remembered(encoded) if len(encoded) <= MAX_FORM else parse_form(schema)


def copy_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """What a host or a rule is given of a shared form, so that it cannot change later questions."""
    copy: dict[str, Any] = msgspec.to_builtins(schema)
    return copy


@lru_cache(maxsize=64)
def _remembered(encoded: bytes) -> Form:
    return parse_form(encoded.decode())


@lru_cache(maxsize=64)
def _form_of_class(cls: type) -> Form:
    try:
        schema = schema_of(cls)
    except ValueError as error:
        raise _refusal(str(error)) from None
    form = parse_form(schema)
    # A flat form sends None as absent, so with `limit: int | None = 5` it would be read as 5.
    fields = form.schema["properties"]
    if form.flat and (defaulted := [name for name in fields if "default" in fields[name]]):
        with suppress(CollectiveError):  # the nested spelling is longer, and may be too long
            nested = parse_form(schema | dict([_STAYS_NESTED]))
            if any(nested._fields[name].fits(None) for name in defaulted):
                return nested
    return form


def _rules(form: Form) -> Field:
    """What is compared. A class that stays nested still equals the schema that it exports."""
    if _STAYS_NESTED in form.schema.items():
        form = parse_form(dict(each for each in form.schema.items() if each != _STAYS_NESTED))
    return build_field(form.schema)


def _hints(schema: Schema | bool) -> Iterator[bool]:
    if isinstance(schema, dict):
        yield NOT_CHECKED in schema.get("description", "")
        for inner in subschemas(schema):
            yield from _hints(inner)


def _refusal(detail: str) -> CollectiveError:
    return CollectiveError(None, CollectiveFailure("schema-invalid", detail=detail))
