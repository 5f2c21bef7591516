"""Runs the seeded fuzzers: `python -m fuzz [FUZZER…] [--seeds N] [--start N]`."""

import argparse
import sys

from .fuzzers import FUZZERS, first_failure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("fuzzers", nargs="*", metavar="FUZZER", help=f"of {', '.join(FUZZERS)}")
    parser.add_argument("--seeds", type=int, default=300, help="how many for each fuzzer")
    parser.add_argument("--start", type=int, default=0, help="the first of them")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.fuzzers if name not in FUZZERS]:
        parser.error(f"no fuzzer is called {unknown[0]}; there are {', '.join(FUZZERS)}")
    seeds = range(arguments.start, arguments.start + arguments.seeds)
    for name in arguments.fuzzers or FUZZERS:
        if failure := first_failure(name, seeds):
            print(f"{name}: seed {failure.seed} failed: {failure.detail}")
            sys.exit(f"reproduce it with: python -m fuzz {name} --start {failure.seed} --seeds 1")
        print(f"{name}: {len(seeds):,} seeds passed", flush=True)


if __name__ == "__main__":
    main()
