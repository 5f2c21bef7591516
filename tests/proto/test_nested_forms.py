"""Forms beyond the flat ones: references, nesting, hints, limits and flattening."""

import json
import pickle
import random
import sys

import jsonschema_rs
import pytest

from moltzap_proto import CollectiveError, FieldProblem, parse_form
from moltzap_proto.forms.nested import identity
from moltzap_proto.limits import MAX_CHECKS, MAX_VALUE_DEPTH
from tests.proto.test_forms import TITLED, fits, form_of, refusal

NULL, TEXT, WHOLE = {"type": "null"}, {"type": "string"}, {"type": "integer"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def list_of(items, **rules):
    return {"type": "array", "items": items, **rules}


def paths(form, content):
    return [problem.field for problem in form.problems(content)]


LINE = record(["sku", "price"], sku=TEXT, price={"type": "number", "exclusiveMinimum": 0}, n=WHOLE)
PET = {"oneOf": [record(kind={"const": "cat"}, lives=WHOLE), record(kind={"const": "dog"})]}
ORDER = parse_form(
    record(
        lines={"anyOf": [list_of(LINE), NULL]},
        pet=PET,
        stock={"type": "object", "additionalProperties": {"type": "boolean"}},
        pair={"type": "array", "prefixItems": [{"enum": [1, 5]}, TEXT], "items": False},
        price={"anyOf": [{"type": "number"}, TEXT]},
    )
)


@pytest.mark.parametrize(
    ("field", "flat"),
    [
        ({"$ref": "#/$defs/Day", "title": "T"}, {"type": "string", "enum": ["a"], "title": "T"}),
        ({"anyOf": [{"$ref": "#/$defs/Day"}, NULL]}, {"type": "string", "enum": ["a"]}),
        ({"allOf": [{"$ref": "#/$defs/Day"}]}, {"type": "string", "enum": ["a"]}),
        (list_of({"$ref": "#/$defs/Day"}), list_of({"type": "string", "enum": ["a"]})),
        ({"anyOf": [{"enum": ["a"]}, {"const": "b"}]}, {"type": "string", "enum": ["a", "b"]}),
        ({"enum": ["a", "bb"], "minLength": 2}, {"type": "string", "enum": ["bb"]}),
        ({"allOf": [{"oneOf": TITLED}]}, {"type": "string", "oneOf": TITLED}),
        (WHOLE | {"exclusiveMinimum": 0}, WHOLE | {"minimum": 1}),
        (WHOLE | {"exclusiveMaximum": 2.5, "maximum": 7}, WHOLE | {"maximum": 2}),
        ({"type": "number", "multipleOf": 1}, WHOLE),
        (WHOLE | {"gt": 0, "le": 4}, WHOLE | {"minimum": 1, "maximum": 4}),
        ({"enum": [2, 1, 3]}, WHOLE | {"minimum": 1, "maximum": 3}),
        ({"enum": [True, False]}, {"type": "boolean"}),
        ({"anyOf": [WHOLE, {"type": "number"}, NULL]}, {"type": "number"}),
        (
            {"anyOf": [TEXT | {"pattern": r"^\d+$"}, NULL], "description": "Zip."},
            TEXT | {"description": r"Zip. Should match the pattern ^\d+$ (not checked)."},
        ),
        (
            TEXT | {"format": "uuid"},
            TEXT | {"description": "Should have the format uuid (not checked)."},
        ),
    ],
)
def test_what_can_be_said_flat_travels_flat(field, flat):
    form = parse_form(form_of(field, **{"$defs": {"Day": {"enum": ["a"]}}}))
    assert (form.flat, form.schema) == (True, form_of(flat))


def test_a_problem_is_named_by_its_path():
    good = {"sku": "a", "price": 1}
    content = {
        "lines": [good, {"price": 2}, good | {"price": 0}],
        "pet": {"kind": "cat", "lives": "many"},
        "stock": {"a": True, "b\nc": 1},
        "pair": [2, "a", 3],
        "price": [],
        "other": 1,
    }
    assert ORDER.problems(content) == [
        FieldProblem("lines[1].sku", "missing"),
        FieldProblem("lines[2].price", "invalid", "must be more than 0"),
        FieldProblem("pet.lives", "invalid", "must be an integer"),
        FieldProblem(r'stock["b\nc"]', "invalid", "must be true or false"),
        FieldProblem("pair[0]", "invalid", "must be one of 1, 5"),
        FieldProblem("pair[2]", "unexpected"),
        FieldProblem("price", "invalid", "must be a number or a string"),
        FieldProblem("other", "unexpected"),
    ]
    (problem,) = ORDER.problems({"pet": {"kind": "fish"}})
    assert problem.field == "pet" and "cat" in problem.detail and "dog" in problem.detail
    assert len(ORDER.problems({"lines": [{}] * 5000})) == 100


def test_coercion_reaches_every_depth_and_text_stays_text():
    given = {
        "lines": [{"sku": "7", "price": "2.5", "n": None}],
        "pet": {"kind": "cat", "lives": "9"},
        "stock": {"a": "true"},
        "pair": ["5", "5"],
        "price": "1.10",
    }
    assert ORDER.coerce(given) == {
        "lines": [{"sku": "7", "price": 2.5}],
        "pet": {"kind": "cat", "lives": 9},
        "stock": {"a": True},
        "pair": [5, "5"],
        "price": "1.10",
    }
    assert ORDER.coerce({"lines": None, "pet": None}) == {"lines": None}
    assert pickle.loads(pickle.dumps(ORDER)) == ORDER


def test_a_hint_travels_and_is_never_run():
    slow = TEXT | {"pattern": "^(a+)+$"}
    names = {"type": "object", "patternProperties": {"^a": WHOLE}}
    either = {"oneOf": [TEXT | {"pattern": "^a"}, TEXT | {"format": "uuid"}]}
    form = parse_form(record(codes=list_of(slow), names=names, either=either, plain=TEXT))
    assert form.hints == parse_form(form.schema).hints == ["codes", "names", "either"]
    assert "^(a+)+$" in form.schema["properties"]["codes"]["items"]["description"]
    assert '"pattern"' not in json.dumps(form.schema)
    assert form.fits({"codes": ["a" * 99 + "!"], "names": {"z": 1}, "either": "z"})
    assert paths(form, {"names": {"a": "one"}}) == ["names.a"]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("#", "is recursive"),
        ("#/$defs/loop", "is recursive"),
        ("#/$defs/absent", "points to nothing"),
        ("#/required/9", "points to nothing"),
        ("#anchor", "must point into this form"),
        ("https://example.com/a.json#/$defs/d0", "must point into this form"),
        ("#/$defs/based", "inner $id"),
        ("#/$defs/d20", "expands past the limit of 32 KiB"),
        ("#/$defs/c999", "nested more than"),
    ],
)
def test_a_reference_that_cannot_be_expanded_is_refused(reference, cause):
    def ref(name):
        return {"$ref": f"#/$defs/{name}"}

    defs = {"loop": list_of(ref("loop")), "based": {"$id": "b", **ref("d0")}, "d0": {}, "c0": {}}
    defs |= {f"d{n + 1}": {"prefixItems": [ref(f"d{n}")] * 9} for n in range(20)}
    defs |= {f"c{n + 1}": ref(f"c{n}") for n in range(999)}
    assert cause in refusal(form_of({"$ref": reference}, required=["x"], **{"$defs": defs}))


