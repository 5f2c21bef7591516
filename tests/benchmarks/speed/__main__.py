"""Measure MoltZap beside a floor and its peers, and print the figures as Markdown."""

import argparse
import signal
import sys

from . import capacity, profiles, sections
from .report import machine, table
from .rig import BenchmarkError
from .systems import RELEASE

SECTIONS = {
    "gather": sections.gather,
    "messages": sections.messages,
    "simulator": sections.simulator,
    "router": capacity.router,
    "mcp": sections.mcp,
    "history": sections.history,
    "all-gather": sections.all_gather,
    "import": sections.imports,
}


def _within(kind, least, most):
    def parse(text):
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return kind(text)

    parse.__name__ = kind.__name__  # for argparse's message
    return parse


def _parse():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)

    def several(option, choices, help):
        parser.add_argument(option, nargs="+", choices=choices, default=choices, help=help)

    def amount(option, default, least, most, help, **more):
        kind = _within(type(least), least, most)
        parser.add_argument(option, type=kind, default=default, help=f"{help} ({default})", **more)

    parser.add_argument("--sections", nargs="+", choices=SECTIONS, help="by default, all")
    several("--drivers", ["asyncio", "trio", "blocking"], "some sections use only the first")
    several("--durabilities", ["process", "power"], "likewise")
    amount("--sizes", [3, 8, 31], 2, 255, "members asked in a gather", nargs="+")
    amount("--rounds", 5, 1, 100, "turns that each system takes")
    amount("--seconds", 0.15, 0.01, 60, "the length of a turn of gathers")
    amount("--history", 2000, 1, 100_000, "messages in the shorter history")
    amount("--group", 256, 3, 256, "members of the all_gather")
    parser.add_argument(
        "--against",
        metavar="COMMIT",
        help="compare CPU time with this commit's, even with --no-peers (the release)",
    )
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="need nothing else")
    parser.add_argument(
        "--profile",
        choices=["requester", "router", "members", "daemon"],
        help="instead of comparing, print where this process's CPU goes",
    )
    options = parser.parse_args()
    options.against = options.against or (RELEASE if options.peers else None)
    possible = {None: [*SECTIONS], "daemon": ["mcp"]}.get(options.profile, ["gather", "messages"])
    options.sections = options.sections or possible[: 1 if options.profile else None]
    if not set(options.sections) <= set(possible):
        parser.error(f"--profile {options.profile} goes with --sections {' or '.join(possible)}")
    return options


def main():
    options = _parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Machine: {machine()}. Rounds: {options.rounds}.", flush=True)
    targets, failures = [], []
    for section in options.sections:
        try:
            if options.profile:
                profiles.profile(section, options)
            else:
                targets += SECTIONS[section](options)
        except BenchmarkError as error:
            print(f"{section}: {error}", file=sys.stderr)
            failures.append([f"Section {section}", "nothing", "**failed**"])
    rows = [[goal, measured, "met" if met else "**missed**"] for goal, measured, met in targets]
    if rows or failures:
        table("Targets:", ["Target", "Measured", "Verdict"], rows + failures)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
