"""Rare runs that a swarm has found, kept here because seeds change as the swarm does."""

from fuzz.cheating import Cheat
from moltzap_proto import Collective, SendInput, calls
from moltzap_proto.limits import DAY
from moltzap_sim import ClockJump, Invariants, LostStore, Partition, World
from moltzap_sim.swarm import swarm
from moltzap_sim.world.happenings import Stored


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


def test_a_fork_is_found_at_a_missed_record_that_a_restore_went_back_to():
    """Carol has a gap, a restore into it and another gap, and then a post from another history."""
    assert not next(swarm([9486])).broken
