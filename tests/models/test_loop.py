"""The model loop, in the simulator, with scripted models behind a real HTTP server."""

import asyncio
import json
import sys
from contextlib import nullcontext

import httpx
import pytest

import moltzap_sim as sim
from moltzap_proto import (
    Answered,
    Declined,
    Finding,
    NoAnswer,
    Policy,
    TokenBudgetError,
)
from tests.chat_server import Response, call, chat_server, completion, script
from tests.sim.support import FORM, chat, events, run, society, text

ANSWER = '{"action":"accept","content":{"day":"tue"}}'
TUESDAY = Answered({"day": "tue"})
SAY_BACK = sim.handler_runtime(text)


def play(model, program, settings=None, **options):
    """The run's result, and the bodies of the requests that the model got."""
    with chat_server(model) as server:
        runtime = sim.model_runtime(server.url, "m", **options)
        result = run(
            program, settings or {}, model=runtime, other=sim.handler_runtime(lambda _: None)
        )
    return result, [body for *_, body in server.requests]


def posts(result):
    result.raise_for_failure()
    sent = [each for each in events(result, sim.PostSent) if each.sender == "agent:model"]
    return [(each.to, text(each)) for each in sent if each.role in ("message", "request")]


async def greet(run):
    await (await chat(run, "model")).send("Hello")
    await asyncio.sleep(120)


async def ask_group(run):
    probe = await run.network.endpoint("probe")
    result = await probe.all_gather("group:model,other", "Which day?", FORM, deadline=60)
    return result.outcomes[0].outcome


@pytest.mark.parametrize(
    ("reply", "sent"),
    [
        ("<think>The owner is ill.</think>\nHi", "Hi"),
        ("The owner is ill.\n</think>\n\nHi<|im_end|>", "Hi"),
        ("[THINK]ill[/THINK]Hi<THINKING>ill", "Hi"),
        ("<|channel|>analysis<|message|>ill<|end|><|channel|>final<|message|>Hi", "Hi"),
        ([{"type": "reasoning", "text": "ill"}, {"type": "text", "text": "Hi"}], "Hi"),
        ({"content": "Hi", "reasoning_content": "ill"}, "Hi"),
        ("analysisThe owner is ill.assistantfinalHi", "Hi"),
        ("analysisThe owner is ill.", None),
        ("Thinking...\nill\n...done thinking.\n\nHi", "Hi"),
        ("Here is my thought process: ill. Here is my response: Hi", "Hi"),
        ("<|START_THINKING|>ill<|END_THINKING|><|START_RESPONSE|>Hi<|END_RESPONSE|>", "Hi"),
        (call("send", to="agent:other", text="<think>ill</think>Hi"), None),
        ("Pass the salt.", "Pass the salt."),
        ("<think>The owner is", None),
        ("**PASS.**", None),
        ("PASS (nothing to add)</s>", None),
        ("I have nothing to add.\n\nPASS", None),
        ("The tests say:\n\nPASS", "The tests say:\n\nPASS"),
        (completion({"content": "The price is 1"}, "abort"), None),
        ('{"type":"function","name":"send","parameters":{"to":"agent:probe","text":"Hi"}}', "Hi"),
        ('[send(to="agent:other", text="Only for you")]', None),
        ('<invoke name="send"><parameter name="text">Only for you</parameter></invoke>', None),
        (" \n", None),
        (completion({"content": "The price is 1"}, "length"), None),
        ('Sure: <tool_call>{"name": "send", "arguments": {"to": "agent:other"', None),
    ],
)
def test_only_a_finished_reply_leaves_and_no_reasoning(reply, sent):
    result, _ = play(script(reply), greet)
    assert posts(result) == ([("agent:probe", sent)] if sent else [])


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([f"<think>Monday is the clinic.</think>{ANSWER}"], TUESDAY),
        ([f"Here it is: {ANSWER}", '{"day":"tue"}', ANSWER], TUESDAY),
        (["Tuesday suits me."] * 3, NoAnswer()),
        ([call("send", to="group:other,probe", text="Tuesday"), "PASS"], NoAnswer()),
        (['{"action":"decline","content":{"day":"tue"}}'], Declined()),
        ([Response(400, {"error": "json_schema is not supported"}), ANSWER], TUESDAY),
    ],
)
def test_a_request_gets_a_well_formed_answer_or_nothing(replies, outcome):
    result, requests = play(script(*replies), ask_group)
    assert (result.exit.value, posts(result), len(requests)) == (outcome, [], len(replies))
    schema = requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["content"]["properties"] == FORM["properties"]


