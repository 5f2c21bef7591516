"""Reproducing a run: from its seed, and from its ledger with no outside call."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from moltzap_sim import (
    DivergenceError,
    ExternalCalled,
    ExternalError,
    FaultInjected,
    agent_runtime,
    external,
    handler_runtime,
)
from tests.sim import stormy
from tests.sim.support import Noted, chat, echo, events, run, society, text, value

SCRIPT = """
import sys
from tests.sim.stormy import *
result = society.run(roster, experiment, seed=3, faults=faults, ledger_directory=sys.argv[1])
result.raise_for_failure()
"""


def test_one_seed_gives_the_same_bytes_in_any_process(tmp_path):
    for hash_seed in "12":
        subprocess.run(
            [sys.executable, "-c", SCRIPT, tmp_path],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            cwd=Path(__file__).parents[2],
            check=True,
        )
    here, other = (
        society.run(
            stormy.roster,
            stormy.experiment,
            seed=seed,
            faults=stormy.faults,
            ledger_directory=tmp_path / "here",
        )
        for seed in (3, 4)
    )
    theirs = [path.read_bytes() for path in tmp_path.glob("*/records.ndjson")]
    assert theirs == [(here.ledger.path / "records.ndjson").read_bytes()] * 2
    assert len(events(here, FaultInjected)) == len(stormy.faults)
    assert len(events(here, Noted)) == 20
    times = [
        [r.elapsed_nanos for r in society.open_ledger(x.ledger).records] for x in (here, other)
    ]
    assert times[0] != times[1]
    assert society.replay(here.ledger, stormy.roster, stormy.experiment).exit.succeeded


def talker(model, prompt="Reply to"):
    async def reply(message):
        return await external("model", model, request=f"{prompt} {text(message)}", duration=2)

    return society.agents(echo=handler_runtime(reply))


def talk(*lines):
    async def program(run):
        conversation, heard = await chat(run), []
        for line in lines:
            await conversation.send(line)
            heard.append(text(await conversation.receive()))
        return heard, round(run.now)

    return program


def test_a_replay_gives_the_recorded_results_and_makes_no_call():
    counter = itertools.count()
    roster = talker(lambda: f"paid {next(counter)}")
    result = society.run(roster, talk("a", "b"))
    again = society.replay(result.ledger, roster, talk("a", "b"))
    assert again.exit.value == result.exit.value == (["paid 0", "paid 1"], 4)
    assert again.completion == result.completion
    assert next(counter) == 2
    assert events(result, ExternalCalled)[1] == ExternalCalled(
        "agent:echo", "model", 1, "Reply to b", 2, "succeeded", "paid 1"
    )


@pytest.mark.parametrize(
    ("prompt", "lines", "detail"),
    [
        ("Reply to", "ax", r'post-sent/v1, content\.0\.text was "b" and is now "x"'),
        ("Answer", "ab", r'external-called/v1, request was "Reply to a" and is now "Answer a"'),
        ("Reply to", "a", r"the ledger has moltzap\.post-sent/v1, and the replay has .*program-en"),
        ("Reply to", "abc", r"the ledger has moltzap\.program-ended/v1"),
    ],
)
def test_a_changed_program_is_told_the_first_record_that_differs(prompt, lines, detail):
    result = society.run(talker(lambda: "paid"), talk(*"ab"))
    calls = []
    with pytest.raises(DivergenceError, match=detail) as caught:
        society.replay(result.ledger, talker(lambda: calls.append(1), prompt), talk(*lines))
    assert not calls
    changed = society.run(talker(lambda: "paid", prompt), talk(*lines))
    pairs = zip(*(society.open_ledger(r.ledger).records for r in (result, changed)), strict=False)
    first = next(old.logical_sequence for old, new in pairs if old.event != new.event)
    assert caught.value.sequence == first


def test_a_changed_roster_differs_at_the_first_record():
    result = society.run(society.agents(echo=echo), talk("a"))
    with pytest.raises(DivergenceError, match=r"record 0: .*agents\.1 was absent"):
        society.replay(result.ledger, society.agents(echo=echo, more=echo), talk("a"))


def test_errors_and_cancelled_calls_replay_too():
    async def program(run):
        errors = []
        for fn in (lambda: 1 / 0, object, lambda: float("nan")):
            try:
                await external("flaky", fn)
            except ExternalError as error:
                errors.append(str(error))
        try:
            async with asyncio.timeout(3):
                await external("slow", never.wait, duration=10)
        except TimeoutError:
            return errors, await external("pair", lambda: (1, {2: 3}))

    never = threading.Event()
    result = run(program)
    never.set()
    errors, pair = result.exit.value
    assert errors[0] == "ZeroDivisionError: division by zero"
    assert all("result must be JSON" in error for error in errors[1:]) and len(errors) == 3
    assert pair == [1, {"2": 3}]
    assert events(result, ExternalCalled)[3].outcome == "cancelled"
    assert society.replay(result.ledger, society.agents(), program).exit == result.exit


def test_calls_that_overlap_in_virtual_time_overlap_in_real_time():
    threads, tasks = threading.Barrier(40), asyncio.Barrier(2)

    def blocking():
        threads.wait(timeout=30)
        return "sync"

    async def waiting():
        await asyncio.wait_for(tasks.wait(), 30)
        return "async"

    async def program(run):
        calls = [blocking] * 40 + [waiting, lambda: waiting()]
        return await asyncio.gather(*(external("model", fn) for fn in calls)), run.now

    assert value(program) == (["sync"] * 40 + ["async"] * 2, 1)


def test_calls_are_counted_by_agent_and_key():
    async def agent(endpoint):
        for key in "aab":
            await external(key, list)

    result = run(lambda run: asyncio.sleep(5), one=agent_runtime(agent), two=agent_runtime(agent))
    called = [(e.agent[6:], e.key, e.occurrence) for e in events(result, ExternalCalled)]
    assert sorted(called) == [
        (name, *call) for name in ("one", "two") for call in (("a", 0), ("a", 1), ("b", 0))
    ]


def test_outside_a_simulation_external_just_calls():
    async def main():
        with pytest.raises(ZeroDivisionError):
            await external("model", lambda: 1 / 0)
        return await external("a", set), await external("b", lambda: asyncio.sleep(0, "async"))

    run(lambda run: external("model", list))
    assert asyncio.run(main()) == (set(), "async")
