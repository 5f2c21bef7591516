"""Measures the fuzzers: plants each known bug, and runs seeds from 0 until one fails.

Run it as `python -m fuzz.hunt [BUG…]`.
"""

import argparse
import sys
from collections.abc import Callable
from importlib import import_module

from moltzap_sim import InvariantError
from moltzap_sim.swarm import swarm

from .bugs import BUGS, FUZZER_OF
from .planting import Bug, planted

Failure = tuple[int, str] | None  # the first seed that fails, and the invariant that it breaks


def _in_swarm(seeds: range) -> Failure:
    return next(((each.seed, each.broken) for each in swarm(seeds) if each.broken), None)


def _in_runs(run_seed: Callable[[int], object], seeds: range) -> Failure:
    for seed in seeds:
        try:
            run_seed(seed)
        except InvariantError as error:
            return seed, error.invariant
    return None


def hunt(bug: Bug, seeds: range) -> Failure:
    fuzzer = FUZZER_OF[bug.name]
    with planted(bug):
        if fuzzer == "swarm":
            return _in_swarm(seeds)
        return _in_runs(import_module(f"fuzz.{fuzzer}").run_seed, seeds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz.hunt", description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help="default: all of fuzz/bugs/")
    parser.add_argument("--seeds", type=int, default=2000, help="give up after this many")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.bugs if name not in BUGS]:
        parser.error(f"no bug is called {unknown[0]}; there are {', '.join(BUGS)}")
    missed = False
    print("| Bug | Seeds to detection | Caught by |\n|---|---|---|")
    for name in arguments.bugs or BUGS:
        found = hunt(BUGS[name], range(arguments.seeds))
        missed |= found is None
        verdict = f"{found[0] + 1} | `{found[1]}`" if found else "not caught |"
        print(f"| `{name}` | {verdict} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
