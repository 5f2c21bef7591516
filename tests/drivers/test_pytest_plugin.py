"""The `moltzap` fixture. `.ci/check-wheel` shows that an installed pytest finds it by itself."""

import asyncio
import subprocess
import sys

from moltzap_drivers import blocking, pytest_plugin
from moltzap_drivers.daemons.control import find_daemon
from moltzap_drivers.testing import LocalNetwork
from tests.conformance.support import SOON, text

moltzap = pytest_plugin.moltzap


def test_agents_in_one_line(moltzap):
    alice, bob = moltzap.agents("alice", "bob")
    alice.multicast("agent:bob", "hi")
    assert text(bob.receive(timeout=SOON).item) == "hi"


def test_async_agents_and_code_that_opens_a_profile_by_name(moltzap):
    async def main():
        async with moltzap.async_agents("bob") as (bob,):
            moltzap.register("alice")
            with blocking.open_endpoint("alice") as alice:
                alice.multicast("agent:bob", "hi")
            return text((await bob.receive(timeout=SOON)).item)

    assert asyncio.run(main()) == "hi"


def test_a_daemon_does_not_outlive_the_test(tmp_path):
    with LocalNetwork(tmp_path) as network:
        (alice,) = network.register("alice")
        blocking.connect(alice).open().close()
        assert find_daemon(alice, None)
    assert not find_daemon(alice, None)


def test_loading_the_plugin_imports_nothing_of_moltzap():
    program = "import runpy, sys; runpy.run_path(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, pytest_plugin.__file__])
    assert b"pytest" in loaded and b"moltzap" not in loaded
