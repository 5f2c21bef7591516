import io
import json
import sys
from typing import NamedTuple

import pytest

from moltzap_drivers.cli import main
from tests.drivers.conftest import router  # noqa: F401


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def values(self):
        assert (self.status, self.err) == (0, "")
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The one line of an expected failure."""
        assert (self.status, self.out) == (1, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def moltzap(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, as alice by default. A traceback fails the test."""
    monkeypatch.setenv("MOLTZAP_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("MOLTZAP_PROFILE", "alice")

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["moltzap", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run
