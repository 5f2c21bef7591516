import copy
import datetime
import pickle
from typing import Literal

import jsonschema_rs
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moltzap_proto.codec import encode
from moltzap_proto.errors import CollectiveError
from moltzap_proto.forms.form import asked_form, parse_form
from moltzap_proto.limits import MAX_FIELDS, MAX_FORM
from moltzap_proto.values import FieldProblem

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

TITLED = [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]
EVERY_KIND = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "day": {"type": "string", "enum": ["mon", "tue"], "title": "Day", "default": "mon"},
        "room": {"type": "string", "oneOf": TITLED},
        "food": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "maxItems": 2},
        "drink": {"type": "array", "items": {"anyOf": TITLED}, "minItems": 1},
        "coming": {"type": "boolean", "description": "Will you?"},
        "note": {"type": "string", "minLength": 1, "maxLength": 5},
        "mail": {"type": "string", "format": "email"},
        "guests": {"type": "integer", "minimum": 0, "maximum": 9},
        "budget": {"type": "number", "minimum": 0.5},
    },
    "required": ["day", "coming"],
}


def form_of(field, **root):
    return {"type": "object", "properties": {"x": field}, **root}


def refusal(schema):
    with pytest.raises(CollectiveError) as caught:
        parse_form(schema)
    assert (caught.value.id, caught.value.failure.kind) == (None, "schema-invalid")
    return caught.value.failure.detail


def fits(field, value):
    return not parse_form(form_of(field)).problems({"x": value})


def test_a_normal_form_is_unchanged():
    assert parse_form(EVERY_KIND).schema == EVERY_KIND


def test_a_form_is_a_frozen_private_copy_that_pickles():
    schema = copy.deepcopy(EVERY_KIND)
    form = parse_form(schema)
    schema["properties"]["day"]["enum"].append("wed")
    assert form.schema == EVERY_KIND
    assert parse_form(form) is form
    assert pickle.loads(pickle.dumps(form)) == form
    with pytest.raises(AttributeError):
        form.schema = {}


@pytest.mark.parametrize(
    ("field", "normal"),
    [
        ({"enum": ["a"]}, {"type": "string", "enum": ["a"]}),
        ({"const": "a"}, {"type": "string", "enum": ["a"]}),
        ({"enum": ["a", None]}, {"type": "string", "enum": ["a"]}),
        ({"anyOf": TITLED}, {"type": "string", "oneOf": TITLED}),
        ({"oneOf": [{"const": "a"}]}, {"type": "string", "oneOf": [{"const": "a", "title": "a"}]}),
        ({"type": ["integer", "null"], "default": None}, {"type": "integer"}),
        (
            {"anyOf": [{"type": "null"}, {"type": "number", "maximum": 2}], "minimum": 1},
            {"type": "number", "minimum": 1, "maximum": 2},
        ),
        ({"type": "string", "examples": ["a"], "$comment": "", "x-ui": 1}, {"type": "string"}),
        (
            {"type": "array", "items": {"oneOf": TITLED}, "uniqueItems": False},
            {"type": "array", "items": {"anyOf": TITLED}},
        ),
    ],
)
def test_other_spellings_are_normalised(field, normal):
    schema = form_of(field, title="T", description="D", additionalProperties=False)
    assert parse_form(schema).schema == form_of(normal)


