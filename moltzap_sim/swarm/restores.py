"""Adds restores of the router's store to a scenario that was made without any."""

from random import Random
from typing import get_args

from msgspec import structs

from ..dishonest.marks import FalseMarks, Trick
from ..world import faults
from ..world.faults import Fault
from .scenario import Scenario, moments

_SHARE = 0.2  # of the seeds that have no theme, which are every other one


def with_restores(scenario: Scenario, random: Random, share: float = _SHARE) -> Scenario:
    """The same scenario, or with this chance one in which up to three backups are restored.

    They may overlap, so that one restore undoes another. The first release cannot heal, and nothing
    can after a rollback, so those scenarios are left alone.
    """
    unhealable = any(each.kind in ("rollback", "first-release") for each in scenario.faults)
    if random.random() >= share or unhealable or scenario.first_release:
        return scenario
    seconds = scenario.seconds
    plan: list[Fault] = []
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        at = random.choice([0, *moments(seconds)[:3], random.uniform(0, seconds)])
        end = random.choice([each for each in moments(seconds) if each >= at])
        lasts = end - at + random.choice([0.001, 0.004, 0.02, 0.5, 3, random.uniform(0, seconds)])
        restart = scenario.routers == 1 or random.random() < 0.3
        lacks = tuple(scenario.names[1:5]) if at == 0 else ()  # nobody has posted yet
        plan.append(faults.Restore(restart, lacks, at=at, steps=random.randrange(20), lasts=lasts))
        name = random.choice(scenario.names[:5])
        if random.random() < 0.5:  # someone misses what is lost
            plan.append(faults.Partition([name], at=at + random.uniform(0, lasts), lasts=lasts))
        if random.random() < 0.4:  # someone is interrupted while healing
            crash = random.choice([faults.Crash, faults.PowerCut])
            when = at + lasts + random.uniform(0.05, 0.2)
            plan.append(crash(random.choice(scenario.names[:5]), at=when, lasts=0.001))
    if random.random() < 0.15 and not any(f.kind == "dishonest-router" for f in scenario.faults):
        trick, at = random.choice(get_args(Trick)), random.uniform(0, seconds)
        plan.append(FalseMarks(random.choice(scenario.names[:5]), trick, at=at))
    return structs.replace(scenario, faults=[*scenario.faults, *plan])
