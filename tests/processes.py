"""Running the real commands as child processes, and a real router beside a test."""

import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from anyio.from_thread import start_blocking_portal

from moltzap_drivers import aio, blocking

MOLTZAP = [sys.executable, "-m", "moltzap_drivers"]
DRIVERS = ["asyncio", "trio", "blocking"]


def environment(home):
    inherited = {key: value for key, value in os.environ.items() if key != "MOLTZAP_PROFILE"}
    return {**inherited, "MOLTZAP_CONFIG_HOME": str(home)}


def start_router(home, driver="asyncio", port=0, stderr=None):
    """A running router's process, and its URL."""
    command = [*MOLTZAP, "router", "--port", str(port), "--driver", driver]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, env=environment(home)
    )
    with process.stdout:
        url = process.stdout.readline().decode().strip()
    assert url.startswith("ws://"), "the router did not start"
    return process, url


def stop(process):
    process.terminate()
    assert process.wait(30) == 0


@contextmanager
def child(command, home, **options):
    """A process with pipes, which does not outlive the block."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=environment(home), **(pipes | options)) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(process, input=b""):
    """What a process printed, given that it succeeds without complaint."""
    out, err = process.communicate(input, timeout=90)
    assert (process.returncode, err.decode()) == (0, "")
    return out.decode()


class ThreadRouter:
    """A router on a thread, far cheaper than a process. It starts again on the same port."""

    def __init__(self, home):
        self.home = home
        self.store = home / "router.db"
        self.url = None
        self._serving = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def port(self):
        return urlsplit(self.url).port if self.url else 0

    def start(self):
        self._serving = self._serve()
        self.url = next(self._serving)

    def stop(self):
        next(self._serving, None)

    def register(self, *names):
        return [blocking.register(name, self.url, home=self.home) for name in names]

    def open(self, name, **options):
        return blocking.open_endpoint(name, home=self.home, **options)

    def _serve(self):
        serving = aio.serve_router(self.store, port=self.port)
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(serving) as router,
        ):
            yield router.url
