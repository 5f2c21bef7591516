import pytest

from tests.processes import ThreadRouter


@pytest.fixture
def router(tmp_path):
    """A running router that knows alice, bob and carol. Their home is `router.home`."""
    with ThreadRouter(tmp_path) as router:
        router.register("alice", "bob", "carol")
        yield router
