"""On a slow link, news of a new key or of the router's end queues behind what was sent before."""

import pytest

from moltzap_proto import Collective, CollectiveError, SendInput, calls
from moltzap_sim import Bandwidth, Invariants, Reissue, Restore, World

LINES = {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}}}
NESTED = Collective("gather", 600, {"type": "object", "properties": {"lines": LINES}})


def bob_with_a_backlog(posts):
    world = World(heartbeat=15)
    invariants = Invariants(world)
    for name in ("alice", "bob"):
        world.add_agent(name)
    world.wait(world.call("bob", calls.Send(SendInput("agent:alice", "Hello"))))
    world.inject(Bandwidth("bob", 8000))
    for number in range(posts):
        world.wait(world.call("alice", calls.Send(SendInput("agent:bob", str(number) * 255_000))))
    return world, invariants


def test_a_peer_with_a_new_key_is_taken_neither_for_outdated_nor_for_a_forger():
    world, _ = bob_with_a_backlog(1)
    world.inject(Reissue("alice"))
    world.run(2)
    world.wait(world.call("alice", calls.Advertise("Sells steel.")))
    search = world.call("bob", calls.ReadDirectory())
    question = world.call("bob", calls.Send(SendInput("agent:alice", "Which?", NESTED)))
    with pytest.raises(CollectiveError) as refusal:
        world.wait(question, timeout=200)
    assert [each.reason for each in refusal.value.failure.members] == ["key-changed"]
    assert world.wait(search).items == []
    status = world.wait(world.call("bob", calls.ReadStatus()))
    assert [each.kind for each in status.problems] == ["key-changed"]


def test_a_link_to_a_router_that_was_restored_may_end_long_after():
    world, invariants = bob_with_a_backlog(4)
    world.run(1)
    world.inject(Restore(lasts=1))
    world.run(300)
    status = world.wait(world.call("bob", calls.ReadStatus()))
    assert status.connected and status.unread == 4
    invariants.check()
