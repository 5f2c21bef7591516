"""MoltZap's agents on asyncio or trio."""

import time
from contextlib import AsyncExitStack
from itertools import cycle, islice

import anyio

from moltzap_drivers import aio
from moltzap_proto import CollectiveRequest, OperationFailed

from ..child import obey_async, say, tally
from ..workload import ANSWER, DEADLINE, IN_FLIGHT, TEXT, Laps, names
from .questions import addresses, check_result, question_for


def members(url, driver, durability, size):
    anyio.run(_members, url, durability, size, backend=driver)


def requester(url, driver, durability):
    anyio.run(_requester, url, durability, backend=driver)


async def _members(url, durability, size):
    async with AsyncExitStack() as stack:
        agents = []
        for name in names(size):
            profile = await aio.register(name, url)
            opening = aio.open_endpoint(profile, durability=durability)
            agents.append(await stack.enter_async_context(opening))
        async with anyio.create_task_group() as tasks:
            for agent in agents:
                await agent.catch_up()
                tasks.start_soon(_serve, agent)
            say("ready")


async def _serve(agent):
    async for delivery in agent.messages:
        assert not isinstance(delivery.item, OperationFailed), delivery
        if isinstance(delivery.item, CollectiveRequest):
            await agent.answer(delivery.item, ANSWER)
        await delivery.acknowledge()
        tally.add()


async def _requester(url, durability):
    async def gather(size, seconds):
        question, laps = question_for(size), Laps(seconds)
        for _ in laps:
            check_result(await agent.gather(*question, deadline=DEADLINE), size)
        return laps.summary()

    async def all_gather(size):
        started = time.monotonic()
        check_result(await agent.all_gather(*question_for(size), deadline=DEADLINE), size)
        own = time.monotonic() - started
        return {"done": 1, "owed": 2 * size, "started": started, "own_seconds": own}

    async def flood(size, count):
        async def sender():
            for address in remaining:
                await agent.multicast(address, TEXT)

        remaining = islice(cycle(addresses(size)), count)
        started = time.monotonic()
        async with anyio.create_task_group() as tasks:
            for _ in range(IN_FLIGHT):
                tasks.start_soon(sender)
        return {"done": count, "owed": count, "started": started}

    async def send(count):
        (address,), laps = addresses(1), Laps(count=count)
        for _ in laps:
            await agent.multicast(address, TEXT)
        return laps.summary() | {"owed": count + 1}

    profile = await aio.register("requester", url)
    async with aio.open_endpoint(profile, durability=durability) as agent:
        await obey_async(gather, all_gather, flood, send, in_thread=anyio.to_thread.run_sync)
