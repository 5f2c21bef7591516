"""Measures the fuzzers: plants each known bug, and runs seeds from 0 until one fails.

Run it as `python -m fuzz.hunt [BUG…] [--jobs N]`.
"""

import argparse
import itertools
import multiprocessing
import sys
import time
from collections.abc import Sequence
from functools import partial

from moltzap_sim.swarm.themes import THEMES, theme_of

from .bugs import BUGS, FUZZER_OF
from .fuzzers import Failure, first_failure
from .planting import Bug, MovedError, planted


def seeds_for(bug: Bug, count: int) -> list[int]:
    """The first seeds, or the first of the bug's theme if it has one."""
    if bug.theme and bug.theme not in THEMES:
        raise ValueError(f"the bug {bug.name} needs the theme {bug.theme}, which the swarm lacks")
    seeds = (seed for seed in itertools.count() if not bug.theme or theme_of(seed) == bug.theme)
    return list(itertools.islice(seeds, count))


def hunt(bug: Bug, seeds: Sequence[int]) -> Failure | None:
    with planted(bug):
        return first_failure(FUZZER_OF[bug.name], seeds)


def _judge(count: int, name: str) -> tuple[bool, str]:
    """Whether a bug is caught, and a line that says how. A seed that fails anyway shows nothing."""
    seeds, began = seeds_for(BUGS[name], count), time.process_time()
    try:
        found, caught = hunt(BUGS[name], seeds), False
    except MovedError as error:
        return False, f"{error}; update it in fuzz/bugs"
    if not found:
        verdict = f"NOT CAUGHT in {count:,} seeds"
    elif first_failure(FUZZER_OF[name], [found.seed]):
        verdict = f"UNKNOWN, as seed {found.seed} of {FUZZER_OF[name]} fails without it too"
    else:
        verdict, caught = f"{found.invariant}, at try {seeds.index(found.seed) + 1}", True
    return caught, f"{time.process_time() - began:5.1f} s  {name}: {verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz.hunt", description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help="default: all of fuzz/bugs/")
    parser.add_argument("--seeds", type=int, default=300, help="give up after this many")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes hunt")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.bugs if name not in BUGS]:
        parser.error(f"no bug is called {unknown[0]}; there are {', '.join(BUGS)}")
    if min(arguments.seeds, arguments.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    names, total = arguments.bugs or list(BUGS), 0
    with multiprocessing.Pool(arguments.jobs) as pool:
        for caught, line in pool.imap(partial(_judge, arguments.seeds), names):
            print(line, flush=True)
            total += caught
    print(f"{total} of {len(names)} bugs were caught")
    sys.exit(total < len(names))


if __name__ == "__main__":
    main()