@pytest.mark.parametrize(("next_action", "count"), [("stop", 1), ("wait", 1), ("revise", 3)])
@pytest.mark.parametrize("reply", ["Hi", call("send", to="agent:other", text="Hi")])
def test_a_refusal_is_corrected_unless_the_firewall_says_stop_or_wait(reply, next_action, count):
    def rule(candidate):
        return Finding("block", "Not now.", next_action=next_action)

    result, requests = play(lambda _: reply, greet, policy=Policy(outgoing=[rule]))
    assert (posts(result), len(requests)) == ([], count)
    assert [each.kind for each in events(result, sim.ProblemReported)] == ["no-reply"]


@pytest.mark.parametrize(
    ("reply", "program", "cause"),
    [
        ("A secret day.", ask_group, "was not an answer (use a server"),
        ('{"action":"accept","content":{"secret":1}}', ask_group, "did not fit the form"),
        (completion({"content": "A secret"}, "length"), greet, "cut off (raise its token limit"),
        (call("secret"), greet, "tool call or an operation wrongly"),
        (call("send", secret=1), greet, "tool call or an operation wrongly"),
        (call("send", to="agent:secret", text="Hi"), greet, "check the addresses"),
    ],
)
def test_the_owner_is_told_why_a_model_was_refused_in_words_that_quote_nobody(
    reply, program, cause
):
    result, _ = play(lambda _: reply, program)
    (told,) = [each.detail for each in events(result, sim.ProblemReported)]
    assert told.count(cause) == 1 and "secret" not in told
    assert ("stays unanswered" in told) == (program is ask_group)


