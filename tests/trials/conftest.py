"""Trials are the slow tests. `make trials` runs them, and `make test` names them as skipped."""

import os
import sys
from pathlib import Path

import pytest

from tests.trials.versions import Version

TRIALS = Path(__file__).resolve().parent


def pytest_collection_modifyitems(config, items):
    """Trials run only when the command line names this folder, or something in it."""
    named = [config.invocation_params.dir / each.partition("::")[0] for each in config.args]
    if not any(path.resolve().is_relative_to(TRIALS) for path in named):
        for item in items:
            if item.path.resolve().is_relative_to(TRIALS):
                item.add_marker(pytest.mark.skip(reason="a slow trial: run it with `make trials`"))


@pytest.fixture(scope="session")
def release():
    """The folder that holds the release's `source`, and the `venv` that it is installed in."""
    folder = os.environ.get("MOLTZAP_TEST_RELEASE")
    if not folder or not Path(folder, "built").exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the release is not built: in bash, run `source .ci/setup/release.sh` first")
    return Path(folder)


@pytest.fixture(scope="session")
def _old(release):
    version = Version(release / "venv/bin/python", release / "venv")
    yield version
    version.kill()


@pytest.fixture(scope="session")
def _new():
    version = Version(sys.executable, TRIALS.parents[1])
    yield version
    version.kill()


@pytest.fixture
def old(_old, tmp_path):
    """The release, in a process of its own. `versions.py` shows how to drive it."""
    _old.home = tmp_path
    yield _old
    _old.reset()


@pytest.fixture
def new(_new, tmp_path):
    """Today's code, driven in the same way as `old`."""
    _new.home = tmp_path
    yield _new
    _new.reset()
