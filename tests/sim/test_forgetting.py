"""What `forget` and a profile's retention delete, what they keep, and what still works after."""

from collections import Counter

import pytest

from moltzap_proto import (
    Answered,
    CollectiveError,
    Policy,
    ReadError,
    SendInput,
    calls,
)
from moltzap_proto.limits import DAY, KIB
from moltzap_sim import (
    ClockJump,
    DishonestRouter,
    FullDisk,
    Partition,
    RejectedPosts,
    Restore,
    SlowDisk,
)
from moltzap_sim.swarm.limits import shrunken
from tests.firewall.support import FORM, GROUP, Society, no_poison

GUARDED = Policy(incoming=[no_poison], outgoing=[no_poison])


def read_all(world, *names):
    for name in names:
        for delivery in world.inbox(name):
            world.do(name, calls.Acknowledge(delivery.delivery_token))


def holds(world, name, text):
    return any(text.encode() in row for row in world.rows(name))


def tables(world, name):
    return Counter(key.partition(b"/")[0].decode() for key in world.host(name).disk.rows)


def problems(world, name):
    return {problem.kind for problem in world.do(name, calls.ReadStatus()).problems}


def restart(world, name):
    world.reopen(name, world.policies[name])


def test_one_address_is_forgotten_and_the_conversation_goes_on():
    world = Society()
    world.say("alice", "agent:bob", "first secret")
    world.say("bob", "agent:alice", "second secret")
    world.say("carol", "agent:bob", "elsewhere")
    read_all(world, "bob")
    checkpoint = world.do("bob", calls.ReadTranscript("agent:alice")).checkpoint
    world.say("alice", "agent:bob", "unread")

    done = world.do("bob", calls.Forget("agent:Alice"))
    assert (done.address, done.kept) == ("agent:alice", 1) and done.messages >= 2
    assert not holds(world, "bob", "secret")
    assert world.texts("bob") == ["unread"]
    assert world.history("bob", "agent:carol") == ["elsewhere"]

    world.do("bob", calls.Forget("agent:alice"))
    restart(world, "bob")
    world.say("alice", "agent:bob", "later")
    assert world.texts("bob") == ["unread", "later"]
    assert len(world.do("bob", calls.ReadTranscript("agent:alice", cursor=checkpoint)).items) == 1
    verified = world.do("bob", calls.Verify())
    assert (verified.records, verified.problems, problems(world, "bob")) == (2, [], set())


def test_an_open_all_gather_gets_its_result_and_then_that_is_forgotten_too():
    world = Society()
    form = {"type": "object", "properties": {"note": {"type": "string", "title": "secret form"}}}
    id = world.ask("alice", GROUP, "secret question", "all_gather", form).operation_id
    read_all(world, "bob", "carol")
    world.answer("bob", GROUP, "secret answer")
    world.run(1)
    for name in world.agents:
        assert world.do(name, calls.Forget(GROUP)).kept == 1
        restart(world, name)
    world.answer("carol", GROUP, "secret too")
    for name in world.agents:
        result = world.do(name, calls.Result(id)).item
        assert result.outcomes[0].outcome == Answered({"note": "secret answer"})
        read_all(world, name)
        assert world.do(name, calls.Forget(GROUP)).kept == 0
        assert not holds(world, name, "secret") and "record" not in tables(world, name)
        assert "has been forgotten" in world.do(name, calls.Result(id)).item.error
    with pytest.raises(CollectiveError, match="no such request"):
        world.answer("carol", GROUP, "again", id)


def test_a_withheld_question_stays_withheld_until_its_result_is_forgotten():
    world = Society(bob=GUARDED)
    world.ask("alice", GROUP, "POISON", "all_gather", deadline=60)
    world.run(1)
    world.do("bob", calls.Forget(GROUP))
    world.run(100)
    (stopped,) = world.withheld("bob")
    assert world.inbox("bob") == [] and "POISON" in world.text("bob", stopped)
    world.do("bob", calls.Forget(GROUP))
    assert not holds(world, "bob", "POISON") and world.withheld("bob") == []
    assert not {"record", "operation-progress", "check-parked"} & set(tables(world, "bob"))
    with pytest.raises(ReadError, match="unknown-check"):
        world.do("bob", calls.Release(stopped.check_id))


