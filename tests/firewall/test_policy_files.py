import json
from pathlib import Path

import pytest

from moltzap_drivers.profiles.policies import load_policy
from moltzap_proto import (
    Acknowledgements,
    AllowedSenders,
    ChatProvider,
    Credentials,
    Policy,
    ReplyBudget,
    ServiceConfigError,
    TextRule,
    parse_policy,
)
from tests.firewall.labelled import fill

FORMAT = {"format": "moltzap.message-policy/v1"}
PROVIDER = {"baseUrl": "http://127.0.0.1:8080/v1", "model": "small", "apiKeyEnv": "MODEL_KEY"}
NORM = {"id": "weekdays", "kind": "norm", "text": "Meet on weekdays.", "guidance": "Café at 9."}
BUDGET = {"use": "reply-budget", "maxMessages": 30, "perSeconds": 300}
MAPPING = FORMAT | {
    "mode": "guidance",
    "incoming": [{"use": "allowed-senders", "agents": ["bob"]}, {"use": "acknowledgements"}],
    "outgoing": [{"use": "credentials"}, BUDGET],
    "text": {"provider": PROVIDER, "rules": [NORM], "minimumProbability": 0.75},
}
TEXTS = {
    "json": json.dumps(MAPPING, indent=2, ensure_ascii=False),
    "toml": """\
format = "moltzap.message-policy/v1"
mode = "guidance"
incoming = [{use = "allowed-senders", agents = ["bob"]}, {use = "acknowledgements"}]

[[outgoing]]
use = "credentials"

[[outgoing]]
use = "reply-budget"
maxMessages = 30
perSeconds = 300

[text]
provider = {baseUrl = "http://127.0.0.1:8080/v1", model = "small", apiKeyEnv = "MODEL_KEY"}
minimumProbability = 0.75

[[text.rules]]
id = "weekdays"
kind = "norm"
text = "Meet on weekdays."
guidance = "Café at 9."
""",
}
POLICY = Policy(
    "guidance",
    (AllowedSenders(("bob",)), Acknowledgements()),
    (Credentials(), ReplyBudget(30, 300)),
    (TextRule("weekdays", "norm", "Meet on weekdays.", "Café at 9."),),
    ChatProvider("http://127.0.0.1:8080/v1", "small", "MODEL_KEY"),
    0.75,
)


def text(**fields):
    return {"text": {"provider": PROVIDER, **fields}}


def provider(**fields):
    return text(provider=PROVIDER | fields)


def test_a_mapping_and_both_formats_give_one_policy():
    assert parse_policy(MAPPING) == parse_policy(TEXTS["json"]) == POLICY
    assert parse_policy(TEXTS["toml"], "toml") == POLICY
    assert parse_policy(FORMAT) == Policy()


@pytest.mark.parametrize("format", TEXTS)
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, format):
    path = tmp_path / f"Policy.{format.upper()}"
    saved = TEXTS[format].replace("  ", "\t").replace("\n", " \r\n")
    path.write_bytes(saved.encode("utf-8-sig"))
    assert load_policy(str(path)) == POLICY


