"""What a program does to links and processes, and its own endpoints and conversations."""

import asyncio
import itertools

import pytest

from moltzap_proto import ClosedError, NoAnswer, SendError
from moltzap_sim import (
    FaultHealed,
    FaultInjected,
    ItemShaped,
    PostSent,
    RouterStarted,
    RouterStopped,
    RuntimeEnded,
    RuntimeReady,
    agent_runtime,
    external,
    handler_runtime,
)
from moltzap_sim.network import Verdict
from tests.sim.support import FORM, answering, chat, echo, events, run, text, value


async def acquainted(run):
    conversation = await chat(run)
    await conversation.send("hello")
    await conversation.receive()
    return conversation


async def replies(conversation, seconds):
    found = []
    try:
        async with asyncio.timeout(seconds):
            while True:
                found.append(text(await conversation.receive()))
    except TimeoutError:
        return found


def test_each_conversation_gets_only_its_own_messages():
    async def program(run):
        probe = await run.network.endpoint("probe")
        one, two = await probe.open("one"), await probe.open(run.agents.two)
        both = await probe.open("agent:two", await run.network.endpoint("mute"))
        assert (one.address, both.address) == ("agent:one", "group:mute,probe,two")
        for conversation, words in (one, "a"), (both, "b"), (two, "c"), (one, "d"), (two, "e"):
            await conversation.send(words)
        found = await asyncio.gather(replies(two, 1), replies(both, 1))
        with pytest.raises(TimeoutError):
            await two.receive(timeout=1)
        with pytest.raises(SendError, match="membership-invalid"):
            await probe.open("probe")
        return found, text((await probe.receive()).item.message), text(await one.receive())

    assert value(program, one=echo, two=echo) == ([["c", "e"], ["b"]], "a", "d")


@pytest.mark.parametrize("how", ["disable", "hold"])
def test_a_link_is_out_for_the_length_of_its_block_and_nothing_is_lost(how):
    async def program(run):
        conversation = await acquainted(run)
        with getattr(run.links, how)(run.agents.echo):
            await conversation.send("late")
            during = await replies(conversation, 100)
        return during, await replies(conversation, 100)

    result = run(program, echo=echo)
    assert result.exit.value == ([], ["late"])
    (injected,), (healed,) = events(result, FaultInjected), events(result, FaultHealed)
    assert injected.targets == healed.targets == ["agent:echo"]


def test_a_delayed_link_is_slow_for_the_length_of_its_block():
    async def round_trip(run, conversation):
        start = run.now
        await conversation.send("ping")
        await conversation.receive()
        return round(run.now - start)

    async def program(run):
        conversation = await acquainted(run)
        with run.links.delay(run.agents.echo, 2):
            slow = await round_trip(run, conversation)
        await asyncio.sleep(5)
        return slow, await round_trip(run, conversation)

    assert value(program, echo=echo) == (4, 0)


def test_a_policy_delivers_drops_delays_and_holds():
    def policy(item):
        return Verdict(text(item.message), 5)

    async def program(run):
        conversation = await chat(run)
        with run.links.shape("probe", run.agents.echo, policy):
            for action in ("hold", "delay", "drop", "deliver"):
                await conversation.send(action)
            phases = [await replies(conversation, 1), await replies(conversation, 10)]
        run.faults.restart("echo")  # which brings back nothing that was dropped
        await conversation.send("drop")
        return [*phases, await replies(conversation, 100)]

    result = run(program, echo=echo)
    assert result.exit.value == [["deliver"], ["delay"], ["hold", "drop"]]
    assert [event.action for event in events(result, ItemShaped)] == ["hold", "delay", "drop"]


def test_a_policy_covers_one_direction_of_one_pair_and_requests_too():
    async def program(run):
        probe = await run.network.endpoint("probe")
        run.links.shape(probe, "ann", Verdict("drop"))
        result = await probe.gather("group:ann,bob", "When?", FORM, deadline=9)
        return [entry.outcome == NoAnswer() for entry in result.outcomes]

    assert value(program, ann=answering("mon"), bob=answering("tue")) == [True, False]


def test_a_held_item_is_not_in_the_inbox_either():
    async def program(run):
        probe = await run.network.endpoint("probe")
        with run.links.shape("echo", probe, Verdict("hold")):
            await probe.multicast("agent:echo", "hello")
            during = len(await probe.inbox(wait=3)), round(run.now)
        return during, len(await probe.inbox())

    assert value(program, echo=echo) == ((0, 3), 1)


def test_a_broken_policy_fails_the_program():
    async def program(run):
        conversation = await chat(run)
        run.links.shape("probe", "echo", lambda item: "drop")
        await conversation.send("hello")
        await conversation.receive()

    assert "must return a Verdict" in str(run(program, echo=echo).exit.error)


def test_a_crashed_runtime_does_nothing_more_and_is_rerun_on_its_disk():
    seen, called = [], []

    async def ticker():
        while True:
            await asyncio.sleep(1)
            seen.append("tick")

    async def agent(endpoint):
        background = asyncio.create_task(ticker())
        try:
            seen.append(text((await endpoint.receive()).item.message))
            await background
        finally:
            try:
                await endpoint.multicast("agent:probe", "last words")
            finally:
                await external("last call", lambda: called.append(1))

    async def program(run):
        await (await chat(run, "bob")).send("unacknowledged")
        await asyncio.sleep(1.5)
        run.faults.crash(run.agents.bob)
        assert (await run.agents.bob.ended()).outcome == "crashed"
        await asyncio.sleep(10)
        run.faults.restart(run.agents.bob)
        await asyncio.sleep(0.5)

    result = run(program, bob=agent_runtime(agent))
    result.raise_for_failure()
    assert (seen, called) == (["unacknowledged", "tick", "unacknowledged"], [])
    assert [post.sender for post in events(result, PostSent)] == ["agent:probe"]
    assert [event.outcome for event in events(result, RuntimeEnded)] == ["crashed", "stopped"]
    assert len(events(result, RuntimeReady)) == 2


def test_a_handler_that_changes_its_mind_after_a_crash_still_replies_once():
    counter = itertools.count()

    async def program(run):
        conversation = await chat(run)
        await conversation.send("hello")
        sent = run.ledger.events(PostSent)
        while (await anext(sent)).sender != "agent:echo":
            pass
        run.faults.restart("echo")
        return await replies(conversation, 100)

    assert value(program, echo=handler_runtime(lambda _: str(next(counter)))) == ["0"]
    assert next(counter) == 2


def test_the_router_and_the_programs_endpoints_crash_and_restart():
    async def program(run):
        conversation = await acquainted(run)
        with run.faults.crash("router"):
            assert (await conversation.send("pending")).pending
        with run.faults.crash("probe"), pytest.raises(ClosedError, match="probe has crashed"):
            await conversation.receive()
        return await replies(conversation, 100)

    result = run(program, echo=echo)
    assert result.exit.value == ["pending"]
    assert (len(events(result, RouterStarted)), len(events(result, RouterStopped))) == (2, 1)


def test_an_endpoint_is_one_per_name_and_cannot_take_an_agents():
    async def program(run):
        probe = await run.network.endpoint("probe")
        assert probe is await run.network.endpoint("probe")
        await probe.close()
        assert (await (await run.network.endpoint("probe")).status()).agent_name == "probe"
        with pytest.raises(ClosedError):
            await probe.status()
        await run.network.endpoint("echo")

    assert "'echo' is taken" in str(run(program, echo=echo).exit.error)
