from tests.daemon.conftest import register, router_url  # noqa: F401
