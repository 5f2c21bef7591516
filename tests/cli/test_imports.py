"""A command that needs no event loop starts without importing one."""

import subprocess
import sys


def test_the_commands_import_nothing_slow_that_only_some_of_them_use():
    program = "import sys, moltzap_drivers.cli; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"anyio", "asyncio", "email.utils", "rich", "urllib.request"} & set(imported)
