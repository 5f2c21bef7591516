"""Short stories at the edge of one promise each: `python -m fuzz edges`.

Random traffic seldom stands on both sides of a limit, such as the seventh day of a key, and the
invariants must allow for any fault. A story goes to one such edge on purpose, in a world where
nothing else goes wrong, so it can demand the exact outcome. The seed picks its sizes, its times and
its restarts.

There is a module for each subject. Each function in its `STORIES` takes a `Scene`. Add a module,
and its stories are told.
"""

import pkgutil
from importlib import import_module
from random import Random

from moltzap_sim.swarm.limits import choose_limits, shrunken

from .scene import Scene

_SUBJECTS = [each.name for each in pkgutil.iter_modules(__path__) if each.name != "scene"]

STORIES = [story for name in _SUBJECTS for story in import_module(f"{__name__}.{name}").STORIES]
AT_ONCE = 12  # stories for each seed, which take their turns


def run_seed(seed):
    for number in range(seed * AT_ONCE, (seed + 1) * AT_ONCE):
        story, random = STORIES[number % len(STORIES)], Random(number)
        limits = choose_limits(random)
        limits.pop("mailbox.outbox:MAX_OUTBOX", None)  # the one that a host can notice
        with shrunken(limits):
            story(Scene(story.__name__, random))
