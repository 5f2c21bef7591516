"""Computers sleep and clocks are set wrong, and no question, key or promise of time suffers."""

import json
import re

import pytest

from moltzap_proto import Collective, CollectiveRequest, Report, SendInput, calls
from moltzap_sim import ClockSkew, Crash, Partition, Suspend, World
from moltzap_sim.world.world import EPOCH

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
HOUR, DAY = 3600, 86400


def pair(**options):
    """Alice and Bob, who have met. `log` has the routers' problems."""
    world = World(**options)
    world.add_agent("alice")
    world.add_agent("bob")
    world.log = []

    def note(name, happening):
        if name.startswith("router") and isinstance(happening, Report):
            world.log.append(happening.problem)

    world.observe(note)
    send(world, "hello")
    return world


def ask(world, name, request):
    return world.wait(world.call(name, request), timeout=1000)


def send(world, text, collective=None, key=None):
    return ask(world, "alice", calls.Send(SendInput("agent:bob", text, collective), key))


def question(world):
    return send(world, "Lunch?", Collective("gather", HOUR, FORM))


def inbox(world):
    """Bob's items, once all has settled, without the first hello."""
    world.run(60)
    return [delivery.item for delivery in ask(world, "bob", calls.ReadInbox()).items[1:]]


def true_time(world):
    return (EPOCH + world.now) * 1000


@pytest.mark.parametrize("offline", [False, True])
def test_a_question_asked_after_a_sleep_reaches_its_member(offline):
    world = pair()
    world.inject(Suspend("alice", lasts=8 * HOUR))
    world.run(8 * HOUR)
    if offline:
        world.inject(Partition(["alice"], lasts=20))
    question(world)
    (request,) = inbox(world)
    assert request.deadline_at == pytest.approx(true_time(world) + HOUR * 1000, abs=90_000)


def test_a_gather_that_fell_due_in_a_sleep_ends_on_waking():
    world = pair()
    id = question(world).operation_id
    world.inject(Suspend("alice", lasts=8 * HOUR))
    world.run(8 * HOUR)
    assert ask(world, "alice", calls.Result(id, timeout=2)).item.closed_by == "deadline"


@pytest.mark.parametrize("step", [-8 * DAY, 8 * DAY])
@pytest.mark.parametrize("whose", ["alice", "bob"])
def test_a_step_of_an_agents_clock_moves_no_deadline(whose, step):
    world = pair()
    question(world)
    world.inject(ClockSkew(whose, step))
    question(world)
    requests = inbox(world)
    assert [type(request) for request in requests] == [CollectiveRequest] * 2
    assert requests[1].deadline_at - requests[0].deadline_at < 2000
    assert len(ask(world, "bob", calls.ReadOpenRequests()).items) == 2
    assert ask(world, "alice", calls.ReadStatus()).unread == 0  # neither gather has ended


def test_a_wrong_clock_that_is_corrected_offline_leaves_no_trace():
    world = pair()
    world.inject(Partition(["alice"], lasts=30))
    world.inject(ClockSkew("alice", 300 * DAY, lasts=1))
    world.run(2)
    question(world)
    (request,) = inbox(world)
    assert request.deadline_at < true_time(world) + HOUR * 1000


@pytest.mark.parametrize("restart", [False, True])
def test_a_key_used_offline_on_a_slow_clock_lasts_its_seven_days(restart):
    world = pair()
    world.inject(Crash("alice", lasts=9 * DAY))
    world.inject(ClockSkew("alice", -8 * DAY))
    world.run(9 * DAY - 1)
    world.inject(Partition(["alice"], lasts=20))
    world.run(2)
    first = send(world, "once", key="k")
    if restart:
        world.inject(Crash("alice", lasts=1))
    world.run(6.9 * DAY)
    send(world, "this sweeps out the keys that have expired")
    assert send(world, "once", key="k").post_id == first.post_id
    world.run(0.2 * DAY)
    assert send(world, "once", key="k").post_id != first.post_id


@pytest.mark.parametrize("sweeps", [False, True])
def test_a_leap_of_the_routers_clock_does_not_shorten_a_keys_life(sweeps):
    world = pair()
    first = send(world, "once", key="k")
    world.inject(ClockSkew("router", 2 * DAY))
    world.run(6.9 * DAY)
    if sweeps:
        send(world, "this sweeps out the keys that have expired")
    assert send(world, "once", key="k").post_id == first.post_id
    world.run(0.2 * DAY)
    assert send(world, "once", key="k").post_id != first.post_id


def test_a_router_that_slept_stamps_the_true_time():
    world = pair()
    world.inject(Suspend("router", lasts=600))
    world.run(660)
    send(world, "good morning")
    sent_at = true_time(world)
    assert inbox(world)[0].message.sent_at == pytest.approx(sent_at, abs=1000)
    assert "clock-leapt" in [problem.kind for problem in world.log]


@pytest.mark.parametrize("routers", [1, 2])
def test_agents_learn_at_once_that_the_routers_clock_has_leapt(routers):
    world = pair(routers=routers)
    world.inject(ClockSkew(world.routers[-1].name, 8 * HOUR))
    world.run(12)
    question(world)
    assert [type(item) for item in inbox(world)] == [CollectiveRequest]


@pytest.mark.parametrize("restart", [False, True])
def test_a_router_that_once_ran_ahead_stays_there_and_says_so(restart):
    world = pair()
    correct = world.inject(ClockSkew("router", 365 * DAY))
    world.run(1)
    send(world, "from next year")
    if restart:
        world.inject(Crash("router", lasts=1))
    correct()
    world.run(5)
    send(world, "after that")
    first, second = (item.message.sent_at for item in inbox(world))
    assert 0 < second - first < 10_000
    assert "ahead" in world.log[-1].kind and re.search("36[45] days", world.log[-1].detail)


def test_the_time_in_hello_does_not_go_back_across_a_restart():
    world = pair()
    times = []

    def note(message):
        times.extend(filter(None, [json.loads(message).get("result", {}).get("time")]))
        return [message]

    world.link("bob").down.rewriters.append(note)
    world.run(HOUR)  # in which nothing is written
    world.inject(Crash("bob", lasts=0))
    world.run(1)
    world.inject(Crash("router", lasts=1))
    world.inject(ClockSkew("router", -HOUR / 2))
    world.run(60)
    assert len(times) == 2 and times[0] <= times[1]
