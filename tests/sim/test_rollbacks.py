"""A router's store goes back while it runs. It notices, and whoever lost a post is told."""

import pytest

from moltzap_proto import Report, SendInput, calls
from moltzap_sim import Crash, FailedCommit, Rollback, World


def world_of(*names, **options):
    world = World(**options)
    world.log = []

    def note(name, happening):
        if name.startswith("router") and isinstance(happening, Report):
            world.log.append(f"{happening.problem.kind}: {happening.problem.detail}")

    world.observe(note)
    for name in names:
        world.add_agent(name)
    return world


def attach(world, agent, router):
    world.link(agent).routers = [world.routers[router]]


def send(world, name, to, text):
    return world.wait(world.call(name, calls.Send(SendInput(f"agent:{to}", text))), timeout=60)


def status(world, name):
    found = world.wait(world.call(name, calls.ReadStatus()))
    return found.connected, [problem.kind for problem in found.problems]


def texts(world, name):
    deliveries = world.wait(world.call(name, calls.ReadInbox())).items
    return [delivery.item.message.content[0].text for delivery in deliveries]


@pytest.mark.parametrize("routers", [1, 2])
def test_those_who_hold_a_lost_post_stop_and_the_rest_carry_on(routers):
    world = world_of("alice", "bob", "carol", "dave", routers=routers)
    send(world, "carol", "dave", "before")
    restore = world.inject(Rollback())
    send(world, "alice", "bob", "lost")
    world.run(1)
    restore()
    send(world, "carol", "dave", "after")
    world.run(20)
    assert status(world, "alice") == status(world, "bob") == (False, ["feed-mismatch"])
    assert status(world, "carol") == status(world, "dave") == (True, [])
    assert texts(world, "dave") == ["before", "after"]
    assert any(line.startswith("store-went-back") for line in world.log)


def test_the_author_is_told_when_the_reader_comes_for_a_lost_post():
    world = world_of("alice", "bob")
    world.inject(Crash("bob", lasts=10))
    restore = world.inject(Rollback())
    assert not send(world, "alice", "bob", "lost").pending
    restore()
    world.run(20)
    assert status(world, "alice") == (False, ["feed-mismatch"])


@pytest.mark.parametrize("refills", [0, 1, 2])
def test_a_router_that_only_read_the_lost_post_notices_too(refills):
    """Its own transactions are all there, and new posts may have taken the lost one's place."""
    world = world_of("alice", "bob", "carol", routers=2)
    for agent, router in ("alice", 0), ("carol", 0), ("bob", 1):
        attach(world, agent, router)
    world.run(1)
    restore = world.inject(Rollback())
    send(world, "alice", "bob", "lost")
    world.run(1)
    world.inject(Crash("router", lasts=0))  # the one that wrote it remembers nothing
    restore()
    for number in range(refills):
        send(world, "carol", "bob", f"in its place {number}")
    world.run(20)
    assert status(world, "bob") == (False, ["feed-mismatch"])
    assert texts(world, "bob") == ["lost"]
    assert any("has gone back" in line for line in world.log)


@pytest.mark.parametrize("kept", [False, True])
def test_a_commit_that_failed_is_no_rollback(kept):
    world = world_of("alice", "bob")
    send(world, "alice", "bob", "one")
    world.inject(FailedCommit("router", kept))
    send(world, "alice", "bob", "two")
    world.run(20)
    assert texts(world, "bob") == ["one", "two"]
    assert not any("gone back" in line for line in world.log)
