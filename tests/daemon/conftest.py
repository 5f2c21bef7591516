import pytest

from moltzap_drivers import blocking
from moltzap_drivers.daemons.control import stop_daemon
from tests.daemon.switchboard import Switchboard
from tests.processes import start_router, stop


@pytest.fixture
def board():
    return Switchboard()


@pytest.fixture(scope="session")
def router_url(tmp_path_factory):
    process, url = start_router(tmp_path_factory.mktemp("router"), "blocking")
    yield url
    stop(process)


@pytest.fixture
def register(router_url, tmp_path, request):
    """Gives profiles in `tmp_path`, under names that no other test has at the shared router."""
    profiles = []

    def make(*names):
        suffix = f"{abs(hash(request.node.nodeid)):x}"[:8]
        made = [
            blocking.register(f"{name}-{suffix}", router_url, home=tmp_path, profile=name)
            for name in names
        ]
        profiles.extend(made)
        return made

    yield make
    for profile in profiles:
        stop_daemon(profile, None)
