"""A turn through a real daemon, and that daemon's start, after a short and a long history.

python -m tests.benchmarks.turns

Each conversation is a group of the host and two of 50 peers. The two hosts take turns.
"""

import asyncio
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack

from moltzap_drivers import aio
from tests.benchmarks.router_support import enrol, in_memory
from tests.router.wire import router_process

HISTORIES = {"small": (10, 100), "large": (1000, 100_000)}
PEERS = [f"peer-{number:02}" for number in range(50)]
ROUNDS, TURNS = 7, 40


async def fill(home, host, conversations, messages):
    groups = [f"group:{a},{b}" for a, b in itertools.combinations(PEERS, 2)][:conversations]
    remaining = itertools.islice(itertools.cycle(groups), messages)
    async with aio.open_endpoint(host, home=home, durability="process") as endpoint:

        async def send():
            for group in remaining:
                await endpoint.multicast(group, "x" * 200)

        await asyncio.gather(*(send() for _ in range(100)))


async def take_turns(client, host, talkers):
    """Each turn has one message, and as context the one before it. Gives milliseconds."""
    for number in range(TURNS + 2):
        await talkers[number % 2].multicast(f"agent:{host}", "x" * 200)
        await client.endpoint.inbox(wait=10)
        began = time.perf_counter()
        turn = await client.next_turn()
        await turn.done()
        yield (time.perf_counter() - began) * 1000


async def main(home, url):
    times = defaultdict(list)
    async with AsyncExitStack() as stack:
        profiles = (await enrol(url, [*PEERS, "ann", "ben"]))[-2:]
        talkers = [await stack.enter_async_context(in_memory(profile)) for profile in profiles]
        for host, history in HISTORIES.items():
            await aio.register(host, url, home=home)
            await fill(home, host, *history)
        for host in list(HISTORIES) * ROUNDS:
            began = time.perf_counter()
            async with aio.harness_client_for_profile(host, home=home) as client:
                times["daemon start", host].append((time.perf_counter() - began) * 1000)
                turns = [ms async for ms in take_turns(client, host, talkers)]
            times["turn", host] += turns[2:]
            times["first turn", host] = times["first turn", host] or turns[:1]
    print(f"conversations and messages: {HISTORIES}")
    for what in ("turn", "first turn", "daemon start"):
        small, large = (statistics.median(times[what, host]) for host in HISTORIES)
        print(f"{what:13} {small:7.1f} ms {large:7.1f} ms {large / small:5.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, router_process(home) as router:
        asyncio.run(main(home, router.url))
