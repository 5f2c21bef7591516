"""Adds a router that deletes, and agents who miss what it deletes, to any scenario."""

from random import Random

from msgspec import structs

from ..dishonest import FalseGaps
from ..world import faults
from ..world.faults import Fault
from .scenario import Scenario, moments

_SHARE = 0.2  # of the seeds that have no theme, which are every other one
# These read the router's log when they begin, so nothing may have been deleted by then.
_READERS = ("dishonest-router", "false-marks")


def with_deletion(
    scenario: Scenario, random: Random, share: float = _SHARE, quota: int | None = None
) -> Scenario:
    """The same scenario, or with this chance one whose router deletes posts within seconds.

    An agent that goes back to the first release may be stuck at a gap, and nothing heals after a
    rollback, so those scenarios are left alone. So are heavy loads, which would only expire.
    """
    stuck = any(each.kind in ("rollback", "first-release") for each in scenario.faults)
    if random.random() >= share or stuck or scenario.load not in ("light", "burst"):
        return scenario
    seconds, retain = scenario.seconds, random.choice([1, 1, 3])
    expire = random.choice([None, retain, retain, retain + 4])
    plan: list[Fault] = [
        structs.replace(each, at=0) if each.kind in _READERS else each for each in scenario.faults
    ]
    lasts = seconds + random.choice([15, 60])
    plan.append(faults.Deletion(retain, expire, quota, at=0, lasts=lasts))
    for _ in range(random.choice([1, 2, 3])):
        plan += _absence(random, random.choice(scenario.names[:5]), seconds, expire or retain)
    if random.random() < 0.15 and not any(each.kind in _READERS for each in plan):
        name = random.choice(scenario.names[:5])
        plan.append(FalseGaps(name, random.choice([0.1, 0.3]), random.random() < 0.3))
    kinds = scenario.kinds
    if not scenario.idles_freely:  # members wait a day for a requester that has met a gap
        kinds = [kind for kind in kinds if kind != "all_gather"] or ["gather"]
    limits = {
        "mailbox.taken:_PAUSE": random.choice([1, 1, 10]),
        "router.retention:_AT_ONCE": random.choice([1, 2, 256]),
        "router.breaks:_HEADS_AT_ONCE": random.choice([1, 16]),
    }
    return structs.replace(scenario, faults=plan, kinds=kinds, limits=scenario.limits | limits)


def _absence(random: Random, name: str, seconds: float, kept: float) -> list[Fault]:
    """An agent is away for a little longer than posts are `kept`, or loses its store."""
    at = random.choice([*moments(seconds), random.uniform(0, seconds)])
    steps, lasts = random.randrange(40), kept + random.choice([0.5, 1.5, 4])
    away: list[Fault] = [
        faults.Crash(name, at=at, steps=steps, lasts=lasts),
        faults.PowerCut(name, at=at + random.choice([0, 1.1]), steps=steps, lasts=lasts),
        faults.Partition([name], at=at, steps=steps, lasts=lasts),
        faults.LostStore(name, at=at + random.choice([0, lasts]), steps=steps, lasts=0.001),
    ]
    plan = [random.choice(away)]
    if random.random() < 0.4:  # so that it leaves with posts that it has not seen come back
        plan.append(faults.Delay(name, 0.5, "down", at=max(at - 1, 0), lasts=1.1))
    if random.random() < 0.3:  # while it passes the gap
        crash = random.choice([faults.Crash, faults.PowerCut])
        plan.append(crash(name, at=at + lasts, steps=random.randrange(80), lasts=0.001))
    return plan
