"""Sends that do not wait for the router, and the bound on how many of them can be on their way."""

from moltzap_proto import SendInput, calls
from moltzap_sim import Stall, World


def test_a_send_waits_after_all_once_the_window_is_full():
    world = World(0)
    world.add_agent("alice")
    world.add_agent("bob")

    def seconds_to_send(wait):
        start = world.now
        world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "hi"), wait=wait)))
        return world.now - start

    seconds_to_send(wait=True)
    world.inject(Stall("alice", lasts=10))
    assert sum(seconds_to_send(wait=False) for _ in range(256)) < 1
    assert seconds_to_send(wait=False) >= 5
    world.wait(world.call("alice", calls.Flush()))
    world.run(1)
    assert world.wait(world.call("bob", calls.ReadStatus())).unread == 258
