"""Random values at the edges of the rules: `python -m fuzz values`.

The invariants trust the core's parsers, because they use them too. Here forms, formats, JSON,
message text and quoting are held against other implementations, or against how a value was made.
"""

import json
import unicodedata
from contextlib import suppress
from datetime import date
from random import Random

import jsonschema_rs

import moltzap_proto as proto
from moltzap_proto import codec
from moltzap_sim import InvariantError

_SCALARS = [None, True, False, -1, 0, 1, 2, 3, 1.0, 1.5, 2.5, "", "a", "ab", "é😀", "abc", "1"]
_FORMATS = {  # what fits each format, and what nearly does
    "email": (
        ["a@b.c", '"a b"@[1.2.3.4]', "a" * 64 + "@b"],
        ["a", "a..b@c", "a@-b", "a@b\n", "a" * 65 + "@b"],
    ),
    "uri": (["a:", "http://u@[::1]:80/a%20?b#c"], ["//a", "1a:b", "a:b c", "a:%2", "a:b\n", "a:é"]),
    "date-time": (
        ["1998-12-31T23:59:60Z", "1998-12-31t15:59:60.1-08:00", "2024-02-29T00:00:00+23:59"],
        [
            "2024-01-01T00:00:00",
            "2024-01-01T24:00:00Z",
            "1998-12-31T22:59:60Z",
            "2023-02-29T00:00:00Z",
        ],
    ),
}
_NOT_JSON = ['{"a":1,"a":2}', "NaN", "[-Infinity]", "1e999", '"\\ud800"', '{"\\udc00":1}', "[1,]"]
_SNEAKY = ["\n", "\r", "\u2028", "\x85", "\x1b[2J", "\u202e", "\U000e0041", '"', "\\", "\x7f"]


def _expect(what, found, due):
    if found != due:
        raise InvariantError("true-values", f"{what!r:.600} gave {found!r:.200}, not {due!r:.200}")


def _some(random, **options):
    return {
        name: random.choice(values) for name, values in options.items() if random.random() < 0.5
    }


def _field(random, depth):
    low, high = [0, 1, 2], [2, 3]
    flat = [
        {"type": "string", **_some(random, minLength=low, maxLength=high)},
        {"type": random.choice(["integer", "number"]), **_some(random, minimum=low, maximum=high)},
        {"type": "boolean"},
        {"type": "string", "enum": ["a", "ab"]},
        {"type": "string", "oneOf": [{"const": "a", "title": "ab"}]},
        {
            "type": "array",
            "items": {"type": "string", "enum": ["a", "ab", "abc"]},
            **_some(random, minItems=low, maxItems=high),
        },
    ]
    if not depth or random.random() < 0.4:
        return random.choice(flat)
    one, other = _field(random, depth - 1), _field(random, depth - 1)
    bounds = _some(random, exclusiveMinimum=[0, 1], exclusiveMaximum=[3], multipleOf=[0.5, 2])
    lists = _some(random, prefixItems=[[other]], uniqueItems=[True], minItems=low, maxItems=high)
    objects = _some(
        random, required=[["a"]], additionalProperties=[False, other], maxProperties=[1]
    )
    return random.choice(
        [
            {"type": "number", **bounds},
            {"enum": [1, "a", None, [True]]},
            {"type": "array", "items": one, **lists},
            {"type": "object", "properties": {"a": one}, **objects},
            {"type": "object", "propertyNames": {"maxLength": 1}, "minProperties": 1},
            {random.choice(["anyOf", "oneOf", "allOf"]): [one, other]},
        ]
    )


def _value(random, field):
    """Mostly of the right type, so that the finer rules are reached."""
    kind = field.get("type") if random.random() < 0.85 else random.choice([None, "array", "object"])
    if kind == "array":
        return [_value(random, field.get("items", {})) for _ in range(random.randrange(5))]
    if kind == "object":
        names = random.sample(["a", "b", "cc"], random.randrange(3))
        return {name: _value(random, field.get("properties", {}).get(name, {})) for name in names}
    types = {"string": str, "integer": int | float, "number": int | float}.get(kind, object)
    return random.choice([each for each in _SCALARS if isinstance(each, types)])


def check_form(random):
    depth = random.choice([0, 2])
    fields = {name: _field(random, depth) for name in random.sample("ab", random.randint(1, 2))}
    required = [name for name in fields if random.random() < 0.5]
    schema = {"type": "object", "properties": fields, "required": required}
    given = schema
    if random.random() < 0.3:  # as classes export theirs
        references = {name: {"$ref": f"#/$defs/{name}"} for name in fields}
        given = schema | {"properties": references, "$defs": fields}
    form = proto.parse_form(given)
    _expect(given, proto.parse_form(json.dumps(form.schema)).schema, form.schema)
    oracle = jsonschema_rs.Draft202012Validator(schema | {"additionalProperties": False})
    for _ in range(12):
        content = {name: _value(random, field) for name, field in fields.items()}
        content = content if random.random() < 0.8 else _value(random, schema | {"type": "object"})
        if not isinstance(content, dict):
            continue
        if oracle.is_valid(content):
            _expect((schema, content), form.problems(form.coerce(content)), [])
        if None not in content.values():  # a flat form sends a null as absent
            _expect((schema, content), form.fits(content), oracle.is_valid(content))
            _expect(
                (schema, content), form.coerce(content) == content or not form.fits(content), True
            )


