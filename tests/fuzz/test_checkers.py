"""Runs in which the product does right, and which the invariants once took for failures."""

from moltzap_proto import SendInput, calls
from moltzap_sim import Invariants, LostStore, World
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
