"""A form, and on a second line an answer to it. Verdicts are compared with jsonschema-rs."""

import json
import re

import jsonschema_rs

import moltzap_proto as proto
from moltzap_proto import codec

FORM = {
    "title": "Lunch",
    "type": "object",
    "properties": {
        "day": {"type": "string", "enum": ["mon", "tue"], "default": "mon"},
        "place": {"type": "string", "oneOf": [{"const": "in", "title": "Inside"}]},
        "food": {
            "type": "array",
            "items": {"anyOf": [{"const": "a", "title": "A"}]},
            "maxItems": 1,
        },
        "note": {"anyOf": [{"type": "string", "minLength": 1, "maxLength": 9}, {"type": "null"}]},
        "size": {"type": "integer", "minimum": 0, "maximum": 9},
        "paid": {"type": "boolean"},
    },
    "required": ["day"],
}
NESTED = {
    "$defs": {"price": {"type": "number", "exclusiveMinimum": 0, "multipleOf": 0.25}},
    "type": "object",
    "properties": {
        "lines": {
            "type": "array",
            "items": {"properties": {"price": {"$ref": "#/$defs/price"}}, "required": ["price"]},
            "uniqueItems": True,
        },
        "pair": {"prefixItems": [{"enum": [1, "a", None]}, {"pattern": "^a"}], "items": False},
        "stock": {"additionalProperties": {"type": "integer"}, "propertyNames": {"maxLength": 3}},
        "size": {"oneOf": [{"type": "integer"}, {"allOf": [{"minimum": 2}, {"minimum": 3}]}]},
    },
}
_BEYOND_THE_ORACLE = re.compile(r'"format"|[0-9.]{16}|[0-9]e[+-]')


def run(data: bytes) -> None:
    schema, _, answer = data.partition(b"\n")
    try:
        form = proto.parse_form(schema.decode(errors="surrogateescape"))
    except proto.CollectiveError as error:
        assert len(str(error).encode().decode().splitlines()) == 1
        return
    assert proto.parse_form(form.schema).schema == form.schema, "members would read another form"
    try:
        content = codec.decode(answer, len(answer))
    except codec.CodecError:
        return
    if isinstance(content, dict):
        problems, coerced = form.problems(content), form.coerce(content)
        assert form.fits(content) == (not problems)
        assert problems or coerced == content, "a valid answer was changed"
        assert not form.fits(coerced) or form.coerce(coerced) == coerced
        # The oracle reads formats a little differently, and rounds a number that has many digits.
        if not _BEYOND_THE_ORACLE.search(json.dumps([form.schema, content])):
            closed = {"additionalProperties": False, **form.schema}
            closed.pop("$schema", None)
            assert jsonschema_rs.Draft202012Validator(closed).is_valid(content) == (not problems)


def samples() -> list[bytes]:
    pairs = [
        (
            FORM,
            {"day": "mon", "place": "in", "food": ["a"], "note": "x", "size": 3.0, "paid": True},
        ),
        (FORM, {"note": None, "size": "3", "paid": "true", "other": 1}),
        (NESTED, {"lines": [{"price": 1.5}], "pair": [1, "b"], "stock": {"a": 2}, "size": 1}),
        (NESTED, {"lines": [{"price": "2"}, {}], "pair": ["1"], "stock": {"a": "2"}, "size": 4}),
    ]
    for field, value in [
        ({"type": "number", "minimum": -1.5, "maximum": 1e3}, 2.5),
        ({"type": "string", "format": "email"}, '"a b"@[IPv6:::1]'),
        ({"type": "string", "format": "uri"}, "https://u@[::1]:80/a%20b?c#d"),
        ({"type": "string", "format": "date"}, "2024-02-29"),
        ({"type": "string", "format": "date-time"}, "1998-12-31T15:59:60.1-08:00"),
    ]:
        pairs.append(({"type": "object", "properties": {"a": field}}, {"a": value}))
    return ["\n".join(map(json.dumps, pair)).encode() for pair in pairs]
