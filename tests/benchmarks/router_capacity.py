"""One router's memory with many real endpoints connected, and their return after `kill -9`.

python -m tests.benchmarks.router_capacity [--agents N] [ROUTER OPTIONS]
"""

import argparse
import asyncio
import resource
import tempfile
import time
from urllib.parse import urlsplit

from tests.benchmarks.router_support import cpu_seconds, enrol, in_memory, load, peak_megabytes
from tests.router.wire import metrics, router_process

SENDING = asyncio.Semaphore(100)  # all the agents share one core, and a send waits only 5 s


async def agent(profile, neighbour, rounds, heard):
    """In each round, send one message and receive one."""
    async with in_memory(profile) as endpoint:
        for begun in rounds[:-1]:
            await begun.wait()
            async with SENDING:
                await endpoint.multicast(f"agent:{neighbour.name}", "hello")
            await (await endpoint.receive()).acknowledge()
            heard.append(profile.name)
        await rounds[-1].wait()


async def until(condition):
    async with asyncio.timeout(300):
        while not await asyncio.to_thread(condition):
            await asyncio.sleep(0.25)


async def main(count, options, home):
    async def exercise(number, label, began):
        await until(lambda: metrics(router.url)["agents_connected"] == count)
        print(
            f"{label}: {time.monotonic() - began:.1f} s, router CPU {cpu_seconds(router.pid):.1f} s"
        )
        rounds[number].set()
        await until(lambda: len(heard) == count * (number + 1))
        print(f"  after a message each, peak router memory {peak_megabytes(router.pid):.0f} MB")

    rounds, heard = [asyncio.Event() for _ in range(3)], []
    with router_process(home, *options) as router:
        profiles = await enrol(router.url, [f"agent-{number}" for number in range(count)])
    port = urlsplit(router.url).port
    async with asyncio.TaskGroup() as tasks:
        with router_process(home, *options, port=port) as router:
            for number, profile in enumerate(profiles):
                tasks.create_task(agent(profile, profiles[number - 1], rounds, heard))
            await exercise(0, f"{count:,} agents opened and connected", time.monotonic())
        killed = time.monotonic()
        with router_process(home, *options, port=port) as router:
            await exercise(1, "all back, from the kill", killed)
            before = cpu_seconds(router.pid)
            await asyncio.sleep(30)
            print(f"idle for 30 s: router CPU {cpu_seconds(router.pid) - before:.1f} s")
            assert metrics(router.url)["agents_connected"] == count
            rounds[-1].set()
    print(f"the agents' CPU {time.process_time():.0f} s, {load()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--agents", type=int, default=5000)
    arguments, options = parser.parse_known_args()
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(main(arguments.agents, options, home))
