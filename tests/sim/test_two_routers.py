"""Two routers on one simulated store, with notifications that come late or never.

Set MOLTZAP_TWO_ROUTER_SEEDS to fuzz more seeds than the suite does.
"""

import os
from collections import defaultdict
from functools import partial

import pytest

from moltzap_proto import (
    Answered,
    Changed,
    Collective,
    CollectiveRequest,
    CollectiveResponse,
    CollectiveResult,
    EndpointMachine,
    Multicast,
    Notice,
    RouterMachine,
    SendInput,
    calls,
    render_content,
)
from moltzap_proto.router.follower import SWEEP_INTERVAL, Follower
from moltzap_sim import ClockSkew, Crash, Delay, FailingDisk, Pause, Reset, SlowDisk, Stall, World
from moltzap_sim.world.happenings import Stored
from moltzap_sim.world.registrar import URL
from moltzap_sim.world.wire import Link
from moltzap_sim.world.world import EPOCH

ROUTERS = ["router", "router-2"]
NAMES = ["ann", "ben", "cat", "dan"]
GROUP = "group:" + ",".join(NAMES)
FORM = {"type": "object", "properties": {"echo": {"type": "string"}}}
SEEDS = int(os.environ.get("MOLTZAP_TWO_ROUTER_SEEDS", 12))


class TwoRouters(World):
    """A share `loss` of notifications is lost. Agents take turns to get the first or the second."""

    def __init__(self, seed=0, *, loss=0.0, faults=(), names=NAMES, **limits):
        self.loss, self._limits = loss, limits
        super().__init__(seed, heartbeat=15)
        second = self._add_host(ROUTERS[1], RouterMachine)
        second.disk.store = self.router.disk.store
        second.link = Link(self.schedule, self.random, second, float("inf"))  # `Pause` wants one
        second.start()
        self.routers = [self.router, second]
        self.observe(self._notify)
        for index, name in enumerate(names):
            self.add_agent(name).link.router = self.routers[index % 2]
        for fault in faults:
            self.inject(fault)

    def add_twin(self, name, router):
        """A second process with the same agent's key."""
        machine = partial(
            EndpointMachine,
            name=name,
            secret=self.secrets[name],
            server_url=URL,
            router_id=self.router_id,
        )
        twin = self._add_host("twin", machine)
        twin.link = Link(self.schedule, self.random, router, float("inf"))
        twin.start()

    def ask(self, name, request):
        return self.wait(self.call(name, request), 600)

    def _add_host(self, name, machine):
        if name in ROUTERS:
            machine = partial(machine, shared=True, **self._limits)
        return super()._add_host(name, machine)

    def _notify(self, name, happening):
        if name in ROUTERS and isinstance(happening, Stored) and self.random.random() >= self.loss:
            other = self.routers[1 - ROUTERS.index(name)]
            event = Changed(list(happening.changes) if self.random.random() < 0.9 else None)
            self.schedule.after(self.random.expovariate(200), partial(self._ring, other, event))

    def _ring(self, router, event):
        router.feed(event)
        router.flush()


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
        world.link(name).router = world.routers[1]
    world.run(1)
    for name in (names[0], names[-1]):
        world.ask("ann", calls.Send(SendInput(f"agent:{name}", "hello")))
        assert world.ask(name, calls.Receive(timeout=SWEEP_INTERVAL + 0.1))


@pytest.mark.parametrize("loss", [0, 1])
@pytest.mark.parametrize("skew", [-3600, 3600])
def test_the_later_connection_wins_whatever_the_routers_clocks(loss, skew):
    world = TwoRouters(loss=loss, faults=[ClockSkew("router-2", skew)])
    world.run(1)
    world.add_twin("ann", world.routers[1])
    world.run(SWEEP_INTERVAL + 1 if loss else 0.2)
    for _ in range(2):
        first, twin = (world.ask(name, calls.ReadStatus()) for name in ("ann", "twin"))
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


