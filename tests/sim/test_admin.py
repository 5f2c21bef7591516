"""The operator's calls in the simulator: visits, invites, and a store that fails under them."""

import pytest

from moltzap_proto import calls
from moltzap_proto.admin.agents import ListAgents
from moltzap_proto.admin.base import AdminError
from moltzap_proto.admin.invites import MakeInvite
from moltzap_proto.router.visits import RENEW_EVERY
from moltzap_sim import World
from moltzap_sim.world.world import EPOCH


def do(world, name, request):
    return world.wait(world.call(name, request), 600)


def visits(world, router="router"):
    """Each agent's last visit in whole minutes of the run, its link version, and if it is here."""
    return {
        each.name: (round((each.last_visit / 1000 - EPOCH) / 60), each.link_version, each.connected)
        for each in do(world, router, ListAgents()).agents
    }


def test_a_visit_lasts_until_the_agent_or_the_router_stops():
    world = World()
    world.first_release.add("bob")
    alice, bob = world.add_agent("alice"), world.add_agent("bob")
    world.run(600)
    bob.stop()
    world.run(600)
    assert visits(world) == {"alice": (20, 2, True), "bob": (10, 1, False)}
    world.router.stop()
    world.run(1)
    alice.stop()
    world.run(600)
    world.restart("router")
    assert visits(world) == {"alice": (20, 2, False), "bob": (10, 1, False)}


def test_routers_that_share_a_store_know_of_each_others_visitors():
    world = World(routers=2)
    world.add_agent("alice").link.routers = [world.router]
    world.run(2 * RENEW_EVERY + 20)
    assert visits(world, "router-2") == {"alice": (10, 2, None)}


def test_a_full_disk_fails_the_operators_call_and_not_the_router():
    world = World()
    do(world, "router", calls.Ready())
    world.router.disk.full += 1
    with pytest.raises(AdminError, match="full"):
        do(world, "router", MakeInvite())
    world.router.disk.full -= 1
    assert world.router.up and do(world, "router", MakeInvite()).single_use