def test_the_limits_of_depth_and_of_checks():
    field = TEXT
    for _ in range(MAX_VALUE_DEPTH - 3):
        field = list_of(field)
    assert not parse_form(form_of(field)).flat
    assert f"more than {MAX_VALUE_DEPTH} deep" in refusal(form_of(list_of(field)))

    ranges = [WHOLE | {"minimum": n} for n in range(MAX_CHECKS)]
    assert fits(list_of({"anyOf": ranges[1:]}), [1, 500])
    assert f"the limit is {MAX_CHECKS}" in refusal(form_of(list_of({"anyOf": ranges})))
    options = [{"const": n, "title": "T"} for n in range(0, 2000, 2)]  # these are one look-up
    assert fits(list_of({"oneOf": options}), [1998])


def test_merging_is_charged_to_the_same_limit_as_expanding():
    field = {"required": [str(n) for n in range(2000)], "allOf": [{"required": ["0"]}] * 500}
    assert "expands past the limit" in refusal(form_of(field))


def test_a_form_may_be_a_map():
    form = parse_form({"type": "object", "additionalProperties": WHOLE})
    assert paths(form, form.coerce({"a": "1", "b": "x"})) == ["b"]


@pytest.mark.parametrize(
    ("step", "number", "valid"),
    [(0.01, 0.07, True), (0.01, 19.99, True), (0.01, 0.005, False), (3, 10**30 + 2, True)],
)
def test_multiples_are_reckoned_in_decimal(step, number, valid):
    assert fits({"type": "number", "multipleOf": step}, number) == valid


