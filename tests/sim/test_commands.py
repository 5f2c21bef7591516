"""`moltzap-sim`, and the examples that it runs."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ECHO = (EXAMPLES / "echo.py").read_text()
HELLO_LINE = ECHO.partition('"hello"')[0].count("\n") + 1
SIM = Path(sys.executable).with_name("moltzap-sim")


@pytest.fixture
def command(tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path, timeout=100)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return (done.stderr if status else done.stdout).splitlines()

    return run


def test_run_show_and_replay(command, tmp_path):
    ledger = command(SIM, "run", EXAMPLES / "echo.py", "--seed", "7")[-1]
    timeline = command(SIM, "show", ledger)
    assert timeline[0].startswith("acme.echo/v1, seed 7")
    assert any(line.endswith('tells probe "hello"') for line in timeline)
    assert command(SIM, "replay", EXAMPLES / "echo.py", ledger)[0].startswith("The replay matches")

    changed = tmp_path / "changed.py"
    changed.write_text(ECHO.replace("hello", "howdy"))
    (complaint,) = command(SIM, "replay", changed, ledger, status=1)
    assert "howdy" in complaint


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("society = 1", "it lacks roster"),
        ("def (", "SyntaxError"),
        (ECHO.replace('"hello"', "1 / 0"), f"mine.py, line {HELLO_LINE}"),
    ],
    ids=["incomplete", "broken", "failing"],
)
def test_a_bad_file_is_one_line(command, tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(source)
    (complaint,) = command(SIM, "run", "mine.py", status=1)
    assert cause in complaint


def test_a_runtimes_failure_sets_the_status_and_a_killed_run_shows(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import asyncio, moltzap_sim as sim\n"
        "society = sim.Simulator.define('acme.busy/v1')\n"
        "busy = sim.agent_runtime(lambda endpoint: sim.external('model', lambda: 1 / 0))\n"
        "roster, experiment = society.agents(busy=busy), lambda run: asyncio.sleep(60)\n"
    )
    assert "runtime of busy" in command(SIM, "run", "mine.py", status=1)[-1]
    stopped = command(SIM, "run", "mine.py", "--stop-on-failure", "--ledgers", "more", status=1)
    assert stopped[-1].endswith("stopped at that failure")

    (completion,) = tmp_path.glob("more/*/completion.json")
    completion.unlink()
    assert "ZeroDivisionError" in "".join(command(SIM, "show", completion.parent))


def test_fuzz_runs_seeds_and_shows_one(command):
    assert command(SIM, "fuzz", "--seeds", "3", "--jobs", "2")[-1].startswith("seeds 0 to 2 passed")
    assert command(SIM, "fuzz", "--seed", "1")[-1] == "seed 1 passed, and went the same way twice"


def test_the_meeting_sweep(command):
    rows = [line.split() for line in command(sys.executable, EXAMPLES / "meeting.py", "1")[1:]]
    messages = {(count, stalls, way): float(sent) for count, stalls, way, sent, _, _ in rows}
    assert len(messages) == 28
    assert messages["7", "no", "all_gather"] <= 10 < messages["7", "no", "pairwise"]


def test_polite_bots_stop_under_a_policy_and_work_goes_on(command):
    assert command(sys.executable, EXAMPLES / "polite_bots.py") == [
        "no policy: 300 polite and 30 productive messages in ten minutes",
        "starter policy: 2 polite and 30 productive messages in ten minutes",
    ]
