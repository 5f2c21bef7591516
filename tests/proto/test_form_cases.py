"""Forms against the public JSON Schema Test Suite (json-schema-org), Draft 2020-12.

The suite's schemas are not forms, so each becomes the one field of a form. Every case must then get
the suite's verdict, unless its schema is refused or holds a hint. The counts say how many remain.
"""

import json
import os
from pathlib import Path

import pytest

from moltzap_proto import CollectiveError, parse_form

FOLDER = os.environ.get("JSON_SCHEMA_CASES")
pytestmark = pytest.mark.skipif(
    not FOLDER,
    reason="set JSON_SCHEMA_CASES to a folder of the JSON Schema Test Suite's Draft 2020-12 files",
)

# The least that each file must yield; a later edition of the suite may hold more.
CASES_RUN = {
    "additionalProperties": 10,
    "anyOf": 18,
    "const": 54,
    "date-time": 33,
    "date": 81,
    "email": 27,
    "enum": 45,
    "exclusiveMaximum": 4,
    "exclusiveMinimum": 4,
    "items": 29,
    "maxItems": 6,
    "maxLength": 7,
    "maximum": 8,
    "minItems": 6,
    "minLength": 7,
    "minimum": 11,
    "multipleOf": 11,
    "oneOf": 27,
    "prefixItems": 11,
    "properties": 20,
    "ref": 40,
    "required": 18,
    "type": 80,
    "uniqueItems": 69,
    "uri": 46,
}


def as_form(schema):
    """A form whose field `x` is `schema`. Its references move with it, and it needs no base."""
    if isinstance(schema, dict):
        text = json.dumps({key: value for key, value in schema.items() if key != "$id"})
        schema = json.loads(text if "enum" in schema else text.replace('"#', '"#/properties/x'))
    return parse_form({"type": "object", "properties": {"x": schema}, "required": ["x"]})


def load(name):
    (path,) = sorted(Path(FOLDER).rglob(f"{name}.json"), key=lambda path: len(path.parts))[:1]
    return json.loads(path.read_text(encoding="utf-8"))


def run(name):
    """Each case that a form can state, with our verdict and the suite's."""
    for group in load(name):
        try:
            form = as_form(group["schema"])
        except CollectiveError:
            continue
        for case in () if form.hints else group["tests"]:
            verdict = not form.problems({"x": case["data"]})
            assert verdict == form.fits({"x": case["data"]})
            yield f"{group['description']}: {case['description']}", verdict, case["valid"]


@pytest.mark.parametrize("name", CASES_RUN)
def test_forms_agree_with_the_suite(name):
    cases = list(run(name))
    assert [title for title, verdict, expected in cases if verdict != expected] == []
    assert len(cases) >= CASES_RUN[name]