def test_a_blocked_stranger_is_stored_once_and_can_still_be_released():
    world = Society(bob=GUARDED)
    text = "POISON".ljust(100 * KIB, ".")
    world.do("alice", calls.Send(SendInput("agent:bob", text, metadata={"k": "v"})))
    world.ask("alice", "agent:bob", text)
    message, question = world.withheld("bob")
    assert sum(map(len, world.rows("bob"))) < 2.1 * len(text)
    restart(world, "bob")
    for _ in range(2):
        assert world.text("bob", message) == f"{text}\nk: v"
        world.do("bob", calls.Release(message.check_id))
    world.do("bob", calls.Release(question.check_id))
    first, second = (delivery.item for delivery in world.inbox("bob"))
    assert (first.message.text, first.message.metadata) == (text, {"k": "v"})
    assert (second.question, second.requested_schema) == (text, FORM)
    assert world.do("bob", calls.Verify()).problems == []


def test_rules_are_not_shown_forgotten_messages():
    shown = []
    world = Society(bob=Policy(incoming=[lambda candidate: shown.append(len(candidate.history))]))
    for number in range(4):
        world.say("alice", "agent:bob", "hello")
        world.run(1)
        if number == 2:
            world.do("bob", calls.Forget("agent:alice"))
    assert shown == [0, 1, 2, 0]


@pytest.mark.parametrize("days", [2, 50])
def test_a_replay_is_refused_after_its_post_has_gone(days):
    world = Society()
    world.do("bob", calls.Retain("1d"))
    for text in ("one", "two", "three"):
        world.say("alice", "agent:bob", text)
    read_all(world, "bob")
    world.run(days * DAY)
    assert tables(world, "bob")["stamp"] == (3 if days == 2 else 1)
    restart(world, "bob")
    world.inject(DishonestRouter("bob", ["replay"], 1))
    for _ in range(8):  # all at once, since whatever she writes after a replay has another history
        world.call("alice", calls.Send(SendInput("agent:bob", "new")))
    assert world.texts("bob") == ["new"] * 8
    assert ("post-too-old" in problems(world, "bob")) == (days == 50)


def test_a_post_that_waited_for_months_in_an_outbox_is_delivered():
    world = Society()
    world.do("bob", calls.Retain("1d"))
    world.say("alice", "agent:bob", "one")
    world.run(1)
    heal = world.inject(Partition(["alice"]))
    assert world.say("alice", "agent:bob", "late").pending
    world.host("alice").crash()
    for _ in range(3):
        world.say("bob", "agent:alice", "anyone there?")
    read_all(world, "bob")
    world.run(50 * DAY)
    restart(world, "bob")
    heal()
    world.restart("alice")
    assert world.texts("bob") == ["late"]


@pytest.mark.parametrize("wrong", ["router", "bob"])
def test_one_clock_alone_cannot_make_things_old(wrong):
    world = Society()
    world.do("bob", calls.Retain("30d"))
    world.say("alice", "agent:bob", "young")
    world.inject(ClockJump(wrong, 365 * DAY))
    world.run(10)
    world.say("alice", "agent:bob", "younger")
    world.run(29 * DAY)
    assert world.history("bob", "agent:alice") == ["young", "younger"]
    world.run(3 * DAY)
    assert "young" not in world.history("bob", "agent:alice")


def test_nothing_goes_unless_asked():
    world = Society()
    world.do("bob", calls.Retain("1d"))
    world.do("bob", calls.Retain(None))
    world.say("alice", "agent:bob", "for ever")
    world.run(400 * DAY)
    assert world.history("bob", "agent:alice") == ["for ever"]


@pytest.mark.parametrize("later", [None, "30d"])
def test_a_sweep_stops_deleting_when_its_retention_is_taken_back(later):
    world = Society()
    for number in range(20):
        world.say("alice", "agent:bob", f"old {number}")
    world.run(2 * DAY)
    with shrunken({"endpoint.sweep:PAGE": 2}):
        mend = world.inject(SlowDisk("bob", 0.1))
        world.call("bob", calls.Retain("1d"))
        world.run(until=lambda: tables(world, "bob")["message"] < 20)
        world.do("bob", calls.Retain(later))
        mend()
    assert 10 < len(world.history("bob", "agent:alice")) < 20
    assert tables(world, "bob")["record"] == 20
    assert world.do("bob", calls.Verify()).problems == []