SCALARS = [None, True, False, 0, 1, 1.0, 2, -1, 0.5, 1.5, 3, "", "a", "b", "ab", "1", "true", "💩"]
TYPES = ["string", "number", "integer", "boolean", "null", "array", "object"]


def some_value(rng, depth=2):
    match rng.randrange(4) if depth else 0:
        case 2:
            return [some_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case 3:
            return {
                name: some_value(rng, depth - 1) for name in rng.sample("abc", rng.randrange(4))
            }
    return rng.choice(SCALARS)


def some_schema(rng, defs, depth=3):
    """Any mixture of the keywords that a form takes, sensible or not."""
    if rng.random() < 0.08:
        return rng.random() < 0.7

    def inner():
        return some_schema(rng, defs, depth - 1) if depth else {"type": rng.choice(TYPES)}

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def define():
        schema = inner()
        defs[name := str(len(defs))] = schema
        return f"#/$defs/{name}"

    def count():
        return rng.randrange(3)

    def bound():
        return rng.choice([-1, 0, 0.5, 1, 2])

    bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    number = dict.fromkeys(bounds, bound) | {"multipleOf": lambda: rng.choice([0.5, 1, 2])}
    by_type = {
        "string": {"minLength": count, "maxLength": count},
        "number": number,
        "integer": number,
        "array": {"items": inner, "prefixItems": several, "minItems": count, "maxItems": count}
        | {"uniqueItems": lambda: rng.random() < 0.8},
        "object": {
            "properties": lambda: {name: inner() for name in rng.sample("abc", count())},
            "required": lambda: rng.sample("abc", count()),
            "additionalProperties": inner,
            "propertyNames": lambda: {"enum": rng.sample("abc", 2)},
            "minProperties": count,
            "maxProperties": count,
        },
    }
    anywhere = dict.fromkeys(["anyOf", "oneOf", "allOf"], several) | {
        "$ref": define,
        "const": lambda: some_value(rng, 1),
        "enum": lambda: [some_value(rng, count() // 2) for _ in range(rng.randint(1, 4))],
    }
    kinds = rng.sample(TYPES, rng.randint(1, 2))
    schema = {"type": kinds if kinds[1:] else kinds[0]} if rng.random() < 0.6 else {}
    schema |= {k: make() for k, make in by_type.get(kinds[0], {}).items() if rng.random() < 0.35}
    return schema | {k: make() for k, make in anywhere.items() if rng.random() < 0.12}


def compare_with_jsonschema_rs(seed):
    """The verdicts on one generated form, which are none if it is refused."""
    rng, defs = random.Random(seed), {}
    field = some_schema(rng, defs)
    schema = form_of(field, required=["x"], additionalProperties=False, **{"$defs": defs})
    try:
        form = parse_form(schema)
    except CollectiveError:
        assert "applies only to" in (detail := refusal(schema)) or "checks" in detail
        return []
    assert parse_form(form.schema) == form, "members would read another form"
    oracle, verdicts = jsonschema_rs.Draft202012Validator(schema), []
    for _ in range(25):
        content = {"x": some_value(rng)}
        valid = oracle.is_valid(content)
        assert form.fits(content) == (not form.problems(content)) == valid, (seed, field, content)
        assert not valid or form.coerce(content) == content
        verdicts.append(valid)
    return verdicts


def test_verdicts_match_jsonschema_rs_on_generated_forms():
    verdicts = [verdict for seed in range(800) for verdict in compare_with_jsonschema_rs(seed)]
    assert min(verdicts.count(True), verdicts.count(False)) > 3000


def test_a_peer_cannot_choose_numbers_whose_hashes_collide():
    numbers = [sys.hash_info.modulus * n for n in range(100)]
    assert len({hash(identity(number)) for number in numbers}) == len(numbers)
    assert identity([1, 2.0**70, -0.0]) == identity([1.0, 2**70, 0])