def random_fault(rng, at):
    router, agent = rng.choice(ROUTERS), rng.choice(NAMES)
    lasting = {"lasts": rng.choice([0.01, 0.3, 4, 40]), "steps": rng.randrange(40), "at": at}
    return rng.choice(
        [
            [Crash(router, **lasting)],
            [Crash(router, **lasting), ClockSkew(router, rng.uniform(-5, 5), at=at)],
            [Pause(router, **lasting)],
            [SlowDisk(router, rng.choice([0.01, 0.5]), **lasting)],
            [FailingDisk(router, 0.3, **lasting)],
            [FailingDisk(each, **lasting) for each in ROUTERS],  # the database restarts
            [Reset(agent, rng.choice(["up", "down", "both"]), **lasting)],
            [Stall(agent, rng.choice(["up", "down"]), **lasting)],
            [Delay(agent, 0.5, **lasting)],
        ]
    )


def fuzz(seed):
    limits = {"post_rate": 2} if seed % 4 == 3 else {}
    world = TwoRouters(seed, loss=[0, 0.3, 1][seed % 3], **limits)
    rng = world.random_for("script")
    items = defaultdict(list)
    sent = defaultdict(list)
    sends, stamps = [], []

    def listen(name):
        def received():
            item = call.outcome().item
            items[name].append(item)
            if isinstance(item, CollectiveRequest) and rng.random() < 0.9:
                world.call(name, answer(item))
            listen(name)

        call = world.call(name, calls.Receive())
        call.wake = received

    def act(number):
        name = rng.choice(NAMES)
        world.link(rng.choice(NAMES)).router = rng.choice(world.routers)  # as a balancer would
        if rng.random() < 0.3:
            collective = Collective("all_gather", rng.choice([1, 3, 200]), FORM)
            sends.append(world.call(name, calls.Send(SendInput(GROUP, str(number), collective))))
        else:
            sent[f"agent:{name}"].append(str(number))
            sends.append(world.call(name, calls.Send(SendInput(GROUP, str(number)))))

    def watch(name, happening):
        if isinstance(happening, Notice) and happening.topic == "appended":
            stamps.extend((r.sequence, r.stamp) for r in happening.value.get("ann", ()))

    world.observe(watch)
    for name in NAMES:  # everyone learns everyone's card, so that no later send can be refused
        sent[f"agent:{name}"].append("hello")
        world.ask(name, calls.Send(SendInput(GROUP, "hello")))
        listen(name)
    at = world.now
    for number in range(40):
        at += rng.choice([0, 0.001, 0.05, 2])
        world.schedule.at(at, partial(act, number))
        if rng.random() < 0.3:
            world.plan(random_fault(rng, at))
    world.run(at + 330 - world.now)  # and from here on, nothing asks a router to look

    operations = {id for call in sends if (id := call.outcome().operation_id)}
    agreed = {}
    for name in NAMES:
        heard = defaultdict(list, {f"agent:{name}": sent[f"agent:{name}"]})
        for item in items[name]:
            if isinstance(item, Multicast):
                heard[item.message.sender].append(render_content(item.message.content))
        assert heard == sent
        ends = [item for item in items[name] if not isinstance(item, Multicast | CollectiveRequest)]
        assert len(ends) == len({item.id for item in ends})
        results = {item.id: item for item in ends if isinstance(item, CollectiveResult)}
        assert agreed.setdefault("results", results) == results
        operations -= {item.id for item in ends}
        assert world.ask(name, calls.ReadStatus()).connected
        assert not world.ask(name, calls.Verify()).problems
    assert not operations
    assert len(dict(stamps)) == len(stamps)
    assert sorted(stamps) == sorted(stamps, key=lambda pair: pair[::-1])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_faults_lose_nothing_double_nothing_and_keep_agreement(seed):
    fuzz(seed)


def test_the_fuzzer_notices_a_router_that_trusts_notifications(monkeypatch):
    def without_sweeping(follower):
        follower._unswept = []
        return next_names(follower)

    next_names = Follower._next_names
    monkeypatch.setattr(Follower, "_next_names", without_sweeping)
    with pytest.raises(AssertionError):
        for seed in range(2, 30, 3):
            fuzz(seed)
