"""Owners who forget: now and then amid a seed's traffic, and for months after its end."""

from collections import Counter
from functools import partial

import moltzap_proto as proto
from moltzap_proto import calls

from ..dishonest import DishonestRouter
from ..invariants import InvariantError, Invariants
from ..invariants.checker import Facts
from ..world import faults
from ..world.world import World
from .scenario import DAY, Scenario, moments

_WORDS = b"'s secret number"  # in every text that a swarm's hosts send
# Once everything has grown old, these tables have a row for each conversation, and those have none.
_PER_CONVERSATION = ("trace", "stamp")
_GONE = (
    "record",
    "message",
    "message-late",
    "ending",
    "request",
    "request-id",
    "rejected",
    "sweeping-met",
)
# The faults after which the router's log is still the whole story, which a lying router retells.
_PLAIN = {
    *("delay", "jitter", "fragment", "reset", "stall", "partition", "bandwidth", "lost-store"),
    *("crash", "power-cut", "pause", "clean-stop", "suspend", "clock-jump"),
    *("slow-disk", "failing-disk", "full-disk", "failed-commit"),
}


def plan_forgetting(world: World, scenario: Scenario) -> None:
    """Each call comes just after the sends, or amid them, or once deadlines have passed."""
    random, seconds = world.random_for("forgetting"), scenario.seconds
    for _ in range(random.choice([2, 6, 15])):
        name = random.choice(scenario.names[:5])
        others = [other for other in scenario.names if other != name]
        at = random.choice([*moments(seconds), seconds + 30]) + random.choice([0.003, 0.02, 1.5])
        if random.random() < 0.7:
            names = random.sample(others, random.choice([1, len(others)]))
            forget = calls.Forget(f"group:{','.join(names)}")
            world.schedule.at(at, partial(world.call, name, forget))
        else:
            world.schedule.at(at, partial(world.call, name, calls.Retain(random.choice([1, 10]))))
            # A short retention sweeps so often that days of it would be slow to run.
            world.schedule.at(at + 20, partial(world.call, name, calls.Retain(None)))


def age_and_replay(invariants: Invariants, scenario: Scenario) -> None:
    """Let everything grow old under a retention, and then have the router replay it.

    One agent is away all that time with posts in its outbox, which must not be taken for replays.
    """
    facts = invariants.facts
    world, (away, reader, *_) = facts.world, scenario.names
    if not (scenario.idles_freely and facts.faults <= _PLAIN and not scenario.router_options):
        return
    _say(facts, away, reader, "goodbye")
    heal = world.inject(faults.Partition([away]))
    due = [_say(facts, away, reader, f"late word {number}") for number in range(5)]
    world.host(away).crash()
    for _ in range(3):
        _say(facts, reader, away, "are you there?")
    facts.ask(reader, calls.Retain(10 * DAY))
    for delivery in list(facts.read_all(reader, calls.ReadInbox())):
        facts.ask(reader, calls.Acknowledge(delivery.delivery_token))
    world.run(40 * DAY)
    _check_nothing_is_left(facts, reader)

    world.host(reader).crash()  # so that only its store can see through a replay
    world.restart(reader)
    shown: list[str] = []

    def note(name: str, happening: object) -> None:
        match happening:
            case proto.Notice("delivery", proto.Delivery(item=proto.Multicast(message))):
                shown.extend([message.post_id] if name == reader else [])

    world.observe(note)
    world.inject(DishonestRouter(reader, ["replay"], 1))
    heal()
    world.restart(away)
    world.run(60)
    invariants.check()
    if [id for id in shown if id in due] != due:
        raise InvariantError("exactly-once", f"after months, {reader} got {shown} for {due}")


def _say(facts: Facts, name: str, to: str, text: str) -> str:
    post_id: str = facts.ask(name, calls.Send(proto.SendInput(f"agent:{to}", text))).post_id
    return post_id


def _check_nothing_is_left(facts: Facts, name: str) -> None:
    rows = facts.world.host(name).disk.rows
    if worded := [key for key, row in rows.items() if _WORDS in row]:
        raise InvariantError("forgotten-is-gone", f"{name} still has old words in {worded[0]!r}")
    tables = Counter(key.partition(b"/")[0].decode() for key in rows)
    allowed = dict.fromkeys(_GONE, 0) | dict.fromkeys(_PER_CONVERSATION, tables["members"])
    if grown := {table: tables[table] for table, most in allowed.items() if tables[table] > most}:
        raise InvariantError("bounded-store", f"with everything grown old, {name} has {grown}")
