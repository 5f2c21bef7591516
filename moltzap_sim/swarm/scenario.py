"""What one seed decides before its run: who takes part, what goes wrong, and how often.

Each seed leaves most kinds of fault and of traffic out. With all of them in every run, they
would mask each other: an agent that is always crashing never meets a full window.
"""

from collections.abc import Callable
from random import Random
from typing import Any, Literal, TypeVar

from msgspec import Struct

from ..dishonest import DishonestMember, DishonestRouter
from ..dishonest.member import Liar
from ..dishonest.router import ForgedFeed
from ..world import faults
from ..world.faults import Fault
from ..world.plan import Direction

T = TypeVar("T")

NAMES = ("alice", "bob", "carol", "dave", "erin")
DAY = 86_400
LOAD_AT = 1.0  # by when everyone has connected
STALL = 20  # seconds for which the receiver of a bulky load reads nothing
Load = Literal["light", "flood", "bulky"]
_DIRECTIONS: tuple[Direction, ...] = ("up", "down", "both")


class Scenario(Struct, frozen=True):
    """The plan of one seed's run.

    `habits` are the chances, by name, with which hosts do the less usual things.
    """

    names: tuple[str, ...]
    seconds: float
    sends: int
    kinds: list[str]
    deadlines: list[int]
    habits: dict[str, float]
    load: Load
    heartbeat: float | None
    faults: list[Fault]


HABITS = (
    "no-key",  # send without an idempotency key
    "repeat",  # repeat a send or an answer that has succeeded
    "mistake",  # a wrong address, answer or reuse of a key
    "inbound",  # take refusals as items
    "cancel",  # give up on a call at some step
    "ignore",  # leave a request unanswered
    "dawdle",  # answer around the deadline
    "no-id",  # answer without naming the request
    "keep",  # leave an item unacknowledged
    "relisten",  # hand over to a new listener
    "peek",  # read the inbox or the open requests
)


def choose_scenario(random: Random) -> Scenario:
    names = NAMES[: random.choice([2, 3, 3, 3, 4, 4, 5])]
    seconds = random.choice([0.05, 2, 10, 60])
    load: Load = random.choices(["light", "flood", "bulky"], [96, 1.5, 2.5])[0]  # type: ignore[assignment]
    heartbeat = 15 if random.random() < 0.1 else None
    deadlines = _some(random, [1, 2, 5, 20, 60] + ([] if heartbeat else [30 * DAY]))
    plan = _choose_faults(random, names, seconds, load, long=not heartbeat)
    if not heartbeat and random.random() < 0.35:  # days of pings would take too long
        liars = random.sample(names, 1 if len(names) < 4 else random.randint(1, 2))
        plan += [
            DishonestMember(random.choice(liars), trick, random.randint(1, 3))
            for trick in random.sample(list(Liar.TRICKS), random.randint(1, 5))
        ]
    if random.random() < 0.18:
        tricks = random.sample(list(ForgedFeed.TRICKS), random.randint(1, 3))
        for name in _some(random, list(names)):
            at = random.choice([0, random.uniform(0, seconds)])
            plan.append(DishonestRouter(name, tricks, random.choice([0.1, 0.3, 0.7]), at=at))
            for _ in range(random.choice([0, 1, 4])):  # then only its store sees through a replay
                plan.append(faults.Crash(name, at=random.uniform(0, seconds), lasts=0.001))
    return Scenario(
        names,
        seconds,
        random.randint(3, 14),
        _some(random, ["multicast", "gather", "all_gather"]),
        deadlines,
        {habit: random.choice([0, 0, 0.1, 0.5]) for habit in HABITS},
        load,
        heartbeat,
        plan,
    )


def _some(random: Random, options: list[T]) -> list[T]:
    return random.sample(options, random.randint(1, len(options)))


def _choose_faults(
    random: Random, names: tuple[str, ...], seconds: float, load: Load, long: bool
) -> list[Fault]:
    def agent() -> str:
        return random.choice(names)

    def anyone() -> str:
        return random.choice([*names, "router"])

    def way() -> Direction:
        return random.choice(_DIRECTIONS)

    def lag() -> float:
        return random.choice([0.003, 0.05, 0.9, 3])

    kinds: list[Callable[..., Fault]] = [
        lambda **when: faults.Delay(agent(), lag(), way(), **when),
        lambda **when: faults.Jitter(agent(), lag(), way(), **when),
        lambda **when: faults.Fragment(agent(), 200 if load == "light" else 50_000, way(), **when),
        lambda **when: faults.Reset(agent(), way(), **when),
        lambda **when: faults.Stall(agent(), way(), **when),
        lambda **when: faults.Partition(_some(random, list(names)), **when),
        lambda **when: faults.Crash(anyone(), **when),
        lambda **when: faults.PowerCut(anyone(), **when),
        lambda **when: faults.Pause(anyone(), **when),
        lambda **when: faults.SlowDisk(anyone(), lag() / 3, **when),
        lambda **when: faults.FailingDisk(anyone(), random.choice([0.1, 1]), **when),
        lambda **when: faults.FullDisk(anyone(), **when),
        lambda **when: faults.ClockSkew(
            anyone(), random.choice([-3600, -2, 0, 2, 3600]), random.choice([0.9, 1, 1.1]), **when
        ),
        lambda **when: faults.ClockJump(anyone(), random.choice([0.5, 30, 3600]), **when),
    ]
    plan = []
    for kind in random.sample(kinds, random.choice([0, 1, 1, 2, 3, 5, 8])):
        for _ in range(random.choice([1, 2, 5])):
            when: dict[str, Any] = {
                "at": random.choice([0, *moments(seconds), random.uniform(0, seconds + 5)]),
                "steps": random.randrange(random.choice([1, 12, 60])),
                "lasts": random.choice([0.001, 0.2, 2, 12, 45]),
            }
            plan.append(kind(**when))
    if long and random.random() < 0.1:  # past the 24 hours in which a close counts
        plan.append(faults.Crash(agent(), at=random.uniform(0, seconds), lasts=DAY + 100))
    if long and random.random() < 0.05:  # a 30-day deadline that it then sets is too far
        name, at = agent(), random.uniform(0, seconds)
        plan += [faults.Partition([name], at=at, lasts=45), faults.ClockJump(name, 2 * DAY, at=at)]
    if load == "bulky":
        plan.append(faults.Stall(names[1], "down", at=LOAD_AT - 0.1, lasts=STALL))
        plan.append(faults.SlowDisk(names[1], 0.3, at=LOAD_AT + 1, lasts=40))
    return plan


def moments(seconds: float) -> list[float]:
    """The times at which sends and faults crowd together, so that they meet."""
    return [seconds * share for share in (0.2, 0.4, 0.6, 0.8, 1)]
