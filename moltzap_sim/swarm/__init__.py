"""Swarm runs: each seed picks its own faults and traffic, and must keep every promise."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from .paths import RARE_PATHS
from .run import SeedResult, run_seed, scenario_of

__all__ = ["RARE_PATHS", "REPEATED", "SeedResult", "run_seed", "scenario_of", "swarm"]

REPEATED = 20  # one seed in this many is run twice
Mapper = Callable[[Callable[[int], SeedResult], Iterable[int]], Iterable[SeedResult]]


def swarm(seeds: Iterable[int], spread: Mapper = map) -> Iterator[SeedResult]:
    """Each seed's result, in order. The second run of a sampled seed is in this process.

    So where `spread` uses other processes, a dependence on `PYTHONHASHSEED` shows too.
    """
    for count, result in enumerate(spread(run_seed, seeds)):
        sampled = count % REPEATED == 0 and not result.broken
        if sampled and run_seed(result.seed) != result:
            failure = "invariant deterministic is broken: a second run of the seed went differently"
            yield structs.replace(result, broken="deterministic", failure=failure)
        else:
            yield result