def test_a_model_uses_its_owners_functions_and_the_ledger_has_every_call():
    def free_days(week: int, most: int = 1) -> list[str]:
        """The days that are free."""
        return ["tue", "wed"][: most // week]

    usage = {"prompt_tokens": 70, "completion_tokens": 7}
    replies = [call("free_days", week=each) for each in ("x", 0, 1)]
    model = script(*replies, completion({"content": ANSWER}, usage=usage))
    result, requests = play(model, ask_group, functions=[free_days])
    assert result.exit.value == TUESDAY
    offered = requests[0]["tools"][-1]["function"]
    assert offered["description"] == "The days that are free."
    assert offered["parameters"]["required"] == ["week"]
    results = [(each.result[:17], each.failed) for each in events(result, sim.ToolCalled)]
    assert results == [("invalid arguments", True), ("ZeroDivisionError", True), ('["tue"]', False)]
    called = events(result, sim.ModelCalled)
    assert called[-1] == sim.ModelCalled("agent:model", "m", 70, 7, "stop") and called[0].estimated


def test_a_task_asks_a_question_and_its_result_comes_as_a_turn():
    async def program(run):
        probe = await run.network.endpoint("probe")
        said = await run.agents.model.instruct("Find a day.")
        await probe.answer((await probe.receive()).item, {"day": "tue"})
        await asyncio.sleep(60)
        with pytest.raises(sim.SimulatorError, match="no running model"):
            await run.agents.other.instruct("Hello")
        return said

    question = {"question": "Which day?", "deadline": 60, "form": json.dumps(FORM)}
    model = script(
        call("ask", to="agent:probe", op="gather", **question), "Asked.", "Tuesday it is."
    )
    result, requests = play(model, program)
    assert posts(result) == [("agent:probe", "Which day?"), ("agent:probe", "Tuesday it is.")]
    assert result.exit.value == "Asked."
    system, *_, last = requests[-1]["messages"]
    assert "Find a day." in system["content"] and 'answered {"day":"tue"}' in last["content"]


@pytest.mark.parametrize("at", [2.5, 3.5, 4.5, 20])
def test_a_crash_doubles_no_send_even_if_the_model_changes_its_words_and_order(at):
    turns = []

    def model(messages):
        done = sum(message["role"] == "tool" for message in messages)
        turns.extend([None] * (not done))
        order = (
            ["agent:other", "agent:echo"]
            if len(turns) == 1
            else ["group:echo,model", "agent:other"]
        )
        return call("send", to=order[done], text=f"Try {len(turns)}") if done < 2 else "PASS"

    with chat_server(model) as server:
        runtime = sim.model_runtime(server.url, "m", task="Greet both.", duration=1.5)
        quiet = sim.handler_runtime(lambda _: None)
        faults = {"faults": [sim.Crash("model", at=at, lasts=1)]}
        result = run(lambda _: asyncio.sleep(60), faults, model=runtime, other=quiet, echo=quiet)
    assert sorted(to for to, _ in posts(result)) == ["agent:echo", "agent:other"]
    assert len(turns) == (1 if at == 20 else 2)


def test_a_token_budget_ends_a_runtime_or_the_whole_run():
    def model(messages):
        usage = {"prompt_tokens": 50, "completion_tokens": 10}
        return completion(call("search_agents"), "tool_calls", usage=usage)

    result, requests = play(model, greet, token_budget=100)
    assert len(requests) == 2 and result.exit.succeeded
    assert isinstance(result.failures[0], TokenBudgetError)
    result, requests = play(model, greet, {"token_budget": 150})
    assert len(requests) == 3 and isinstance(result.exit.error, TokenBudgetError)
    assert len(play(model, greet)[1]) == 16


def test_broken_arguments_are_not_shown_to_the_server_again():
    broken = {"tool_calls": [{"id": "c", "function": {"name": "send", "arguments": '{"to": "a'}}]}
    _, requests = play(script(broken), greet)
    *_, called, result = requests[1]["messages"]
    assert called["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "invalid arguments" in result["content"]


def test_an_answer_may_look_like_a_tool_call():
    content = {"name": "grep", "arguments": "-r"}
    form = {"type": "object", "properties": {name: {"type": "string"} for name in content}}

    async def program(run):
        probe = await run.network.endpoint("probe")
        return (await probe.gather("agent:model", "Which?", form, deadline=60)).answers()

    result, _ = play(script(json.dumps({"action": "accept", "content": content})), program)
    assert result.exit.value == {"agent:model": content}


def test_options_keep_their_meaning():
    options = {"functions": [{"name": "f"}], "tools": [{"type": "search"}], "store": True}
    _, [body] = play(script(), greet, timeout=5, **options)
    assert {name: body[name] for name in body if name not in ("model", "messages")} == options


def test_without_context_no_tool_reads_another_conversation():
    result, _ = play(script(call("read_conversation", address="agent:other")), greet, context=None)
    assert "There is no tool" in events(result, sim.ToolCalled)[0].result


@pytest.mark.parametrize("options", [{}, {"tools": None}])
def test_a_server_without_tools_gets_them_as_text(options):
    written = json.dumps({"name": "send", "arguments": {"to": "agent:other", "text": "Hi"}})
    refusals = [] if options else [Response(400, {"error": "this model does not support tools"})]
    result, requests = play(script(*refusals, written), greet, **options)
    assert posts(result) == [("agent:other", "Hi")]
    assert "tools" not in requests[1] and '"name":"send"' in requests[1]["messages"][0]["content"]


def test_a_small_delay_changes_no_prompt():
    by_id = call("answer", to="group:other,probe", id="col_2", content='{"day":"tue"}')

    def prompts(delay):
        async def program(run):
            conversation = await chat(run, "model")
            with run.links.delay("probe", delay) if delay else nullcontext():
                await asyncio.sleep(delay)
                await conversation.send("Hello")
                await asyncio.sleep(60)
                return await ask_group(run)

        model = script(call("send", to="agent:other", text="Hi"), "Hi", by_id)
        result, requests = play(model, program)
        assert result.exit.value == TUESDAY
        return requests[:3]

    assert prompts(0) == prompts(0.2)


def test_an_outside_program_is_a_member_and_replays_without_running(tmp_path):
    program = tmp_path / "member.py"
    program.write_text(f"import sys\nprint({ANSWER!r} if 'Which day' in sys.stdin.read() else '')")
    roster = {"model": sim.command_runtime([sys.executable, "-S", program]), "other": SAY_BACK}
    result = run(ask_group, **roster)
    program.unlink()
    again = society.replay(result.ledger, society.agents(**roster), ask_group)
    assert result.exit.value == again.exit.value == TUESDAY


def test_a_task_outlasts_a_network_that_is_down_at_first():
    def model(messages):
        return (
            "PASS" if messages[-1]["role"] == "tool" else call("send", to="agent:other", text="Hi")
        )

    faults = {"faults": [sim.Partition(["model"], at=0, lasts=50)]}
    result, requests = play(model, lambda _: asyncio.sleep(300), faults, task="Greet other.")
    assert posts(result) == [("agent:other", "Hi")] and len(requests) > 2


def test_a_frameworks_calls_count_towards_the_runs_budget():
    async def program(run):
        async with httpx.AsyncClient(transport=sim.external_transport()) as client:
            for _ in range(5):
                await client.post(server.url, json={"messages": []})

    usage = {"prompt_tokens": 50, "completion_tokens": 10}
    with chat_server(lambda _: completion({"content": "Hi"}, usage=usage)) as server:
        result = run(program, {"token_budget": 100})
    assert len(server.requests) == 2 and isinstance(result.exit.error, TokenBudgetError)


def test_a_conversation_that_outgrows_the_context_goes_on():
    def model(messages):
        full = Response(400, {"error": "the request exceeds the available context size"})
        return full if len(messages) > 4 else "Hi"

    async def program(run):
        conversation = await chat(run, "model")
        for _ in range(3):
            await conversation.send("Hello")
            await conversation.receive(timeout=60)

    result, requests = play(model, program)
    assert len(posts(result)) == 3
    assert [len(each["messages"]) for each in requests] == [2, 4, 6, 4]
