import pytest

from tests.router.postgres import database


@pytest.fixture
def postgres():
    with database() as url:
        yield url
