"""Rare runs that a swarm has found, kept here because seeds change as the swarm does."""

import pytest

from fuzz.cheating import Cheat
from moltzap_proto import Collective, SendInput, TextPart, calls
from moltzap_proto.limits import DAY
from moltzap_proto.posts.body import Body
from moltzap_proto.posts.post import Head
from moltzap_sim import (
    Bandwidth,
    ClockJump,
    Invariants,
    LostStore,
    Partition,
    RejectedPosts,
    Restore,
    World,
)
from moltzap_sim.router_log import RouterLog
from moltzap_sim.world.happenings import Stored
from tests.firewall.support import GROUP
from tests.sim.deleting import Deleting


def test_an_item_may_be_acknowledged_before_a_rebuild_announces_it():
    world = World()
    invariants = Invariants(world)
    for name in ("alice", "bob"):
        world.add_agent(name)
    world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "Hello"))))
    token = world.wait(world.call("bob", calls.Receive())).delivery_token
    world.inject(LostStore("bob"))()

    def acknowledge_once_it_is_back(name, happening):
        if type(happening) is Stored and any(b"inbox/" in key for key in happening.changes):
            world.call("bob", calls.Acknowledge(token))

    world.observe(acknowledge_once_it_is_back)
    invariants.settle()
    assert world.wait(world.call("bob", calls.ReadStatus())).unread == 0
    invariants.check_at_rest()


def test_an_endpoint_outlives_a_request_of_its_own_with_a_negative_deadline():
    world = World()
    invariants = Invariants(world)
    for name in ("alice", "bob"):
        world.add_agent(name)
    world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "Hello"))))
    cheat = Cheat(world, "bob")
    cheat._append(cheat._request(invariants.facts.log.entries[0], deadline_at=-1))
    world.run(5)
    status = world.wait(world.call("bob", calls.ReadStatus()))
    assert status.connected and "collective-malformed" in [each.kind for each in status.problems]


def test_a_wrong_clock_may_make_an_honest_deadline_too_far():
    world = World()
    invariants = Invariants(world)
    for name in ("alice", "bob"):
        world.add_agent(name)
    world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "Hello"))))
    world.inject(Partition(["alice"], lasts=20))
    world.run(1)
    world.inject(ClockJump("alice", 2 * DAY))
    terms = Collective("gather", 30 * DAY, {"type": "object", "properties": {}})
    world.call("alice", calls.Send(SendInput("agent:bob", "When?", terms)))
    invariants.settle()
    status = world.wait(world.call("bob", calls.ReadStatus()))
    assert [each.kind for each in status.problems] == ["collective-malformed"]
    invariants.check_at_rest()


@pytest.mark.parametrize("forked", [True, False])
def test_a_seen_is_checked_at_a_missed_record_that_a_restore_went_back_to(forked):
    """Only the restore has told carol the hash of record 2, and another gap has followed it."""
    world = Deleting(expire="1m")
    log = RouterLog(world)
    world.say("alice", GROUP, "Taken")
    world.leave("carol")
    world.say("alice", GROUP, "In the backup")
    second, restore = log.entries[-1], world.inject(Restore())
    world.say("alice", GROUP, "Lost")
    world.leave("alice")  # or she would send it again
    world.run(90)
    world.restart("carol")
    world.run(5)
    restore()
    world.run(30)
    world.leave("carol")
    world.say("bob", GROUP, "In the second gap")
    world.run(90)
    world.restart("carol")
    cheat, seen = Cheat(world, "bob"), Head(2, bytes(32)) if forked else second.head
    cheat._append(cheat._message(second, Body([TextPart("After record 2")]), seen=seen))
    assert world.texts("carol") == ["Taken"] + ["After record 2"] * (not forked)
    problems = world.problems("carol").keys() - {"records-missed", "router-restored"}
    assert problems == ({"history-fork"} if forked else set())


def test_a_slow_upload_shows_its_progress_through_a_fault_that_rewrites_it():
    world = World()
    for name in ("alice", "bob"):
        world.add_agent(name)
    world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "Hello"))))
    world.inject(RejectedPosts("alice", 0))
    world.inject(Bandwidth("alice", 8000))
    world.call("alice", calls.Send(SendInput("agent:bob", "x" * 250_000)))
    world.run(60)  # the post takes over 40 s, and a link without progress is dropped after 30
    assert world.link("alice").dials == 1
    assert world.wait(world.call("bob", calls.ReadStatus())).unread == 2