def test_under_steady_traffic_every_table_stops_growing():
    world = Society(alice=GUARDED, bob=GUARDED)
    for name in world.agents:
        world.do(name, calls.Retain("10d"))

    def five_days():
        for text in ("hello", "POISON", "POISON, but released"):
            world.say("carol", "agent:bob", text)
        world.do("bob", calls.Release(world.withheld("bob")[-1].check_id))
        world.say("alice", GROUP, "hello")
        world.ask("carol", GROUP, "POISON", "all_gather", deadline=5)
        world.ask("carol", "agent:bob", "POISON", deadline=5)
        for op in ("gather", "all_gather"):
            id = world.ask("alice", GROUP, "When?", op, deadline=60).operation_id
            world.run(1)
            world.answer("carol", GROUP if op == "all_gather" else "agent:alice", "POISON", id)
        heal = world.inject(RejectedPosts("alice", 1))
        world.ask("alice", "agent:bob", "Rejected?")
        world.run(1)
        heal()
        world.run(100)
        read_all(world, *world.agents)
        world.run(5 * DAY - world.now % DAY + 3600)

    for _ in range(10):
        five_days()
    before = [tables(world, name) for name in world.agents]
    assert before[0]["rejected"] and before[1]["check-held"] and before[1]["request"]
    for _ in range(4):
        five_days()
    assert [tables(world, name) for name in world.agents] == before
    assert all(world.do(name, calls.Verify()).problems == [] for name in world.agents)


def test_a_failure_to_erase_is_told_and_does_not_stop_the_agent():
    world = Society()
    world.say("alice", "agent:bob", "secret")
    read_all(world, "bob")
    call, bob = world.call("bob", calls.Forget("agent:alice")), world.host("bob")
    world.run(until=lambda: bob.commit_in_flight and bob.commit_in_flight.erase)
    heal = world.inject(FullDisk("bob"))
    world.run(until=lambda: not bob.commit_in_flight.erase)
    heal()
    with pytest.raises(ReadError, match=r"not-erased.*disk is full"):
        world.wait(call)
    assert problems(world, "bob") == {"not-erased"}
    restart(world, "bob")
    assert world.run(5, until=lambda: bob.commit_in_flight and bob.commit_in_flight.erase)


@pytest.mark.parametrize("days", [2, 50])
def test_a_restore_neither_repeats_what_is_forgotten_nor_stops_new_posts(days):
    world = Society()
    world.say("alice", "agent:bob", "backed up")
    restore = world.inject(Restore())
    world.do("bob", calls.Retain("1d"))
    for text in ("one", "two", "three", "four"):
        world.say("alice", "agent:bob", text)
    read_all(world, "bob")
    world.run(days * DAY)
    restore()
    world.run(60)
    assert world.do("alice", calls.ReadStatus()).pending == 0
    for text in ("new", "newer"):
        world.say("alice", "agent:bob", text)
        assert world.texts("bob") == [text]
        read_all(world, "bob")
        assert world.do("bob", calls.Verify()).problems == []
        world.run(50 * DAY)
    assert problems(world, "bob") == {"router-restored"}


def test_an_author_says_that_it_cannot_send_again_what_it_has_forgotten():
    world = Society()
    restore = world.inject(Restore())
    world.say("alice", "agent:bob", "lost")
    world.do("alice", calls.Forget("agent:bob"))
    restore()
    world.run(60)
    (problem,) = world.do("alice", calls.ReadStatus()).problems
    assert "cannot be sent again" in problem.detail


def test_a_message_that_waits_to_be_sent_again_outlasts_forgetting():
    world = Society()
    world.do("alice", calls.Resolve("bob"))
    restore = world.inject(Restore())
    world.host("bob").crash()
    world.say("alice", "agent:bob", "lost")
    heal = world.inject(RejectedPosts("alice", 1))
    restore()
    world.run(60)
    world.do("alice", calls.Forget("agent:bob"))
    heal()
    world.run(120)
    world.restart("bob")
    assert world.texts("bob") == ["lost"]