def check_format(random):
    format = random.choice([*_FORMATS, "date"])
    if format == "date":
        year, month = (
            random.choice([1900, 2000, 2023, 2024]),
            random.choice([0, 1, 2, 2, 4, 12, 13]),
        )
        text, fits = f"{year}-{month:02}-{random.choice([0, 1, 28, 29, 30, 31, 32]):02}", True
        try:
            date.fromisoformat(text)
        except ValueError:
            fits = False
    else:
        fits = random.random() < 0.4
        text = random.choice(_FORMATS[format][not fits])
    field = {"type": "string", "format": format}
    form = proto.parse_form({"type": "object", "properties": {"a": field}})
    _expect((format, text), form.fits({"a": text}), fits)


def _decodes(text, limit):
    try:
        return codec.decode(text.encode(), limit) == json.loads(text)
    except codec.CodecError:
        return False


def check_json(random):
    depth, core = (
        random.choice([1, 31, 32, 33]),
        random.choice(["1", '"]\\"[["', '"\\\\"', *_NOT_JSON]),
    )
    text, spare = "[" * depth + core + "]" * depth, random.choice([0, 0, -1])
    _expect(
        text, _decodes(text, len(text) + spare), depth <= 32 and not spare and core not in _NOT_JSON
    )


def check_message_text(random):
    form, seconds = (
        {"type": "object", "properties": {"a": {"type": "boolean"}}},
        random.randint(1, 99),
    )
    op, to = random.choice(["gather", "all_gather"]), "group:bob,carol"
    stated, due = random.choice(
        [
            (
                {op: "Why?", "deadline": seconds, "requestedSchema": form},
                proto.SendInput(to, "Why?", proto.Collective(op, seconds, form)),
            ),
            (
                {"action": "accept", "content": {"a": True}, "id": "col_1"},
                proto.SendInput(
                    to, None, None, proto.CollectiveResponse("accept", {"a": True}, "col_1")
                ),
            ),
            (
                {"action": "decline"},
                proto.SendInput(to, None, None, proto.CollectiveResponse("decline")),
            ),
        ]
    )
    text = random.choice(["%s", " %s\n", "```json\n%s\n```", "```\n%s\n```"]) % json.dumps(stated)
    _expect(text, proto.parse_message_text(to, text), due)
    chat = random.choice(["Hello {there}", '{"weather": "fine"}', "[1]", " padded "])
    _expect(chat, proto.parse_message_text(to, chat), proto.SendInput(to, chat))
    whole = json.dumps(stated)
    botched = [whole[:-1], whole.replace('"', "'"), f"```json\n{whole}", f"{whole} Thanks!"]
    slips = [{"unknown": 1}, {"action": "maybe"}, {"id": 1}]
    slips += [{op: " "}, {"deadline": 0}, {"enough": 0}] if op in stated else [{"content": 1}]
    for text in botched + [json.dumps(stated | slip) for slip in slips]:
        with suppress(proto.MessageTextError):  # as chat, it could show a group an answer
            _expect(text, proto.parse_message_text(to, text), "a refusal")


def check_quoting(random):
    """Whatever a peer writes is rendered on as many lines as plain text, and hides nothing."""

    def rendered(text):
        form = {"type": "object", "properties": {text: {"type": "string", "description": text}}}
        message = proto.Message(
            "direct", "pst_1", "agent:bob", "agent:bob", [proto.TextPart(text)], 0
        )
        answer = proto.MemberOutcome("agent:bob", proto.Answered({text: text}))
        items = [
            proto.Multicast(message),
            proto.CollectiveRequest(
                "col_1", "gather", "pst_1", "agent:bob", "agent:bob", text, form, 0
            ),
            proto.CollectiveResult("col_1", "gather", "agent:bob", text, [answer], 0, "settled"),
        ]
        return "\n".join(proto.render_item(item, "Answer.") for item in items)

    text = "a" + "".join(random.choices(_SNEAKY, k=3)) + "b"
    _expect(text, len(rendered(text).splitlines()), len(rendered("plain").splitlines()))
    hidden = [each for each in rendered(text) if unicodedata.category(each) in ("Cc", "Cf")]
    _expect(text, set(hidden) - {"\n"}, set())
    _expect(text, json.loads(codec.quote(text)), text)


def run_seed(seed):
    random = Random(seed)
    for check in (check_form, check_format, check_json, check_message_text, check_quoting) * 5:
        check(random)