@pytest.mark.parametrize(
    ("field", "path"),
    [
        (1, "x"),
        ({"type": "text"}, "x.type"),
        ({"type": []}, "x.type"),
        ({"$ref": "#/$defs/X"}, "x.$ref"),
        ({"type": "string", "pattern": 1}, "x.pattern"),
        ({"type": "string", "choices": ["a"]}, "x.choices"),
        ({"type": "string", "minLength": -1}, "x.minLength"),
        ({"type": "string", "maxLength": 1.5}, "x.maxLength"),
        ({"type": "string", "title": 1}, "x.title"),
        ({"type": "string", "enum": []}, "x.enum"),
        ({"type": "string", "minimum": 1}, "x.minimum"),
        ({"type": "number", "minimum": True}, "x.minimum"),
        ({"type": "number", "multipleOf": 0}, "x.multipleOf"),
        ({"type": "boolean", "default": "yes"}, "x.default"),
        ({"anyOf": []}, "x.anyOf"),
        ({"not": {"type": "string"}}, "x.not"),
        ({"properties": {}, "patternProperties": {"a": {}}}, "x.patternProperties"),
        ({"items": {"properties": {"y": {"contains": {}}}}}, "x.items.properties.y.contains"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_path(field, path):
    assert f"properties.{path}" in refusal(form_of(field))


def test_a_refusal_names_every_failing_path():
    fields = {"a": {"type": "string", "regex": "x"}, "b": {"type": "text"}}
    detail = refusal({"properties": fields, "required": ["b", "c"], "anyOf": [{}, {}]})
    for path in ["type", "properties.a.regex", "properties.b.type", "required.c", "anyOf"]:
        assert f"{path}: " in detail


def test_one_mistake_in_every_field_is_named_in_full():
    fields = {f"f{n}": {"type": "string", "regex": "x"} for n in range(MAX_FIELDS)}
    assert refusal({"type": "object", "properties": fields}).count(".regex") == MAX_FIELDS


def test_a_refusal_is_one_bounded_line():
    detail = refusal(form_of({"type": "string"} | {f"\n\u2028{n}" * 20: 1 for n in range(1000)}))
    assert len(detail) < 4100
    assert detail.splitlines() == [detail]
    assert detail.endswith(" more")


def test_what_is_not_a_json_object_is_refused():
    loop = {}
    loop["properties"] = loop
    not_json = [loop, object(), b"{}", form_of({"title": "\ud800"}), {"a": float("nan")}]
    for schema in [None, "{}", [], 10**5000, *not_json]:
        assert refusal(schema)


def test_the_field_limit():
    fields = {f"f{n}": {"type": "boolean"} for n in range(MAX_FIELDS)}
    assert parse_form({"type": "object", "properties": fields}).problems({}) == []
    fields["more"] = {"type": "boolean"}
    assert "limit of 100" in refusal({"type": "object", "properties": fields})


def test_the_size_limit_applies_to_what_travels():
    room = MAX_FORM - len(encode(form_of({"type": "string", "title": ""})))
    full = form_of({"type": "string", "title": "a" * room}, description="dropped" * 1000)
    assert len(encode(parse_form(full).schema)) == MAX_FORM
    for size in (room + 1, 100 * room):
        assert "32 KiB" in refusal(form_of({"type": "string", "title": "a" * size}))


def test_problems_lists_every_failing_field_without_its_value():
    content = {"extra": 1, "day": "secret", "food": ["secret"], "guests": 10, "note": ""}
    assert parse_form(EVERY_KIND).problems(content) == [
        FieldProblem("day", "invalid", 'must be one of "mon", "tue"'),
        FieldProblem("food", "invalid", 'must be a list of choices from "a", "b"'),
        FieldProblem("coming", "missing"),
        FieldProblem(
            "note", "invalid", "the number of characters must be at least 1 and at most 5"
        ),
        FieldProblem("guests", "invalid", "must be at least 0 and at most 9"),
        FieldProblem("extra", "unexpected"),
    ]


def test_listed_options_cannot_add_a_line():
    (problem,) = parse_form(form_of({"enum": ["a\nb\u2028c"]})).problems({"x": ""})
    assert problem.detail == r'must be one of "a\nb\u2028c"'


def test_numbers_are_compared_exactly():
    assert not fits({"type": "integer", "maximum": 2.0**53}, 2**53 + 1)
    assert fits({"type": "integer", "minimum": 1e308}, 10**399)
    assert not fits({"type": "number"}, float("nan"))


@pytest.mark.parametrize(
    ("kind", "given", "meant"),
    [
        ("integer", "3", 3),
        ("integer", " -3.0 ", -3),
        ("integer", "3.5", 3.5),
        ("number", "2.5e1", 25.0),
        ("boolean", "true", True),
        ("boolean", "False", False),
    ],
)
def test_coerce_converts_what_is_unambiguous(kind, given, meant):
    value = parse_form(form_of({"type": kind})).coerce({"x": given})["x"]
    assert (value, type(value)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("number", ["", "1,000", "1_000", "007", "NaN", "1e999", "٣", "9" * 5000, "true", True]),
        ("boolean", ["yes", "1", 1, 0]),
        ("string", ["3", "true", "null", " a ", 3, True]),
    ],
)
def test_coerce_leaves_the_rest(kind, values):
    form = parse_form(form_of({"type": kind}))
    for value in values:
        assert form.coerce({"x": value})["x"] is value


def test_coerce_drops_null_only_from_optional_fields():
    content = {"day": None, "note": None, "extra": None}
    assert parse_form(EVERY_KIND).coerce(content) == {"day": None, "extra": None}
    assert "note" in content


@pytest.mark.parametrize("name", ["email", "uri", "date", "date-time"])
def test_long_near_misses_do_not_stall_a_format(name):
    for start in ("", "a:", "a://", "a://[", "a@", '"', "2020-01-01T00:00:00."):
        for unit in ("a", "1", "a.", ":", "@", "%41", "/", "\\\\"):
            assert not fits({"type": "string", "format": name}, start + unit * 50_000 + "\n")


class Lunch(pydantic.BaseModel, extra="forbid"):
    """Where and when."""

    day: Literal["mon", "tue"]
    version: Literal["v1"]
    food: list[Literal["soup", "pie"]] = pydantic.Field(min_length=1)
    guests: int = pydantic.Field(ge=0, le=9, description="Besides you", examples=[1])
    date: datetime.date
    coming: bool = True
    extras: list[Literal["tea"]] = []
    arrival: datetime.datetime | None = None
    menu: pydantic.AnyUrl | None = None
    note: str | None = pydantic.Field(None, min_length=2)
    room: Literal["a", "b"] | None = None
    seat: Literal["window", None] = None
    budget: float | None = 9.5


def test_a_pydantic_model_is_a_form():
    form = parse_form(Lunch.model_json_schema())
    assert set(form.schema) == {"type", "properties", "required"}
    assert form.schema["properties"]["note"] == {"type": "string", "minLength": 2, "title": "Note"}

    lunch = Lunch(
        day="mon", version="v1", food=["pie"], guests=1, date="2030-01-31", arrival=1_900_000_000
    )
    content = form.coerce(lunch.model_dump(mode="json"))
    assert form.problems(content) == []
    assert Lunch.model_validate(content) == lunch

    wrong = {"version": "v2", "food": [], "guests": 10, "date": "soon", "note": "a", "other": 1}
    assert [problem.field for problem in form.problems(content | wrong)] == list(wrong)


words = st.sampled_from(["", "a", "b", "ab", "💩", "1", "true"])
numbers = st.integers(-3, 3) | st.integers(-6, 6).map(lambda n: n / 2)
counts = st.sampled_from([0, 1, 2, 2.0])
options = st.lists(words, min_size=1, max_size=3, unique=True)
titled = options.map(lambda values: [{"const": value, "title": "T"} for value in values])
values = st.none() | st.booleans() | numbers | words | st.lists(words | numbers, max_size=3)


def typed(kind, required=None, **optional):
    return st.fixed_dictionaries({"type": st.just(kind), **(required or {})}, optional=optional)


items = typed("string", {"enum": options}) | st.fixed_dictionaries({"anyOf": titled})
fields = st.one_of(
    typed("string", {"enum": options}),
    typed("string", {"oneOf": titled}),
    typed("array", {"items": items}, minItems=counts, maxItems=counts),
    typed("boolean"),
    typed("string", minLength=counts, maxLength=counts),
    typed("number", minimum=numbers, maximum=numbers),
    typed("integer", minimum=numbers, maximum=numbers),
)


@seeded
@given(
    fields, st.booleans(), st.lists(st.dictionaries(st.sampled_from("xxxy"), values), min_size=8)
)
def test_verdicts_match_jsonschema_rs(field, required, answers):
    schema = form_of(field, required=["x"] * required, additionalProperties=False)
    form, oracle = parse_form(schema), jsonschema_rs.Draft202012Validator(schema)
    for content in answers:
        assert (not form.problems(content)) == oracle.is_valid(content), content


SAMPLES = {
    "date": ["2024-02-29", "1900-12-31"],
    "date-time": ["1998-12-31T23:59:60Z", "1998-12-31t15:59:60.12-08:00"],
    "email": ["a.b+c@ex-ample.com", '"a b"@[10.0.0.1]', "a@[IPv6:1::2]"],
    "uri": ["a://u:p@h.c:80/p%20?q#f", "a://[1:2::1.2.3.4]/", "a://[1:2:3:4:5:6:7:8]", "a:b"],
}
edits = st.tuples(
    st.integers(0, 30), st.integers(0, 1), st.sampled_from(["", *"01269aZ:.-+/@%[]#? \né"])
)


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(changes=st.lists(edits, max_size=3))
def test_formats_match_jsonschema_rs(name, changes):
    field = {"type": "string", "format": name}
    oracle = jsonschema_rs.Draft202012Validator(field, validate_formats=True)
    for text in SAMPLES[name]:
        for at, cut, insert in changes:
            text = text[:at] + insert + text[at + cut :]
        if name == "email" and ("--" in text or text.startswith('""')):
            continue  # here the oracle is stricter than RFC 5321
        assert fits(field, text) == oracle.is_valid(text), text


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("a@ab--c.example", True),
        ('""@example.com', True),
        ('"a\\ b"@example.com', True),
        ('"a\tb"@example.com', False),
        ("a" * 64 + "@" + "b" * 63, True),
        ("a" * 65 + "@b", False),
        ("a@" + "b" * 64, False),
    ],
)
def test_email_follows_rfc_5321(text, valid):
    assert fits({"type": "string", "format": "email"}, text) == valid


