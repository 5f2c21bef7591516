"""`python -m fuzz.hunt [BUG…]`: plant each bug, and run seeds from 0 until one fails."""

import argparse
import sys
from collections.abc import Callable
from functools import partial

from moltzap_sim import InvariantError
from moltzap_sim.swarm import swarm

from . import firewall, turns
from .bugs import FIREWALL_BUGS, PROTOCOL_BUGS, TURN_BUGS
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


FUZZERS: dict[Bug, Callable[[range], Failure]] = {
    **dict.fromkeys(PROTOCOL_BUGS, _in_swarm),
    **dict.fromkeys(FIREWALL_BUGS, partial(_in_runs, firewall.run_seed)),
    **dict.fromkeys(TURN_BUGS, partial(_in_runs, turns.run_seed)),
}
BUGS = {bug.name: bug for bug in FUZZERS}


def hunt(bug: Bug, seeds: range) -> Failure:
    with planted(bug):
        return FUZZERS[bug](seeds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz.hunt", description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help="default: all of fuzz/bugs.py")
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
