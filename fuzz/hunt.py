"""`python -m fuzz.hunt [BUG…]`: plant each bug, and run seeds from 0 until one fails."""

import argparse
import sys

from moltzap_sim.swarm import SeedResult, swarm

from .bugs import BUGS
from .planting import Bug, planted


def hunt(bug: Bug, seeds: range) -> SeedResult | None:
    with planted(bug):
        return next((result for result in swarm(seeds) if result.broken), None)


def main() -> None:
    bugs = {bug.name: bug for bug in BUGS}
    parser = argparse.ArgumentParser(prog="python -m fuzz.hunt", description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help="default: all of fuzz/bugs.py")
    parser.add_argument("--seeds", type=int, default=2000, help="give up after this many")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.bugs if name not in bugs]:
        parser.error(f"no bug is called {unknown[0]}; there are {', '.join(bugs)}")
    missed = False
    print("| Bug | Seeds to detection | Caught by |\n|---|---|---|")
    for name in arguments.bugs or bugs:
        found = hunt(bugs[name], range(arguments.seeds))
        missed |= found is None
        verdict = f"{found.seed + 1} | `{found.broken}`" if found else "not caught |"
        print(f"| `{name}` | {verdict} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
