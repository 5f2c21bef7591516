from tests.drivers.conftest import router  # noqa: F401
