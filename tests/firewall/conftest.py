from tests.cli.conftest import moltzap, router  # noqa: F401
