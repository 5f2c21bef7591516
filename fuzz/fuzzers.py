"""The list of the seeded fuzzers, and one way to run any of them.

Each but the swarm is a module of this package with a `run_seed(seed)`, which raises
`InvariantError` if a promise is broken. Any other exception is a failure too, and so is a seed that
never ends.
"""

import signal
import traceback
from collections.abc import Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import NamedTuple

from moltzap_sim import InvariantError
from moltzap_sim.swarm import swarm

FUZZERS = (
    "values",
    "rules",
    "router",
    "inbox",
    "models",
    "daemon",
    "edges",
    "firewall",
    "turns",
    "workers",
    "swarm",
)  # the quickest first
PATIENCE = 60  # seconds of CPU for one seed. Most take less than one.


class Failure(NamedTuple):
    """A seed that fails, the invariant that it breaks, and how."""

    seed: int
    invariant: str
    detail: str


class _Spinning(KeyboardInterrupt):
    """A seed has used up its time. Neither the core nor an event loop swallows an interrupt."""


def first_failure(fuzzer: str, seeds: Sequence[int]) -> Failure | None:
    if fuzzer == "swarm":
        outcomes = (
            Failure(each.seed, each.broken, each.failure) if each.broken else None
            for each in swarm(seeds)
        )
    else:
        outcomes = map(partial(_try_seed, import_module(f"fuzz.{fuzzer}").run_seed), seeds)
    for seed in seeds:
        try:
            with _watchdog():
                if failure := next(outcomes):
                    return failure
        except _Spinning:
            return Failure(seed, "converges", traceback.format_exc())
    return None


def _try_seed(run_seed, seed: int) -> Failure | None:
    try:
        run_seed(seed)
    except InvariantError as error:
        return Failure(seed, error.invariant, str(error))
    except Exception:
        return Failure(seed, "no-crash", traceback.format_exc())
    return None


@contextmanager
def _watchdog():
    """A loop within one step lets no simulated time pass, so only real time can show it.

    It counts the process's own CPU time, so that a busy computer does not set it off.
    """

    def interrupt(*_):
        raise _Spinning(f"the seed has not ended after {PATIENCE} s of CPU")

    earlier = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
