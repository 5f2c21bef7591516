"""The memory of an agent who catches up after many messages, and of the router that feeds it.

python -m tests.benchmarks.router_catch_up [COUNT...]
"""

import asyncio
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from urllib.parse import urlsplit

from moltzap_drivers import aio, blocking
from moltzap_proto import render_content
from tests.benchmarks.router_support import cpu_seconds, load, peak_megabytes
from tests.router.wire import router_process


def text(number):
    return str(number).ljust(200)


async def send(home, count):
    async with aio.open_endpoint("alice", home=home, durability="process") as alice:
        for start in range(0, count, 200):
            numbers = range(start, min(start + 200, count))
            await asyncio.gather(*(alice.multicast("agent:bob", text(each)) for each in numbers))
        await alice.flush()


def catch_up(home, count):
    began, cpu = time.monotonic(), time.process_time()
    with blocking.open_endpoint("bob", home=home) as bob:
        assert bob.catch_up()
        took = f"{time.monotonic() - began:.1f} s (CPU {time.process_time() - cpu:.1f} s)"
        assert bob.status().unread == count
        for number in range(count):
            delivery = bob.receive(timeout=30)
            assert render_content(delivery.item.message.content) == text(number)
            delivery.acknowledge()
    return f"caught up in {took}; peak, with reading them all, {peak_megabytes(os.getpid()):.0f} MB"


def main(home, count):
    with router_process(home) as router:
        for name in ("alice", "bob"):
            blocking.register(name, router.url, home=home)
        asyncio.run(send(home, count))
    with (
        router_process(home, port=urlsplit(router.url).port) as router,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh,
    ):
        print(f"{count:,} messages: {fresh.submit(catch_up, home, count).result()}")
        peak, cpu = peak_megabytes(router.pid), cpu_seconds(router.pid)
        print(f"  router: peak {peak:.0f} MB, CPU {cpu:.1f} s; {load()}")


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [10_000, 100_000]):
        with tempfile.TemporaryDirectory() as home:
            main(home, count)
