"""The example programs of the release run, unchanged, on today's code."""

import pytest

SIMULATOR = ["-c", "from moltzap_sim.cli import main; main()"]  # what `moltzap-sim` runs


def output(version, *arguments):
    with version.spawn(*arguments) as process:
        printed, _ = process.communicate()
    assert process.returncode == 0
    return printed.decode().splitlines()


def test_an_all_gather(release, old, new):
    lunch = release / "source/docs/examples/lunch.py"
    assert output(new, lunch)[1:] == output(old, lunch)[1:] != []  # the first line has a random id


@pytest.mark.parametrize("name", ["echo.py", "meeting.py"])
def test_an_experiment_runs_and_the_releases_ledger_of_it_opens(release, old, new, name):
    experiment = release / "source/docs/examples" / name
    output(new, *SIMULATOR, "run", experiment)
    ledger = output(old, *SIMULATOR, "run", experiment)[-1]
    assert "matches" in output(new, *SIMULATOR, "replay", experiment, ledger)[0]
    output(new, *SIMULATOR, "show", ledger, "--html", "timeline.html")
    assert "agent:" in (new.home / "timeline.html").read_text("utf-8")
