"""Answer forms: the flat JSON Schemas that say what an answer must hold."""

from functools import lru_cache
from typing import Any

import msgspec

from ..codec import CodecError, admit, decode, encode
from ..errors import CollectiveError
from ..limits import MAX_CONTENT, MAX_FORM, describe_size
from ..values import CollectiveFailure, FieldProblem
from .faults import Faults
from .fields import Field, build_field
from .schemas import normalise


class Form(msgspec.Struct, frozen=True):
    """A checked form, made by `parse_form`. `schema` is what travels; treat it as read-only."""

    schema: dict[str, Any]
    _fields: dict[str, Field]
    _required: frozenset[str]

    def __repr__(self) -> str:
        return f"Form(schema={self.schema!r})"

    def problems(self, content: dict[str, Any]) -> list[FieldProblem]:
        """Every field that fails, as JSON Schema judges: declared ones first, in their order."""
        found = []
        for name, field in self._fields.items():
            if name not in content:
                if name in self._required:
                    found.append(FieldProblem(name, "missing"))
            elif detail := field.problem(content[name]):
                found.append(FieldProblem(name, "invalid", detail))
        found += [FieldProblem(name, "unexpected") for name in content if name not in self._fields]
        return found

    def coerce(self, content: dict[str, Any]) -> dict[str, Any]:
        """A copy of `content` with `"3"` as a number, `"true"` as a boolean and null as absent.

        Each applies only where the form leaves no doubt. The rest is left for `problems`.
        """
        coerced = {}
        for name, value in content.items():
            if name not in self._fields:
                coerced[name] = value
            elif value is not None or name in self._required:
                coerced[name] = self._fields[name].coerce(value)
        return coerced


def parse_form(schema: object) -> Form:
    """Check and normalise a JSON Schema, as a dict or JSON text. A `Form` is returned as it is.

    Raises `CollectiveError` (`schema-invalid`), which names each failing path and its remedy.
    """
    if isinstance(schema, Form):
        return schema
    try:
        # MAX_FORM applies to what travels, and so only once annotations are dropped.
        if isinstance(schema, str):
            admitted = decode(schema.encode(errors="surrogatepass"), MAX_CONTENT)
        else:
            admitted = admit(schema, MAX_CONTENT)
    except CodecError as error:
        rule = f"a form is a JSON Schema of at most {describe_size(MAX_FORM)}"
        raise _refusal(f"{error}; {rule}") from None
    faults = Faults()
    normal = normalise(admitted, (), faults)
    if faults:
        raise _refusal(faults.describe())
    fields = {name: build_field(field) for name, field in normal["properties"].items()}
    return Form(normal, fields, frozenset(normal.get("required", ())))


def travelled_form(schema: dict[str, Any]) -> Form:
    """`parse_form` for a schema that the codec has admitted. Agents reuse a few forms a lot."""
    encoded = encode(schema)
    return _remembered(encoded) if len(encoded) <= MAX_FORM else parse_form(schema)


@lru_cache(maxsize=64)
def _remembered(encoded: bytes) -> Form:
    return parse_form(encoded.decode())


def _refusal(detail: str) -> CollectiveError:
    return CollectiveError(None, CollectiveFailure("schema-invalid", detail=detail))
