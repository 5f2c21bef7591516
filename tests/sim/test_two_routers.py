"""Two routers on one simulated store, with notifications that come late or never."""

import pytest

from moltzap_proto import Answered, Collective, CollectiveResponse, SendInput, calls
from moltzap_proto.router.follower import SWEEP_INTERVAL
from moltzap_sim import ClockSkew, LostNotifications, SecondProcess, World
from moltzap_sim.world.world import EPOCH

ROUTERS = ["router", "router-2"]
NAMES = ["ann", "ben", "cat", "dan"]
GROUP = "group:" + ",".join(NAMES)
FORM = {"type": "object", "properties": {"echo": {"type": "string"}}}


class TwoRouters(World):
    """A share `loss` of notifications is lost. Agents take turns to get the first or the second."""

    def __init__(self, *, loss=0.0, faults=(), names=NAMES):
        super().__init__(heartbeat=15, routers=2)
        for index, name in enumerate(names):
            self.add_agent(name).link.routers = [self.routers[index % 2]]
        for fault in (LostNotifications(loss), *faults):
            self.inject(fault)

    def ask(self, name, request):
        return self.wait(self.call(name, request), 600)


def delivery_time(world):
    world.run(1)
    began = world.now
    world.call("ann", calls.Send(SendInput("agent:ben", "hello")))
    world.ask("ben", calls.Receive())
    return world.now - began


def test_a_notification_makes_delivery_quick_and_a_sweep_makes_it_certain():
    assert delivery_time(TwoRouters()) < 0.1
    assert 1 < delivery_time(TwoRouters(loss=1)) < SWEEP_INTERVAL


def test_a_sweep_reaches_every_one_of_many_agents():
    names = [f"agent-{number}" for number in range(260)]
    world = TwoRouters(loss=1, names=["ann", *names])
    for name in names:
        world.link(name).routers = [world.routers[1]]
    world.run(1)
    for name in (names[0], names[-1]):
        world.ask("ann", calls.Send(SendInput(f"agent:{name}", "hello")))
        assert world.ask(name, calls.Receive(timeout=SWEEP_INTERVAL + 0.1))


@pytest.mark.parametrize("loss", [0, 1])
@pytest.mark.parametrize("skew", [-3600, 3600])
def test_the_later_connection_wins_whatever_the_routers_clocks(loss, skew):
    world = TwoRouters(loss=loss, faults=[ClockSkew("router-2", skew)])
    world.run(1)
    world.second_host("ann").link.routers = [world.routers[1]]
    world.inject(SecondProcess("ann"))
    world.run(SWEEP_INTERVAL + 1 if loss else 0.2)
    for _ in range(2):
        first, twin = (world.ask(name, calls.ReadStatus()) for name in ("ann", "ann#2"))
        assert (first.connected, first.problems[-1].kind, twin.connected) == (
            False,
            "replaced",
            True,
        )
        world.run(100)


@pytest.mark.parametrize("ahead", ROUTERS)
def test_a_deadline_lasts_as_long_whichever_router_is_ahead(ahead):
    world = TwoRouters(loss=1, faults=[ClockSkew(ahead, 3600)])
    world.run(1)
    began = world.now
    asked = world.call("ann", calls.Ask(SendInput(GROUP, "?", Collective("all_gather", 60, FORM))))
    request = world.ask("ben", calls.Receive()).item
    assert request.deadline_at / 1000 == pytest.approx(EPOCH + 3600 + began + 60, abs=0.1)
    world.ask("ben", answer(request))
    result = world.wait(asked, 600)
    assert world.now - began == pytest.approx(60, abs=0.1)
    assert result.outcomes[0].outcome == Answered({"echo": "?"})


def answer(request):
    response = CollectiveResponse("accept", {"echo": request.question}, request.id)
    return calls.Send(SendInput(request.to, collective_response=response))
