import os
from pathlib import Path

import pytest

from moltzap_drivers.testing import LocalNetwork


@pytest.fixture(scope="session")
def frameworks():
    """The `bin` folder of the environment that has the frameworks."""
    folder = os.environ.get("MOLTZAP_TEST_FRAMEWORKS")
    if not folder:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the frameworks are missing: in bash, run `source .ci/setup/frameworks.sh` first")
    return Path(folder, "bin")


@pytest.fixture
def network(tmp_path):
    with LocalNetwork(tmp_path) as network:
        yield network
