"""The benchmark still runs against the library, and leaves nothing behind. Nothing is timed."""

import subprocess
import sys

import pytest

from tests.benchmarks.speed.report import Series
from tests.benchmarks.speed.rig import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")

SPEED = [sys.executable, "-m", "tests.benchmarks.speed", "--no-peers", "--rounds", "1"]
SMALL = ["--sizes", "2", "--group", "3", "--seconds", "0.01", "--durabilities", "process"]


@pytest.mark.parametrize(
    ("driver", "section", "line"),
    [
        ("trio", "gather", "| MoltZap, trio, process | floor, process |"),
        ("blocking", "all-gather", "| An all_gather of 3 members completes |"),
        ("asyncio", "router", "| One router, SQLite, process |"),
        ("asyncio", "mcp", "| moltzapd, asyncio |"),
    ],
)
def test_a_section_runs(driver, section, line):
    command = [*SPEED, *SMALL, "--drivers", driver, "--sections", section]
    assert line in subprocess.check_output(command, cwd=ROOT, text=True)


def test_a_child_ends_when_the_run_does():
    """However the run ends, its end of the child's input closes."""
    command = [sys.executable, "-m", "tests.benchmarks.speed.child", "mcp_client", "requester"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, '{"url": ""}'], cwd=ROOT, **pipes) as child:
        assert child.stdout.readline() == b'"ready"\n'
        child.stdin.close()
        assert child.wait(30) == 0


def test_drift_between_rounds_does_not_move_a_ratio():
    ours, floor = (Series({"ms": ms} for ms in times) for times in ([2, 20, 9], [1, 10, 3]))
    assert ours.over(floor, "ms") == (2, 2, 3)
