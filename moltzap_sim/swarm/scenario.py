"""What one seed decides before its run: who takes part, what goes wrong, and how often.

Each seed leaves most kinds of fault and of traffic out. With all of them in every run, they
would mask each other: an agent that is always crashing never meets a full window.
"""

from collections.abc import Callable
from random import Random
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct

from ..dishonest import DishonestMember, DishonestRouter, RejectedPosts
from ..dishonest.member import Liar
from ..dishonest.router import ForgedFeed
from ..world import faults
from ..world.faults import Fault
from ..world.plan import Direction
from .limits import choose_limits

T = TypeVar("T")

NAMES = ("alice", "bob", "carol", "dave", "erin")
DAY = 86_400
NIGHT = 8 * 3600
NAP = 200
SLOW_CLOCK = -8 * DAY  # further behind than an idempotency key is kept
LOAD_AT = 1.0  # by when everyone has connected
STALL = 20  # seconds for which the receiver of a bulky load reads nothing
Load = Literal["light", "burst", "flood", "bulky", "narrow"]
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
    routers: int
    router_options: dict[str, Any]
    limits: dict[str, int]
    probes: int
    first_release: list[str]
    forgets: bool = False  # whether owners forget addresses and set retentions

    @property
    def may_forget_keys(self) -> bool:
        """Whether a key may be free again, because its store is lost or its week is up."""
        return any(
            each.kind in ("lost-store", "clock-jump", "clock-skew") or each.lasts == DAY + 100
            for each in self.faults
        )

    @property
    def idles_freely(self) -> bool:
        """Whether days can pass at no cost, which pings and routers' sweeps would rule out."""
        return self.heartbeat is None and self.routers == 1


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
    "enough",  # ask for only some of the answers
    "withdraw",  # end a question early
    "watch",  # follow a question's replies as they come
    "peek",  # make some read, or a blunder, on getting an item
)


def choose_scenario(random: Random) -> Scenario:
    crowded = random.random() < 0.025
    names = NAMES[: random.choice([2, 3, 3, 3, 4, 4, 5])]
    if crowded:
        names += tuple(f"agent-{number}" for number in range(random.choice([10, 22, 34])))
    seconds = random.choice([0.05, 2, 10, 60])
    load: Load = random.choices(get_args(Load), [81, 12, 0.7, 2.3, 4])[0]
    load = "light" if crowded else load
    heartbeat = (
        15 if random.random() < (0.7 if load == "narrow" else 0.12) and not crowded else None
    )
    routers = random.choice([2, 2, 3]) if random.random() < 0.12 else 1
    long = heartbeat is None and routers == 1
    deadlines = _some(random, [1, 2, 5, 20, 60] + ([30 * DAY] if long else []))
    plan = _choose_faults(random, names, seconds, load, long, routers)
    if long and random.random() < 0.4:  # a liar can keep an operation open for days
        liars = random.sample(names, 1 if len(names) < 4 else random.randint(1, 2))
        plan += [
            DishonestMember(random.choice(liars), trick, random.randint(1, 3))
            for trick in random.sample(list(Liar.TRICKS), random.randint(1, 5))
        ]
    if long and random.random() < 0.05:
        at, lasts = random.uniform(0, seconds), random.choice([0.01, 2, 45])
        plan.append(faults.SecondProcess(names[-1], random.random() < 0.5, at=at, lasts=lasts))
    if random.random() < 0.14:
        for _ in range(random.choice([1, 1, 3])):
            at = random.choice([*moments(seconds), random.uniform(0, seconds + 5)])
            steps, lasts = random.randrange(40), random.choice([0, 2, 45])
            plan.append(
                faults.LostStore(name := random.choice(names), at=at, steps=steps, lasts=lasts)
            )
            if random.random() < 0.4:  # in the middle of the rebuild
                crash = random.choice([faults.Crash, faults.PowerCut])
                plan.append(crash(name, at=at + lasts, steps=random.randrange(60), lasts=0.001))
    if random.random() < 0.06:
        at, lasts = random.uniform(0, seconds), random.uniform(0, seconds)
        plan.append(faults.Rollback(random.random() < 0.3, at=at, lasts=lasts))
    elif random.random() < 0.18 and not crowded:
        tricks = random.sample(list(ForgedFeed.TRICKS), random.randint(1, 3))
        for name in _some(random, list(names)):
            at = random.choice([0, random.uniform(0, seconds)])
            plan.append(DishonestRouter(name, tricks, random.choice([0.1, 0.3, 0.7]), at=at))
            for _ in range(random.choice([0, 1, 4])):  # then only its store sees through a replay
                plan.append(faults.Crash(name, at=random.uniform(0, seconds), lasts=0.001))
    first_release = _some(random, list(names[:2])) if random.random() < 0.12 else []
    if first_release and random.random() < 0.5:
        plan.append(faults.FirstRelease(first_release[0], lasts=random.uniform(0, seconds)))
    throttled = load in ("light", "burst") and random.random() < 0.04
    # Members wait a day for a rejected close, and link version 1 has no rejections.
    if not (heartbeat or first_release) and random.random() < 0.15:
        for name in _some(random, list(names)):
            at, lasts = random.choice([0, *moments(seconds)]), random.choice([2, 45, 120])
            plan.append(RejectedPosts(name, random.choice([0, 0.3, 0.3, 1]), at=at, lasts=lasts))
            if random.random() < 0.5:  # a post that is stored, but unconfirmed, is then sent again
                plan.append(faults.Delay(name, 0.9, "down", at=at, lasts=lasts))
                plan += [faults.Reset(name, at=moment + 0.5) for moment in moments(seconds)]
    return Scenario(
        names,
        seconds,
        random.randint(2, 4) if crowded else random.randint(3, 14),
        _some(random, ["multicast", "gather", "all_gather"]),
        deadlines,
        {habit: random.choice([0, 0, 0.1, 0.5]) for habit in HABITS},
        load,
        heartbeat,
        plan,
        routers,
        {"post_rate": random.choice([2, 30])} if throttled else {},
        choose_limits(random) if load != "flood" else {},
        random.choice([0, 6, 20]),
        first_release,
    )


