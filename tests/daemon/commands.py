"""Running `moltzapd` and `moltzap` for a profile."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.processes import MOLTZAP, environment

MOLTZAPD = [sys.executable, "-m", "moltzap_drivers.moltzapd"]


def environment_of(profile):
    folder = Path(profile.folder)
    return environment(folder.parent.parent) | {"MOLTZAP_PROFILE": folder.name}


def run(profile, *arguments, command=MOLTZAP, **options):
    options |= {"capture_output": True, "text": True, "timeout": 60}
    return subprocess.run([*command, *arguments], env=environment_of(profile), **options)


@contextmanager
def moltzapd(profile, *options):
    """A daemon's process, once it is ready, and its URL."""
    command, env = [*MOLTZAPD, *options], environment_of(profile)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()
