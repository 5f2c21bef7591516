"""Short stories at the edge of one promise each: `python -m fuzz edges`.

Random traffic seldom stands on both sides of a limit, such as the seventh day of a key, and the
invariants must allow for any fault. A story goes to one such edge on purpose, in a world where
nothing else goes wrong, so it can demand the exact outcome. The seed picks its sizes, its times and
its restarts.

There is a module for each subject. Each function in its `STORIES` takes a `Scene`.
"""

from random import Random

from moltzap_sim.swarm.limits import choose_limits, shrunken

from . import (
    asking,
    dialling,
    directory,
    hardships,
    links,
    policies,
    receiving,
    screening,
    sending,
    stores,
)
from .scene import Scene

STORIES = [
    story
    for subject in (
        sending,
        asking,
        links,
        dialling,
        stores,
        directory,
        screening,
        receiving,
        hardships,
        policies,
    )
    for story in subject.STORIES
]
AT_ONCE = 8  # stories for each seed, which take their turns


def run_seed(seed):
    for number in range(seed * AT_ONCE, (seed + 1) * AT_ONCE):
        story, random = STORIES[number % len(STORIES)], Random(number)
        limits = choose_limits(random)
        limits.pop("mailbox.outbox:MAX_OUTBOX", None)  # the one that a host can notice
        with shrunken(limits):
            story(Scene(story.__name__, random))
