"""What a client is told while its daemon is gone, frozen or ousted, and how it goes on after."""

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_sim import Crash, Partition, Pause, SecondProcess

from .rig import TOKEN, expect

FORM = {"type": "object", "properties": {}}


def try_restarts(world, random):
    world.add_client("later", TOKEN)
    world.ask("later", calls.Attach())
    for delivery in world.ask("bob", calls.ReadInbox()):
        world.ask("bob", calls.Acknowledge(delivery.delivery_token))
    tries = [_try_gone, _try_in_doubt, _try_ousted, _try_holding, _try_waits, _try_giving_up]
    random.choice(tries)(world, random)


def _send(world, text, key=None, **rest):
    call = world.call("later", calls.Send(proto.SendInput("agent:alice", text, **rest), key))
    world.run(200, until=lambda: call.done)
    return call


def _count(world, text):
    world.run(35)
    return [each.text for each in world.ask("alice", calls.ReadHistory("agent:bob"))].count(text)


def _try_gone(world, random):
    """A call waits 15 s for a daemon that is gone. All that a send holds must cross to it."""
    lasts = random.choice([14, 16])
    world.inject(Crash("bob", lasts=lasts))
    world.run(0.1)
    call = _send(world, "gone", data=[1], metadata={"a": "b"})
    due = None if lasts < 15 else "network-unavailable"
    expect(f"a send over {lasts} s", getattr(call.error, "reason", None), due)
    expect("its posts", _count(world, "gone"), int(not due))
    if not due:
        last = world.ask("alice", calls.ReadHistory("agent:bob")).items[-1]
        expect("what it carried", (last.data, last.metadata), ([1], {"a": "b"}))


def _try_in_doubt(world, random):
    """A send that the daemon may have taken says so, and gives the key that makes a repeat safe."""
    _send(world, "first")
    terms = proto.Collective("gather", 0, FORM)
    for input in proto.SendInput("agent:alice", ""), proto.SendInput("agent:alice", "?", terms):
        got = world.ask("later", calls.Send(input, failure_delivery="inbound"))
        expect("whether a refusal is an item", isinstance(got, proto.SendResult), bool(input.text))
    if random.random() < 0.5:
        world.inject(Partition(["bob"], lasts=5))
        world.plan([Crash("bob", at=world.now + 1, lasts=60)])
    else:
        world.inject(Pause("bob", lasts=100))
    error = _send(world, "doubt").error
    expect("a send in doubt", getattr(error, "reason", None), "outcome-unknown")
    world.run(100)
    expect("its repeat", _send(world, "doubt", error.idempotency_key).error, None)
    expect("its posts", _count(world, "doubt"), 1)


def _try_ousted(world, random):
    """A daemon that was replaced dials again when it is used, and not when it is only looked at."""
    world.inject(SecondProcess("bob", lasts=1))
    for _ in range(2):
        world.run(40)
        expect("an ousted daemon's link", world.ask("later", calls.ReadStatus()).connected, False)
    expect("a send through it", _send(world, "back").error, None)
    expect("its posts", _count(world, "back"), 1)


def _try_holding(world, random):
    """A worker keeps its item across a daemon's restart, and only its death is an attempt."""
    world.add_client("other", TOKEN)
    world.ask("other", calls.Attach())
    world.ask("alice", calls.Send(proto.SendInput("agent:bob", "work")))
    receive = calls.Receive("me", worker=True, attempts=5)
    world.ask("later", receive)
    first, second = world.call("later", receive), world.call("other", receive)
    world.run(1)
    world.inject(Crash("bob", lasts=random.choice([0.01, 3])))
    world.run(10)
    expect("who got the held item", (first.done, second.done), (False, False))
    if dies := random.random() < 0.5:
        world.host("later").crash()
    else:
        world.call("later", calls.StopListening("me"))
    world.run(1)
    expect("the next attempt", getattr(second.value, "attempt", None), 1 + dies)


def _try_waits(world, random):
    """A wait keeps its time limit across a restart, and one without a limit outlasts any."""
    question = proto.SendInput("agent:alice", "When?", proto.Collective("gather", 100, FORM))
    asking, began = world.call("later", calls.Ask(question)), world.now
    waits = [calls.ReadInbox(20), calls.Receive("me", timeout=20)]
    waiting = world.call("later", random.choice(waits))
    world.plan([Crash("bob", at=began + at, lasts=10) for at in (3, 50)])
    world.run(60, until=lambda: waiting.done)
    expect("the seconds of a wait", round(world.now - began), 20)
    world.run(100)
    expect("a question", getattr(asking.value, "closed_by", asking.error), "deadline")
    expect("what is left of it", world.ask("bob", calls.ReadStatus()).unread, 0)


def _try_giving_up(world, random):
    """What a cancelled call would have taken goes to somebody else, at no cost of an attempt."""
    world.add_client("other", TOKEN)
    world.ask("other", calls.Attach())
    question = proto.SendInput("agent:alice", "When?", proto.Collective("gather", 3, FORM))
    receive = calls.Receive("me", worker=True, attempts=5)
    abandoned = [world.call("later", request) for request in (calls.Ask(question), receive)]
    world.run(1)
    for call in abandoned:
        world.cancel(call)
    world.run(3)
    got = world.ask("other", calls.Receive("me", worker=True, attempts=5, timeout=1))
    expect("the attempt at the result", getattr(got, "attempt", got), 1)
    world.call("other", calls.Retry(got.delivery_token))
    expect("its retry", world.ask("other", receive).attempt, 2)
