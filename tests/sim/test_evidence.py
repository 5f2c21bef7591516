"""What a paper rests on: distinct run ids, whole records, and paid calls that are never lost."""

import asyncio
import dataclasses
import itertools
import shutil
import threading
import time

import pytest

from moltzap_proto import Credentials, DataPart, Finding, Policy, TextPart
from moltzap_sim import Delay, FirewallDecided, PostSent, agent_runtime, external, handler_runtime
from moltzap_sim.ledger import LedgerIncompleteError, LedgerSchemaError, ledger_rows
from tests.sim.support import FORM, answering, chat, echo, events, run, society, value


async def idle(run):
    pass


def saying(words, **options):
    return handler_runtime(lambda message: words, **options)


def test_a_run_id_follows_every_condition_and_nothing_else():
    def ids():
        results = [
            run(idle, one=saying("a")),
            run(idle, two=saying("a")),
            run(idle, one=saying("b")),
            run(idle, one=saying("a", policy=Policy(outgoing=[Credentials()]))),
            run(lambda run: asyncio.sleep(1), one=saying("a")),
            run(idle, {"faults": [Delay("one", 0.2)]}, one=saying("a")),
            run(idle, {"metadata": {"case": 1}}, one=saying("a")),
            run(idle, {"provenance": {"case": 1}}, one=saying("a")),
        ]
        return [result.completion.run_id for result in results]

    first = ids()
    assert len(set(first)) == len(first) and ids() == first


@dataclasses.dataclass
class Bot:
    day: str

    def __call__(self, message):
        return self.day


@pytest.mark.parametrize("holding", [lambda day: [day], lambda day: {"free": {day}}, Bot])
def test_a_run_id_follows_what_a_handler_reads_but_not_what_it_collects(holding):
    seen, counts, total = [], {"calls": 0}, 0

    def id_with(calendar):
        def handler(message):
            nonlocal total
            seen.append(message.text)
            counts["calls"] += 1
            total += 1
            return str(calendar)

        async def program(run):
            await (await chat(run)).send("go")
            await asyncio.sleep(1)
            return len(seen)

        return run(program, echo=handler_runtime(handler)).completion.run_id

    assert id_with(holding("mon")) == id_with(holding("mon")) != id_with(holding("tue"))
    assert total == 3


def test_tables_keep_different_results_that_share_an_id(tmp_path):
    replies = iter([None, "mon", "mon", "tue", None])

    async def program(run):
        await external("model", lambda: next(replies).upper())

    assert (
        len({run(program, {"ledger_directory": tmp_path}).completion.run_id for _ in "12345"}) == 1
    )
    rows = ledger_rows(tmp_path)
    assert [row["run_outcome"] for row in rows] == ["succeeded"] * 2
    assert len({row["run_id"] for row in rows}) == 2


def test_a_call_that_is_under_way_when_the_run_ends_is_not_lost():
    paid = []

    def model():
        time.sleep(0.05)
        paid.append(1)

    async def program(run):
        call = asyncio.create_task(external("model", model, request="hello"))
        await asyncio.wait([call], timeout=0.5)

    assert run(program, {"reuse": run(program).ledger}).reused_calls == 1 and paid == [1]


@pytest.mark.parametrize(
    "parts",
    [
        [TextPart("a"), DataPart({"b": 1})],
        [DataPart(1), TextPart("a"), TextPart("b"), DataPart([])],
    ],
)
def test_parts_stay_parts(parts):
    async def program(run):
        conversation = await chat(run)
        await conversation.send(parts)
        return (await conversation.receive()).content

    assert value(program, echo=echo) == parts


def no_tuesdays(candidate):
    return Finding("block", "Not on Tuesdays.") if "tue" in candidate.text else None


def test_the_ledger_has_refused_text_unless_it_is_secret():
    key = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"

    async def program(run):
        for agent in run.agents:
            await (await chat(run, agent)).send("go")
        await asyncio.sleep(1)

    policy = Policy(outgoing=[Credentials(), no_tuesdays])
    result = run(program, ann=saying("tue", policy=policy), bob=saying(f"tue {key}", policy=policy))
    plain, secret = events(result, FirewallDecided)
    assert (plain.text, plain.secret, plain.reasons) == ("tue", False, ["Not on Tuesdays."])
    assert (secret.text, secret.secret) == (None, True)
    assert key not in repr(list(society.open_ledger(result.ledger).records))


def test_an_incoming_decision_names_its_post():
    async def asker(endpoint):
        await endpoint.multicast("agent:ann", "tue")
        await endpoint.gather("group:ann,bob", "tue?", FORM, deadline=5)
        await endpoint.gather("agent:cat", "When?", FORM, deadline=5)

    policy = Policy(incoming=[no_tuesdays])
    guarded = saying(None, policy=policy)
    asking = agent_runtime(asker, policy=policy)
    result = run(
        lambda run: asyncio.sleep(20), ann=guarded, bob=guarded, cat=answering("tue"), dan=asking
    )
    posts = {post.post_id: post for post in events(result, PostSent)}
    decided = events(result, FirewallDecided)
    assert sorted(posts[d.post_id].role for d in decided) == ["answer", "message", *["request"] * 2]
    assert all(posts[d.post_id].to == d.agent and "tue" in d.text for d in decided)


def asking(model, *prompts):
    async def program(run):
        return [await external("model", model, request=prompt) for prompt in prompts]

    return program


def test_a_fork_pays_only_for_what_has_changed():
    model = itertools.count().__next__
    first = run(asking(model, "a", "a", "b"))
    fork = run(asking(model, "new", "a", "b", "a", "a"), {"reuse": first.ledger})
    assert (fork.exit.value, fork.reused_calls) == ([3, 0, 2, 1, 4], 3)
    both = run(asking(model, "new", "b"), {"reuse": [first.ledger, fork.ledger]})
    assert both.exit.value == [3, 2]


def test_a_failed_call_is_made_again():
    failed = run(asking(lambda: 1 / 0, "a"))
    assert value(asking(lambda: "paid", "a"), {"reuse": failed.ledger}) == ["paid"]


def test_a_killed_run_opens_and_resumes_with_the_calls_that_overtook_a_slow_one(tmp_path):
    made, killed = [], tmp_path / "killed"

    def model(prompt):
        made.append(prompt)
        if prompt == "slow" and not killed.exists():
            waiting.set()
            for _ in range(3000):
                if any(path.read_bytes() for path in tmp_path.glob("*/calls.ndjson")):
                    break
                time.sleep(0.01)
            shutil.copytree(next(tmp_path.iterdir()), killed)  # all that kill -9 would leave
        elif prompt == "quick":
            waiting.wait(30)
        return prompt.upper()

    async def program(run):
        def call(prompt):
            return external("model", lambda: model(prompt), request=prompt)

        return await call("first"), await asyncio.gather(call("slow"), call("quick"))

    waiting = threading.Event()
    whole = run(program, {"ledger_directory": tmp_path})
    with (killed / "records.ndjson").open("ab") as records:
        records.write(b'{"runId": "cut sho')
    with pytest.raises(LedgerIncompleteError, match="partial=True"):
        society.open_ledger(killed)
    partial = society.open_ledger(killed, partial=True)
    assert partial.completion is None and list(partial.records)[-1].event.result == "FIRST"

    made.clear()
    resumed = run(program, {"reuse": killed})
    assert made == ["slow"]
    assert resumed.completion.artifacts.records == whole.completion.artifacts.records

    with (killed / "records.ndjson").open("ab") as records:
        records.write(b"\n")
    with pytest.raises(LedgerSchemaError):
        society.open_ledger(killed, partial=True)
