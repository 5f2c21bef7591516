"""Ending a child daemon when the process that started it ends, however that ends.

A pipe from the parent would not do, because the parent's forks would hold it open.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

_POLL = 0.1


def end_with(parent: int) -> None:
    """Stop this process as SIGTERM does, once the process with this id has ended."""

    def watch() -> None:
        with suppress(OSError):  # It has ended already.
            _wait_for(parent)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="moltzap parent", daemon=True).start()


def _wait_for(process: int) -> None:
    if sys.platform == "win32":  # There `getppid` never changes, and `kill` cannot only ask.
        import _winapi

        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process)
        _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    elif os.getppid() == process:  # This sees its end even before it has been reaped.
        while os.getppid() == process:
            time.sleep(_POLL)
    else:  # A launcher stands between us.
        while True:
            os.kill(process, 0)
            time.sleep(_POLL)
