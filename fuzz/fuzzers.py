"""The list of the seeded fuzzers, and one way to run any of them.

Each but the swarm is a module of this package with a `run_seed(seed)`, which raises
`InvariantError` if a promise is broken. Any other exception is a failure too.
"""

import traceback
from importlib import import_module
from typing import NamedTuple

from moltzap_sim import InvariantError
from moltzap_sim.swarm import swarm

FUZZERS = (
    "values",
    "router",
    "daemon",
    "firewall",
    "turns",
    "workers",
    "swarm",
)  # the quickest first


class Failure(NamedTuple):
    """A seed that fails, the invariant that it breaks, and how."""

    seed: int
    invariant: str
    detail: str


def first_failure(fuzzer: str, seeds: range) -> Failure | None:
    if fuzzer == "swarm":
        failed = (Failure(each.seed, each.broken, each.failure) for each in swarm(seeds))
        return next((each for each in failed if each.invariant), None)
    run_seed = import_module(f"fuzz.{fuzzer}").run_seed
    for seed in seeds:
        try:
            run_seed(seed)
        except InvariantError as error:
            return Failure(seed, error.invariant, str(error))
        except Exception:
            return Failure(seed, "no-crash", traceback.format_exc())
    return None
