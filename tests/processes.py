"""Running the real commands as child processes."""

import os
import subprocess
import sys

MOLTZAP = [sys.executable, "-m", "moltzap_drivers"]


def environment(home):
    inherited = {key: value for key, value in os.environ.items() if key != "MOLTZAP_PROFILE"}
    return {**inherited, "MOLTZAP_CONFIG_HOME": str(home)}


def start_router(home, driver="asyncio", port=0):
    """A running router's process, and its URL."""
    command = [*MOLTZAP, "router", "--port", str(port), "--driver", driver]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(home))
    with process.stdout:
        url = process.stdout.readline().decode().strip()
    assert url.startswith("ws://"), "the router did not start"
    return process, url


def stop(process):
    process.terminate()
    assert process.wait(30) == 0
