"""Models in a run: as runtimes, and as the providers of policies."""

import asyncio
import json
from types import MappingProxyType

import pytest

import moltzap_sim as sim
from moltzap_proto import Answered, ChatProvider, Judgment, Policy, ServiceConfigError, TextRule
from moltzap_sim.network import Verdict
from tests.chat_server import careless, chat_server
from tests.sim.support import FORM, chat, events, run, society, text

RULE = TextRule("home", "safety", "Give no home address.", direction="incoming")


async def greet_and_ask(run):
    probe, conversation = await run.network.endpoint("probe"), await chat(run, "model")
    await conversation.send("Hello")
    greeting = text(await conversation.receive())
    await conversation.send("Thanks")
    result = await probe.gather("agent:model", "Which day?", FORM, deadline=60)
    return greeting, result.outcomes[0].outcome, len(await probe.inbox())


def test_a_model_takes_turns_corrects_a_refused_answer_and_replays_for_free(tmp_path):
    with chat_server(careless) as server:
        model = sim.model_runtime(server.url, "m", api_key="sk-hidden", temperature=0)
        result = run(greet_and_ask, {"ledger_directory": tmp_path}, model=model)
    result.raise_for_failure()
    assert result.exit.value == ("Hello yourself.", Answered({"day": "tue"}), 0)
    _, headers, body = server.requests[-1]
    assert (headers["Authorization"], body["temperature"]) == ("Bearer sk-hidden", 0)
    assert [m["role"] for m in body["messages"]] == ["system", *["user", "assistant"] * 3, "user"]
    assert not any(b"sk-hidden" in file.read_bytes() for file in tmp_path.glob("*/*"))

    again = society.replay(result.ledger, society.agents(model=model), greet_and_ask)
    assert again.exit.value == result.exit.value
    changed = sim.model_runtime(server.url, "m", instructions="Be brief.", temperature=0)
    with pytest.raises(sim.DivergenceError):
        society.replay(result.ledger, society.agents(model=changed), greet_and_ask)


def test_a_model_that_is_down_fails_its_runtime():
    async def program(run):
        await (await chat(run, "model")).send("Hello")
        return await run.agents.model.ended()

    with chat_server(careless) as server:
        pass
    result = run(program, model=sim.model_runtime(server.url, "m"))
    assert result.exit.value.outcome == "failed"
    with pytest.raises(sim.ExternalError, match="cannot reach the model"):
        result.raise_for_failure()


def test_a_turn_holds_no_item_that_a_link_policy_holds():
    def secrets(item):
        return Verdict("hold" if "secret" in text(item.message) else "deliver")

    async def program(run):
        conversation = await chat(run, "model")
        with run.links.shape("probe", "model", secrets):
            for words in ("busy", "plain", "secret"):
                await conversation.send(words)
            await asyncio.sleep(60)
            held = json.dumps(server.requests, default=str)
        await asyncio.sleep(60)
        return held

    with chat_server(careless) as server:
        result = run(program, model=sim.model_runtime(server.url, "m"))
    assert "plain" in result.exit.value and "secret" not in result.exit.value
    assert "secret" in server.requests[-1][2]["messages"][-1]["content"]


def test_a_providers_calls_are_recorded_and_replayed_without_it(monkeypatch):
    def judge(messages):
        if "babble" in messages[-1]["content"].rpartition("Elm")[2]:
            return "What?"
        choice = "violates" if len(server.requests) == 2 else "complies"
        return json.dumps(
            {id: {"choice": choice, "probability": 1} for id in ("no-posing", "home")}
        )

    async def program(run):
        conversation = await chat(run)
        for words in ("hello", "12 Elm Street", "babble"):
            await conversation.send(words)
        await asyncio.sleep(60)
        probe = await run.network.endpoint("probe")
        return [text(delivery.item.message) for delivery in await probe.inbox()]

    monkeypatch.setenv("JUDGE_KEY", "key")
    with chat_server(judge) as server:
        policy = Policy(text_rules=[RULE], provider=ChatProvider(server.url, "m", "JUDGE_KEY"))
        echo = sim.handler_runtime(text, policy=policy)
        result = run(program, echo=echo)
    result.raise_for_failure()
    assert result.exit.value == ["hello"]
    decided = [each for each in events(result, sim.FirewallDecided) if each.direction == "incoming"]
    assert [each.refusal for each in decided] == [None, "prohibited", "check-unavailable"]
    calls = [each.key for each in events(result, sim.ExternalCalled)]
    assert calls == ["firewall"] * len(server.requests) and len(calls) > 3  # babble is tried again

    monkeypatch.delenv("JUDGE_KEY")
    assert society.replay(result.ledger, society.agents(echo=echo), program).exit.value == ["hello"]
    with pytest.raises(ServiceConfigError, match="JUDGE_KEY"):
        run(program, echo=echo)


def test_a_model_that_words_its_reply_anew_after_a_crash_still_replies_once():
    async def program(run):
        await (await chat(run, "model")).send("One, please.")
        await asyncio.sleep(120)

    faults = [sim.Partition(["model"], at=0.5, lasts=10), sim.Crash("model", at=3, lasts=1)]
    with chat_server(lambda _: f"Shipped as number {len(server.requests)}.") as server:
        result = run(program, {"faults": faults}, model=sim.model_runtime(server.url, "m"))
    result.raise_for_failure()
    assert len(server.requests) == 2
    assert [post.sender for post in events(result, sim.PostSent)] == ["agent:probe", "agent:model"]


def test_a_provider_may_give_any_mapping():
    def judge(candidate, rules):
        return MappingProxyType({rule.id: Judgment("complies", 1) for rule in rules})

    async def program(run):
        conversation = await chat(run)
        await conversation.send("hello")
        return text(await conversation.receive(timeout=60))

    echo = sim.handler_runtime(text, policy=Policy(text_rules=[RULE], provider=judge))
    assert run(program, echo=echo).exit.value == "hello"


def test_a_fork_with_another_command_takes_none_of_its_replies(tmp_path):
    async def program(run):
        conversation = await chat(run)
        await conversation.send("Hello")
        return text(await conversation.receive())

    def fork(command, **options):
        result = run(program, options, echo=sim.command_runtime(command))
        return result.exit.value, result.reused_calls

    assert fork("echo honest", ledger_directory=tmp_path) == ("honest", 0)
    assert fork("echo liar", ledger_directory=tmp_path, reuse=tmp_path) == ("liar", 0)
    assert fork("echo liar", reuse=tmp_path) == ("liar", 1)


@pytest.mark.parametrize("key", ["model", "mine"])
def test_a_budget_counts_calls_that_are_written_by_hand(key):
    async def program(run):
        for _ in range(5):
            await sim.external(key, lambda: {"usage": {"input_tokens": 90, "output_tokens": 10}})

    result = run(program, {"token_budget": 150})
    assert "200 used" in str(result.exit.error)
    assert society.open_ledger(result.ledger).usage().total_tokens == 200
