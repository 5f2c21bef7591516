import pytest

from tests.router.conftest import postgres  # noqa: F401


@pytest.fixture(params=["old-new", "new-old"])
def versions(request, old, new):
    """Both versions, in either order, for a trial that must pass both ways round."""
    return (old, new) if request.param == "old-new" else (new, old)
