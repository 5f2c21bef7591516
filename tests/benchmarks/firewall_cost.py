"""What a policy adds to the CPU time of a message, in a conversation of over 256 messages.

Run from the project's root: python -m tests.benchmarks.firewall_cost [ROUNDS]

A router and two endpoints run in this process, on real sockets and SQLite. Both endpoints have the
policy. A message is sent, received and acknowledged before the next. Rounds of the policies take
turns, so that a change in the machine's load falls on all of them alike.
"""

import asyncio
import itertools
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack

from msgspec import structs

from moltzap_drivers import aio
from moltzap_proto import Policy, ReplyBudget, starter_policy

EARLIER, IN_A_ROUND = 300, 60


def nothing(candidate):
    return None


def policies():
    """The budget is raised, or it would refuse this pace. It does the same work."""
    starter = starter_policy()
    outgoing = [
        ReplyBudget(10**6, rule.per_seconds) if isinstance(rule, ReplyBudget) else rule
        for rule in starter.outgoing
    ]
    return {
        "none": None,
        "empty-rule": Policy(incoming=[nothing], outgoing=[nothing]),
        "starter": structs.replace(starter, outgoing=outgoing),
    }


async def talk(pair, numbers, count):
    """Gives the CPU milliseconds of a message. A turn is three, or `turn-limit` would end it."""
    start = time.process_time()
    for n in itertools.islice(numbers, count):
        (_, sender), (name, reader) = pair[n // 3 % 2], pair[1 - n // 3 % 2]
        text = f"Order {n} is packed and leaves from gate {n % 7}. Please tell the driver to call."
        await sender.multicast(f"agent:{name}", text)
        await (await reader.receive(timeout=30)).acknowledge()
    return (time.process_time() - start) * 1000 / count


async def main(rounds):
    async with AsyncExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        router = await stack.enter_async_context(aio.serve_router(f"{home}/router.db", port=0))
        talks = {}
        for label, policy in policies().items():
            pair = []
            for name in (f"{label}-a", f"{label}-b"):
                await aio.register(name, router.url, home=home)
                opened = aio.open_endpoint(name, home=home, policy=policy)
                pair.append((name, await stack.enter_async_context(opened)))
            talks[label] = pair, itertools.count()
            await talk(*talks[label], EARLIER)
        times = {label: [] for label in talks}
        for _, label in itertools.product(range(rounds), talks):
            times[label].append(await talk(*talks[label], IN_A_ROUND))
    for label, measured in times.items():
        ratios = [each / base for each, base in zip(measured, times["none"], strict=True)]
        print(
            f"{label:11}{statistics.median(measured):6.2f} ms, {statistics.median(ratios):.2f}"
            f" times no policy (rounds from {min(ratios):.2f} to {max(ratios):.2f})"
        )
    print(f"medians of {rounds} rounds; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 9))
