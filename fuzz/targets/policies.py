"""The firewall's inputs. The first byte picks a JSON or TOML policy, or a provider's reply."""

import json
from contextlib import suppress

import moltzap_proto as proto

_RULES = [proto.TextRule("home", "safety", "Give no address.")]
_TOML = b"""format = "moltzap.message-policy/v1"
mode = "guidance"
incoming = [{ use = "allowed-senders", agents = ["bob"] }, { use = "acknowledgements" }]
[[outgoing]]
use = "reply-budget"
maxMessages = 3
perSeconds = 6e1
"""
_JSON = {
    "format": "moltzap.message-policy/v1",
    "outgoing": [{"use": "plain-language", "toolNames": ["send"]}, {"use": "credentials"}],
    "text": {
        "provider": {"baseUrl": "http://[::1]:80/v1", "model": "m", "apiKeyEnv": "KEY"},
        "minimumProbability": 0.5,
        "rules": [{"id": "a", "kind": "norm", "text": "t", "direction": "incoming"}],
    },
}


def run(data: bytes) -> None:
    stage, text = data[0] % 3 if data else 0, data[1:].decode(errors="replace")
    if stage == 2:
        with suppress(ValueError):
            assert 0 <= proto.read_judgments(text, _RULES)["home"].probability <= 1
        return
    try:
        policy = proto.parse_policy(text, "toml" if stage else "json")
    except proto.ServiceConfigError as error:
        assert len(str(error).encode().decode().splitlines()) == 1
        return
    parties = "agent:alice", "agent:bob", "agent:bob", ["agent:alice", "agent:bob"]
    for direction in ("incoming", "outgoing"):
        for rule in policy.code_rules(direction):
            found = rule(proto.Candidate(direction, "message", *parties, text, 0))
            assert found is None or isinstance(found, proto.Finding)


def samples() -> list[bytes]:
    reply = b'<think>x</think>```json\n{"home": {"choice": "violates", "probability": 0.9}}```'
    return [b"\0" + json.dumps(_JSON).encode(), b"\1" + _TOML, b"\2" + reply]