def test_the_starter_policy_needs_no_model():
    policy = load_policy(Path(__file__).parents[2] / "docs/examples/policy.toml")
    assert policy.provider is None
    assert {Credentials(), Acknowledgements(), ReplyBudget(30, 300)} <= set(policy.outgoing)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "v2"}, 'format: "v2" is not allowed here; allowed: "moltzap.message-policy'),
        ({"mode": "on"}, 'mode: "on" is not allowed here; allowed: "enforcement", "guidance"'),
        ({"mode": ["guidance"]}, "mode: a list is not allowed here"),
        ({"inbound": []}, 'unknown key "inbound"; allowed: "format", "mode", "incoming", '),
        ({"\x1b[2J": 1}, 'unknown key "\\u001b[2J"'),
        ({"incoming": {"use": "x"}}, "incoming: expected a list, not an object"),
        ({"outgoing": ["credentials"]}, 'outgoing[0]: expected an object with a "use", not text'),
        ({"incoming": [{}]}, 'incoming[0].use: missing; allowed: "allowed-senders", "ack'),
        (
            {"incoming": [{"use": "credentials"}]},
            'incoming[0].use: "credentials" is not allowed here;'
            ' allowed: "allowed-senders", "acknowledgements"',
        ),
        (
            {"outgoing": [BUDGET, BUDGET | {"max_messages": 1}]},
            'outgoing[1]: unknown key "max_messages"; allowed: "use", "maxMessages", "perSeconds"',
        ),
        (
            {"outgoing": [{"use": "reply-budget"}]},
            "outgoing[0].maxMessages: missing; expected a whole number",
        ),
        (
            {"outgoing": [BUDGET | {"maxMessages": True}]},
            "outgoing[0].maxMessages: expected a whole number, not true",
        ),
        ({"outgoing": [BUDGET | {"perSeconds": 0}]}, "outgoing[0]: perSeconds must be 1 or more"),
        (
            {"incoming": [{"use": "allowed-senders", "agents": ["bob, carol"]}]},
            'incoming[0]: agents has "bob, carol", but a name is 3 to 32',
        ),
        (
            {"outgoing": [{"use": "plain-language", "toolNames": [" "]}]},
            "outgoing[0].toolNames[0]: must not be empty",
        ),
        ({"text": {}}, 'text.provider: missing; expected an object with "baseUrl", "model"'),
        (text(minimumProbability=50), "text.minimumProbability: must be from 0 to 1"),
        (text(rules=[NORM, NORM]), 'text.rules[1].id: "weekdays" is taken'),
        (text(rules=[NORM | {"id": "no-posing"}]), 'text.rules[0].id: "no-posing" is taken'),
        (
            text(rules=[NORM | {"direction": "in"}]),
            'text.rules[0].direction: "in" is not allowed here; allowed: "incoming", "outgoing"',
        ),
        (provider(baseUrl="localhost:8080"), "text.provider: baseUrl must be an http or https"),
        (provider(baseUrl="http://127.0.0.1:x"), "text.provider: baseUrl must be an http or https"),
    ],
)
def test_a_mistake_names_the_file_the_path_and_what_is_allowed(tmp_path, change, message):
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(FORMAT | change))
    with pytest.raises(ServiceConfigError) as caught:
        load_policy(path)
    assert str(caught.value).startswith(f"{path}: {message}")


@pytest.mark.parametrize("key", ["apiKey", "apiKeyEnv", "baseUrl"])
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(key):
    secret = fill("«gsk_|b40»")
    value = f"http://me:{secret}@127.0.0.1/v1" if key == "baseUrl" else secret
    with pytest.raises(ServiceConfigError, match="apiKeyEnv") as caught:
        parse_policy(FORMAT | provider(**{key: value}))
    assert secret not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.toml", b"", 'format: missing; expected "moltzap.message-policy/v1"'),
        ("p.toml", b"mode = guidance", "not TOML: .*line 1"),
        ("p.toml", b"format = 2026-01-01", "format: a date or time is not allowed"),
        ("p.toml", b"a = " + b"[" * 5000, "nested too deep"),
        ("p.toml", TEXTS["toml"].replace("0.75", "nan").encode(), "must be from 0 to 1"),
        ("p.toml", b"#" * (2**20 + 9), "limit is 1 MiB"),
        ("p.json", b'{"mode": 1,\n}', "not JSON: .*line"),
        ("p.json", b'{"outgoing": [], "outgoing": []}', '"outgoing" is repeated'),
        ("p.json", b"[]", "expected an object, not a list"),
        ("p.json", "{}".encode("utf-16"), "save it as UTF-8"),
        ("p.yaml", b"", "must end in .toml or .json"),
        ("p.json", None, "cannot read"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_file_that_is_no_policy(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(ServiceConfigError, match=message) as caught:
        load_policy(tmp_path / name)
    assert name in str(caught.value)
