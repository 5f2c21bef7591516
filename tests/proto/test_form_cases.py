"""Forms against the public JSON Schema Test Suite (json-schema-org), Draft 2020-12.

The suite's schemas are not forms, so each becomes one field. A keyword without a type ignores
values of other types, which no field does: those cases are left out, and the counts say how many
remain.
"""

import json
import os
from pathlib import Path

import pytest

from moltzap_proto.errors import CollectiveError
from moltzap_proto.forms.form import parse_form

FOLDER = os.environ.get("JSON_SCHEMA_CASES")
pytestmark = pytest.mark.skipif(
    not FOLDER,
    reason="set JSON_SCHEMA_CASES to a folder of the JSON Schema Test Suite's Draft 2020-12 files",
)

# The least that each file must yield; a later edition of the suite may hold more.
CASES_RUN = {
    "date": 75,
    "date-time": 27,
    "email": 21,
    "enum": 11,
    "maxItems": 5,
    "maxLength": 6,
    "maximum": 7,
    "minItems": 5,
    "minLength": 6,
    "minimum": 9,
    "type": 46,
    "uri": 40,
}
FIELD_TYPES = ["string", "number", "integer", "boolean"]
STRING, NUMBER, ARRAY = ("string", [str]), ("number", [int, float]), ("array", [list])
APPLIES_TO = {
    "format": STRING,
    "minLength": STRING,
    "maxLength": STRING,
    "minimum": NUMBER,
    "maximum": NUMBER,
    "minItems": ARRAY,
    "maxItems": ARRAY,
}


def as_form(schema, data):
    """The form and the answer that state a case, or None if none do."""
    if "properties" in schema:
        return schema, data
    ((keyword, value),) = ((key, value) for key, value in schema.items() if key[0] != "$")
    field = {keyword: value}
    if keyword == "enum":
        if not value or not all(isinstance(option, str) for option in value):
            return None
    elif keyword == "type":
        if value == "array":
            field["items"] = {"enum": ["unused"]}
        elif value not in FIELD_TYPES and value not in ([kind] for kind in FIELD_TYPES):
            return None
    else:
        field["type"], python_types = APPLIES_TO[keyword]
        if type(data) not in python_types:
            return None
        if field["type"] == "array":  # choices are strings, and only their number matters here
            data = [json.dumps(entry) for entry in data]
            field["items"] = {"enum": [*data, "unused"]}
    return one_field(field), {"x": data}


def one_field(field):
    return {"type": "object", "properties": {"x": field}, "required": ["x"]}


def load(name):
    (path,) = sorted(Path(FOLDER).rglob(f"{name}.json"), key=lambda path: len(path.parts))[:1]
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES_RUN)
def test_forms_agree_with_the_suite(name):
    verdicts, expected = [], []
    for group in load(name):
        for case in group["tests"]:
            if stated := as_form(group["schema"], case["data"]):
                schema, content = stated
                verdicts.append((case["description"], not parse_form(schema).problems(content)))
                expected.append((case["description"], case["valid"]))
    assert verdicts == expected
    assert len(verdicts) >= CASES_RUN[name]


@pytest.mark.parametrize("name", ["enum", "type"])
def test_schemas_that_no_form_states_are_refused(name):
    unstated = [group["schema"] for group in load(name) if not as_form(group["schema"], None)]
    assert unstated
    for schema in unstated:
        with pytest.raises(CollectiveError, match=r"properties\.x"):
            parse_form(one_field(schema))
