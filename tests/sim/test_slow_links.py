"""A link that moves bytes makes progress, down to 8 KB/s and up to 2 s each way."""

import pytest

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveResponse,
    Notice,
    Report,
    SendError,
    SendInput,
    calls,
)
from moltzap_sim import Bandwidth, Crash, Delay, Stall, World

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
LARGE = 250_000  # as a post, it takes 42 s at the slowest rate: longer than any timer


def pair(**options):
    """Alice and Bob, with real pings. `troubles` lists every lost connection and problem."""
    world = World(heartbeat=15, **options)
    world.add_agent("alice")
    world.add_agent("bob")
    world.troubles = []

    def note(name, happening):
        lost = isinstance(happening, Notice) and happening.topic == "disconnect"
        if lost or isinstance(happening, Report):
            world.troubles.append((name, happening))

    world.observe(note)
    return world


def slow_down(world, agent):
    world.inject(Bandwidth(agent, 8000))
    world.inject(Delay(agent, 2))


def ask(world, name, request):
    return world.wait(world.call(name, request), timeout=1000)


def send(world, name, to, text):
    return ask(world, name, calls.Send(SendInput(f"agent:{to}", text)))


@pytest.mark.parametrize("slow", [["alice"], ["bob"]])
@pytest.mark.parametrize("sizes", [[LARGE] * 2, [9000] * 60])
def test_a_backlog_crosses_on_one_connection(slow, sizes):
    world = pair()
    send(world, "alice", "bob", "hello")
    for agent in slow:
        slow_down(world, agent)
    for size in sizes:
        world.call("alice", calls.Send(SendInput("agent:bob", "x" * size)))
    world.run(1)
    ask(world, "alice", calls.Flush())
    assert ask(world, "bob", calls.CatchUp())
    assert ask(world, "bob", calls.ReadStatus()).unread == 1 + len(sizes)
    assert world.troubles == []


def test_a_first_send_waits_for_the_dial_and_the_cards():
    world = pair()
    slow_down(world, "alice")
    assert not send(world, "alice", "bob", "hello").pending
    assert world.troubles == []


def test_a_look_up_waits_behind_a_long_feed():
    world = pair()
    world.add_agent("carol")
    slow_down(world, "bob")
    send(world, "alice", "bob", "x" * LARGE)
    send(world, "bob", "carol", "hello")
    assert world.now > 40
    assert world.troubles == []


@pytest.mark.parametrize("dialling", [False, True])
def test_a_send_still_gives_up_soon_on_a_link_that_moves_nothing(dialling):
    world = pair()
    world.run(0 if dialling else 1)
    world.inject(Stall("alice"))
    with pytest.raises(SendError, match="network-unavailable"):
        send(world, "alice", "bob", "hello")
    assert world.now <= (10 if dialling else 7)  # a new store waits for its first dial to fail


def test_a_link_that_dies_in_the_middle_of_a_message_is_given_up():
    world = pair()
    send(world, "alice", "bob", "hello")
    slow_down(world, "alice")
    send(world, "alice", "bob", "x" * LARGE)
    world.inject(Stall("alice"))
    world.run(31)
    assert not ask(world, "alice", calls.ReadStatus()).connected


@pytest.mark.parametrize("uploading", [False, True])
def test_a_due_gather_waits_for_answers_that_are_on_their_way(uploading):
    world = pair()
    question = SendInput("agent:bob", "Which day?", Collective("gather", 6, FORM))
    id = ask(world, "alice", calls.Send(question)).operation_id
    heal = world.inject(Stall("alice"))
    if uploading:
        world.call("alice", calls.Send(SendInput("agent:bob", "x" * LARGE)))
    else:
        send(world, "bob", "alice", "x" * LARGE)
    world.run(0.1)
    world.inject(Crash("alice", lasts=10))
    answer = CollectiveResponse("accept", {"day": "Tuesday"})
    ask(world, "bob", calls.Send(SendInput("agent:alice", collective_response=answer)))
    heal()
    slow_down(world, "alice")
    world.run(11)
    result = ask(world, "alice", calls.Result(id)).item
    assert result.outcomes[0].outcome == Answered({"day": "Tuesday"})
    ask(world, "alice", calls.Flush())
    assert "alice" not in dict(world.troubles)


def test_markers_do_not_use_up_the_post_rate():
    world = pair(router_options={"post_rate": 10})
    send(world, "alice", "bob", "x" * LARGE)  # 62 units, and 20 more if its markers counted
    assert ask(world, "alice", calls.CatchUp(timeout=6.5))


def test_a_script_that_reads_once_and_leaves_gets_a_large_post():
    world = pair()
    world.run(1)
    world.host("bob").crash()
    send(world, "alice", "bob", "x" * LARGE)
    slow_down(world, "bob")
    world.restart("bob")
    assert len(ask(world, "bob", calls.ReadInbox())) == 1


def test_a_script_that_sends_once_and_leaves_gets_its_post_out():
    world = pair()
    send(world, "alice", "bob", "Now the cards are pinned")
    world.host("alice").crash()
    slow_down(world, "alice")
    world.restart("alice")
    assert not send(world, "alice", "bob", "Hello").pending
