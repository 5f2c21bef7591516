"""Enough, withdrawal and progress at awkward moments, which only the simulator can arrange."""

import asyncio

import pytest

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveError,
    NoAnswer,
    Notice,
    Policy,
    ReadError,
    SendError,
    SendInput,
    TextRule,
    calls,
)
from moltzap_sim import (
    CollectiveEnded,
    Crash,
    Invariants,
    Partition,
    PowerCut,
    Stall,
    agent_runtime,
)
from moltzap_sim.timeline.summaries import lines
from tests.conformance.support import outcomes
from tests.firewall.support import FORM, GROUP, Society, judging, no_poison
from tests.sim import support

NOTE = Answered({"note": "hi"})


@pytest.fixture
def world():
    world = Society()
    invariants = Invariants(world)
    yield world
    invariants.settle()
    invariants.check_at_rest()


def question(op="gather", enough=None):
    return SendInput(GROUP, "Notes?", Collective(op, 600, FORM, enough))


def ask(world, op="gather", enough=None):
    id = world.do("alice", calls.Send(question(op, enough))).operation_id
    world.run(1)
    return id


def result(world, name, id):
    return world.do(name, calls.Result(id)).item


@pytest.mark.parametrize("op", ["gather", "all_gather"])
def test_answers_that_arrive_together_count_in_the_order_of_the_log(world, op):
    id = ask(world, op, enough=1)
    mend = world.inject(Partition(["alice"]))
    world.answer("carol", GROUP if op == "all_gather" else "agent:alice", "hi")
    world.answer("bob", GROUP if op == "all_gather" else "agent:alice", "hi")
    world.inject(PowerCut("alice", lasts=1))
    mend()
    world.run(60)
    ended = result(world, "alice", id)
    assert (ended.closed_by, outcomes(ended)) == ("enough", {"bob": NoAnswer(), "carol": NOTE})


def test_once_a_close_is_in_the_outbox_the_result_stands(world):
    id = ask(world, "all_gather", enough=1)
    mend = world.inject(Stall("alice", "up"))
    world.answer("bob", GROUP, "hi")
    world.run(1)
    world.do("alice", calls.Withdraw(id))
    mend()
    assert result(world, "alice", id) == result(world, "carol", id)
    assert result(world, "alice", id).closed_by == "enough"


@pytest.mark.parametrize("op", ["gather", "all_gather"])
def test_a_withdrawal_needs_no_router_and_a_member_that_was_away_never_sees_the_request(world, op):
    world.inject(Crash("bob"))
    told = []
    world.observe(lambda name, each: name == "bob" and type(each) is Notice and told.append(each))
    id = ask(world, op)
    mend = world.inject(Partition(["alice"]))
    world.do("alice", calls.Withdraw(id))
    world.inject(PowerCut("alice", lasts=1))
    mend()
    world.run(60)
    assert result(world, "alice", id).closed_by == "withdrawn"

    world.restart("bob")
    first = world.call("bob", calls.Receive(timeout=30))
    world.run(31)
    kinds = [each.value.item.kind for each in told if each.topic == "delivery"]
    assert kinds == ["collectiveResult"] * (op == "all_gather")
    assert first.error if op == "gather" else first.value.item.closed_by == "withdrawn"


def test_a_result_that_its_asker_never_comes_for_reaches_the_listener(world):
    id = world.do("alice", calls.StartAsking(question(enough=1)))
    listening = world.call("alice", calls.Receive())
    world.run(1)
    world.answer("bob", "agent:alice", "hi")
    world.run(59)
    assert not listening.done
    assert world.wait(listening, 2).item.id == id


def test_enough_is_part_of_what_a_key_stands_for(world):
    first = world.do("alice", calls.Send(question(enough=1), "key"))
    assert world.do("alice", calls.Send(question(enough=1), "key")) == first
    with pytest.raises(SendError, match="idempotency-conflict"):
        world.do("alice", calls.Send(question(enough=2), "key"))


def test_progress_passes_the_firewall_which_judges_each_answer_once_and_has_no_say_in_enough():
    provider = judging(lambda text: ("violates" if "POISON" in text else "complies", 1))
    rule = TextRule("clean", "safety", "No poison.")
    world = Society(alice=Policy("enforcement", text_rules=[rule], provider=provider))
    id = ask(world, enough=2)
    world.answer("bob", "agent:alice", "POISON")
    world.run(1)
    watchers = [world.call("alice", calls.ReadProgress(id)) for _ in range(2)]
    world.answer("carol", "agent:alice", "hi")  # which ends it while the provider is busy
    for watcher in watchers:
        (shown,) = world.wait(watcher).outcomes
        assert shown.outcome.kind == "withheld"
    ended = result(world, "alice", id)
    assert (ended.closed_by, ended.outcomes[0]) == ("enough", shown)
    assert world.do("alice", calls.ReadProgress(id)).outcomes == ended.outcomes
    checked = [each.kind for each in world.do("alice", calls.ReadDecisions())]
    assert checked == ["question", "answer", "answer"]


@pytest.mark.parametrize("op", ["gather", "all_gather"])
def test_a_withheld_request_has_no_progress_and_stays_ended_when_it_is_released(op):
    world = Society(bob=Policy("enforcement", [no_poison]))
    id = world.ask("alice", GROUP, "POISON?", op).operation_id
    (decision,) = world.withheld("bob")
    for call in (calls.ReadProgress, calls.Withdraw):
        with pytest.raises(ReadError, match="has no operation"):
            world.do("bob", call(id))
    world.do("alice", calls.Withdraw(id))
    world.run(1)
    world.do("bob", calls.Release(decision.check_id))
    assert "collectiveRequest" not in [each.item.kind for each in world.inbox("bob")]
    with pytest.raises(CollectiveError, match="withdrawn"):
        world.answer("bob", GROUP if op == "all_gather" else "agent:alice", "hi", id)


def test_the_ledger_and_its_timeline_show_both_endings():
    async def program(run):
        probe = await run.network.endpoint("probe")
        await probe.gather("group:bob,carol", "Day?", support.FORM, deadline=60, enough=1)
        async with probe.gathering("agent:bob", "Day?", support.FORM, deadline=60):
            pass
        asking = SendInput("group:bob,carol", "Day?", Collective("all_gather", 60, support.FORM))
        id = (await probe.send(asking)).operation_id
        await probe.withdraw(id)
        await probe.result(id)

    async def ignore(endpoint):
        await asyncio.Event().wait()

    ran = support.run(program, bob=support.answering("mon"), carol=agent_runtime(ignore))
    ran.raise_for_failure()
    endings = [each.closed_by for each in support.events(ran, CollectiveEnded)]
    assert endings == ["enough", "withdrawn", "withdrawn"]
    timeline = "\n".join(lines(support.society.open_ledger(ran.ledger)))
    assert "gather ends (enough)" in timeline and "gather ends (withdrawn)" in timeline
    assert "tells carol that it has enough answers" in timeline and "revealing" not in timeline
    assert timeline.count("that it withdraws the question") == 2