keywords = st.sampled_from(
    ["type", "enum", "const", "oneOf", "anyOf", "items", "default", "format", "minLength", "$ref"]
)
scraps = st.recursive(
    values | st.sampled_from(["string", "array", "null", "date", {"type": "null"}]) | fields,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keywords, inner, max_size=3),
    max_leaves=5,
)


@seeded
@given(fields, st.dictionaries(keywords, scraps, max_size=2), values)
def test_any_field_is_refused_or_keeps_its_meaning(field, changes, value):
    schema = form_of(field | changes)
    try:
        form = parse_form(schema)
    except CollectiveError as error:
        assert "properties.x" in error.failure.detail
        return
    assert parse_form(form.schema) == form
    if value is not None and not form.hints:  # a flat form drops a null alternative
        oracle = jsonschema_rs.Draft202012Validator(schema, validate_formats=True)
        assert (not form.problems({"x": value})) == oracle.is_valid({"x": value})


def test_a_schema_that_its_host_changes_between_questions_is_read_again():
    schema = {"type": "object", "properties": {"vote": {"type": "string"}}}
    first = asked_form(schema)
    schema["properties"]["vote"]["type"] = "integer"
    assert asked_form(schema) == parse_form(schema)
    assert first.schema["properties"] == {"vote": {"type": "string"}}
    schema["properties"]["vote"]["default"] = object()
    with pytest.raises(CollectiveError, match="not JSON"):
        asked_form(schema)
