"""A quiet agent's time from send to receipt, alone and while another agent floods the router.

python -m tests.benchmarks.router_flood [--rounds N] [ROUTER OPTIONS]

The conditions take turns, so that other work on the computer disturbs them alike. The flooder
ignores the window that endpoints keep, and writes as fast as its socket takes it.
"""

import argparse
import asyncio
import multiprocessing
import random
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager

from tests.benchmarks.router_support import cpu_seconds, enrol, in_memory, load, peak_megabytes
from tests.router.wire import agent, eventually, metrics, post, router_process

FLOODS = {"nobody floods": None, "small posts": (256, 100), "256 KiB posts": (4, 256 << 10)}
SAMPLES = 200  # in each turn


def flood(url, count, size):
    with agent(url, "flooder") as flooder:

        def discard():
            for _ in flooder.websocket:
                pass

        threading.Thread(target=discard, daemon=True).start()
        for _ in range(1000):
            posts = [post("flooder", ["flooder", "victim"], bytes(size)) for _ in range(count)]
            flooder.send("append", posts=posts)


@contextmanager
def flooding(url, shape):
    """Begins with the flood, so that the flooder's saved-up burst is part of what is measured."""
    if not shape:
        yield
        return
    process = multiprocessing.get_context("spawn").Process(target=flood, args=(url, *shape))
    process.start()
    try:
        eventually(lambda: metrics(url)["agents_connected"] == 3)
        yield
    finally:
        process.kill()
        process.join()
    eventually(lambda: metrics(url)["agents_connected"] == 2)


async def one_way(alice, bob):
    await asyncio.sleep(random.uniform(0.01, 0.03))
    began = time.perf_counter()
    sending = asyncio.create_task(alice.multicast("agent:bob", "hello"))
    delivery = await bob.receive()
    elapsed = time.perf_counter() - began
    await sending
    await delivery.acknowledge()
    return elapsed * 1000


async def main(router, rounds):
    times, totals = defaultdict(list), defaultdict(Counter)

    def counters():
        records = metrics(router.url)["records_total"]
        return Counter(posts=records, cpu=cpu_seconds(router.pid), wall=time.monotonic())

    profiles = await enrol(router.url, ["alice", "bob", "victim"])
    async with in_memory(profiles[0]) as alice, in_memory(profiles[1]) as bob:
        await one_way(alice, bob)
        for label, shape in list(FLOODS.items()) * rounds:
            with flooding(router.url, shape):
                before = counters()
                times[label] += [await one_way(alice, bob) for _ in range(SAMPLES)]
                totals[label] += counters() - before
    p99 = {label: statistics.quantiles(each, n=100)[98] for label, each in times.items()}
    for label, total in totals.items():
        print(
            f"{label:14} p50 {statistics.median(times[label]):.1f} ms, p99 {p99[label]:.1f} ms "
            f"({p99[label] / p99['nobody floods']:.1f} times); "
            f"flooder {(total['posts'] - len(times[label])) / total['wall']:.0f} posts/s, "
            f"router CPU {total['cpu'] / total['wall']:.0%}"
        )
    print(f"peak router memory {peak_megabytes(router.pid):.0f} MB, {load()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=6)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as home, router_process(home, "--open", *options) as router:
        asyncio.run(main(router, arguments.rounds))