def _some(random: Random, options: list[T]) -> list[T]:
    return random.sample(options, random.randint(1, len(options)))


def _choose_faults(
    random: Random, names: tuple[str, ...], seconds: float, load: Load, long: bool, routers: int
) -> list[Fault]:
    def agent() -> str:
        return random.choice(names)

    def anyone() -> str:
        return random.choice(
            [*names[:5], "router", *(f"router-{n + 1}" for n in range(1, routers))]
        )

    def way() -> Direction:
        return random.choice(_DIRECTIONS)

    def lag() -> float:
        return random.choice([0.003, 0.05, 0.9, 2, 3])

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
        lambda **when: faults.FailedCommit(anyone(), random.random() < 0.5, **when),
        lambda **when: faults.Bandwidth(agent(), random.choice([500, 8000]), way(), **when),
        lambda **when: faults.Suspend(anyone(), **when),
        lambda **when: faults.CleanStop(anyone(), **when),
        lambda **when: faults.Damage(anyone(), **when),
    ]
    chosen = random.sample(kinds, random.choice([0, 1, 1, 2, 3, 5, 8]))
    if load == "narrow":  # most of these seeds leave the slow link no other excuse
        chosen = chosen if random.random() < 0.25 else []
    if routers > 1:
        chosen.append(lambda **when: faults.LostNotifications(random.choice([0.3, 1]), **when))
    if load == "burst":
        chosen.append(lambda **when: faults.FailedCommit("router", random.random() < 0.3, **when))
    plan = []
    for kind in chosen:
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
    if long and random.random() < 0.08:  # a laptop sleeps, and wakes before its network does
        name, at = anyone(), random.uniform(0, seconds)
        # While a router sleeps its agents keep dialling, so hours of that would be slow to run.
        plan.append(faults.Suspend(name, at=at, lasts=NIGHT if name in names else NAP))
        plan += [faults.Partition([name], at=at + NIGHT - 1, lasts=9)] * (name in names)
    if long and random.random() < 0.06:  # it starts offline, and a week's keys seem long expired
        name, at = agent(), random.choice([1, 9 * DAY, 9 * DAY])  # its last record may be as old
        plan += [
            faults.Partition([name], at=at, lasts=seconds),
            faults.Crash(name, at=at, lasts=0.001),
            faults.ClockSkew(name, SLOW_CLOCK, at=at, lasts=seconds + 100),
        ]
    if random.random() < (0.3 if load == "narrow" else 0.04):  # as far away as may be
        plan.append(faults.Delay(agent(), random.choice([0.7, 2]), lasts=seconds + 300))
    if load == "narrow":
        rate = random.choice([8000, 8000, 32_000, 200_000])
        plan += [faults.Bandwidth(name, rate, lasts=400) for name in _some(random, list(names[:2]))]
    if load == "bulky":
        plan.append(faults.Stall(names[1], "down", at=LOAD_AT - 0.1, lasts=STALL))
        plan.append(faults.SlowDisk(names[1], 0.3, at=LOAD_AT + 1, lasts=40))
    return plan


def moments(seconds: float) -> list[float]:
    """The times at which sends and faults crowd together, so that they meet."""
    return [seconds * share for share in (0.2, 0.4, 0.6, 0.8, 1)]
