"""Figures from interleaved rounds, and the Markdown that they are printed in."""

import os
import platform
import sqlite3
import statistics
from pathlib import Path
from typing import NamedTuple


class Series(list):
    """One system's replies to one order, a reply for each round."""

    def median(self, figure):
        return statistics.median(reply[figure] for reply in self)

    def cpu(self):
        """Milliseconds of CPU, as `all (each role's)`."""
        roles = [
            role for role in ("requester", "router", "members", "daemon") if role in self[0]["cpu"]
        ]
        used = [statistics.median(reply["cpu"][role] for reply in self) for role in roles]
        return f"{number(sum(used))} ({' + '.join(map(number, used))})"

    def over(self, other, figure):
        """Rounds are compared in pairs, which cancels the machine's drift between them."""
        ratios = [mine[figure] / theirs[figure] for mine, theirs in zip(self, other, strict=True)]
        return Ratio(statistics.median(ratios), min(ratios), max(ratios))


class Ratio(NamedTuple):
    median: float
    lowest: float
    highest: float

    def __str__(self):
        return f"{self.median:.2f} ({self.lowest:.2f} to {self.highest:.2f})"


class Target(NamedTuple):
    goal: str
    measured: str
    met: bool


def number(value):
    """About three significant digits."""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def table(caption, header, rows):
    print(f"\n{caption}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{models[0] if models else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB; {platform.system()} {platform.release()}; "
        f"{platform.python_implementation()} {platform.python_version()}; "
        f"SQLite {sqlite3.sqlite_version}; load average {os.getloadavg()[0]:.1f} at the start"
    )
