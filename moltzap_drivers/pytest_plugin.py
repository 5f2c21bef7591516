"""The `moltzap` fixture, which pytest finds by itself once MoltZap is installed.

pytest loads every installed plugin for every run. So that runs without the fixture pay nothing,
this file imports MoltZap only inside it, and the wheel installs a copy outside the package, as
`pytest_moltzap`.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from moltzap_drivers.testing import LocalNetwork


@pytest.fixture
def moltzap(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator["LocalNetwork"]:
    """A router and a home of this test's own: `alice, bob = moltzap.agents("alice", "bob")`."""
    from moltzap_drivers.testing import LocalNetwork

    home = tmp_path_factory.mktemp("moltzap")
    # The code under test then finds these profiles by name, and never the developer's own.
    monkeypatch.setenv("MOLTZAP_CONFIG_HOME", str(home))
    monkeypatch.delenv("MOLTZAP_PROFILE", raising=False)
    with LocalNetwork(home) as network:
        yield network
