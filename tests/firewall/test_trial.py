"""`moltzap firewall test` on a transcript, a ledger and an agent's own history."""

import asyncio
import json

import pytest

from moltzap_sim import Simulator, handler_runtime
from tests.firewall.labelled import fill

TEXTS = ["The report is done.", *["Thanks, you are a star"] * 5, "Page 3 is missing."]
FATES = [False] * 4 + [True, True, False]


@pytest.fixture
def policy(moltzap, tmp_path):
    moltzap("firewall", "init", tmp_path / "starter.toml")
    return tmp_path / "starter.toml"


def transcript(path, texts):
    names = ["ann", "agent:Bo"]
    lines = [
        {"sender": names[n % 2], "recipient": [names[1 - n % 2]], "text": text, "label": text[:4]}
        for n, text in enumerate(texts)
    ]
    path.write_bytes("".join(json.dumps(line) + "\r\n\r\n" for line in lines).encode("utf-8-sig"))
    return path


def test_a_transcript_is_shown_message_by_message_and_in_total(moltzap, policy, tmp_path):
    key = fill("«ghp_|b36»")
    file = transcript(tmp_path / "talk.jsonl", [*TEXTS, f"Use {key}"])
    *results, last = moltzap("firewall", "test", policy, file, "--json").values
    assert [result["refused"] for result in results] == [*FATES, True]
    assert last["total"]["byRule"] == {"no-progress": 2, "credentials": 1}
    assert last["total"]["byLabel"]["Than"] == {"messages": 5, "stopped": 2}
    out = moltzap("firewall", "test", policy, file).out
    assert "8 messages: 3 refused, 0 withheld." in out and key not in out + repr(results)


def test_the_policy_can_be_given_to_one_agent(moltzap, tmp_path):
    policy, file = tmp_path / "policy.toml", transcript(tmp_path / "talk.jsonl", ["a", "b", "c"])
    rule = 'incoming = [{ use = "allowed-senders", agents = ["carol"] }]'
    policy.write_text(f'format = "moltzap.message-policy/v1"\n{rule}')
    *results, _ = moltzap("firewall", "test", policy, file, "--agent", "bo", "--json").values
    assert [result["withheldFrom"] for result in results] == [["agent:bo"], [], ["agent:bo"]]
    assert (
        "no message from or to" in moltzap("firewall", "test", policy, file, "--agent", "x").error
    )


def test_a_line_that_is_no_message_is_named(moltzap, policy, tmp_path):
    file = transcript(tmp_path / "talk.jsonl", ["a"])
    file.write_bytes(file.read_bytes() + b'{"sender": "ann", "text": "b"}')
    assert "line 3: Object missing required field `recipient`" in (
        moltzap("firewall", "test", policy, file).error
    )


def test_a_ledger_is_a_transcript(moltzap, policy, tmp_path):
    async def program(run):
        ann = await run.network.endpoint("ann")
        for text in TEXTS:
            await ann.multicast("agent:bob", text)
            await asyncio.sleep(1)

    society = Simulator.define("tests.trial/v1")
    agents = society.agents(bob=handler_runtime(lambda message: None))
    society.run(agents, program, ledger_directory=tmp_path / "ledgers")
    (folder,) = (tmp_path / "ledgers").iterdir()
    *results, _ = moltzap("firewall", "test", policy, folder, "--json").values
    assert [result["refused"] for result in results] == FATES


def test_an_agents_own_history_is_a_transcript(router, moltzap, policy):
    with router.open("alice") as alice, router.open("bob") as bob:
        for n, text in enumerate(TEXTS):
            (alice, bob)[n % 2].multicast(("agent:bob", "agent:alice")[n % 2], text)
    *results, _ = moltzap("firewall", "test", policy, "--profile", "bob", "--json").values
    assert [result["line"] for result in results if result["refused"]] == [6]  # only bob's own
