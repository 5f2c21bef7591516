"""What the router's benchmarks share. They read /proc, so they need Linux."""

import asyncio
import logging
import os
from pathlib import Path

from moltzap_drivers import MemoryStore, Profile, aio
from moltzap_drivers.io.on_anyio import running
from moltzap_proto import RegistrationMachine, calls
from tests.router.wire import secret

logging.getLogger("moltzap").addHandler(logging.NullHandler())


def peak_megabytes(pid):
    fields = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(fields["VmHWM"].split()[0]) * 1024 / 1e6


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load():
    return f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"


async def enrol(url, names):
    """Registered profiles that are kept in no folder."""
    async with running(RegistrationMachine(entropy=os.urandom)) as reactor:
        for start in range(0, len(names), 100):
            claims = [calls.Register(name, secret(name), url) for name in names[start:][:100]]
            router_id, *_ = await asyncio.gather(*map(reactor.call, claims))
    return [Profile(name, secret(name), url, router_id) for name in names]


def in_memory(profile):
    return aio.open_endpoint(profile, store=MemoryStore())
