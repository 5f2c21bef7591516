"""Measures the fuzzers: plants each known bug, and runs seeds from 0 until one fails.

Run it as `python -m fuzz.hunt [BUG…]`.
"""

import argparse
import sys

from .bugs import BUGS, FUZZER_OF
from .fuzzers import Failure, first_failure
from .planting import Bug, planted


def hunt(bug: Bug, seeds: range) -> Failure | None:
    with planted(bug):
        return first_failure(FUZZER_OF[bug.name], seeds)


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
        verdict = f"{found.seed + 1} | `{found.invariant}`" if found else "not caught |"
        print(f"| `{name}` | {verdict} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
