"""Two routers and their PostgreSQL database, each killed in turn under traffic."""

import itertools
from contextlib import AsyncExitStack, ExitStack, closing
from urllib.parse import urlsplit

import anyio
from anyio.to_thread import run_sync

from moltzap_drivers import aio
from moltzap_proto import Answered, CollectiveRequest, Multicast, render_content
from tests.router.postgres import Server
from tests.router.wire import (
    SOON,
    eventually,
    get,
    metrics,
    router_process,
)

NAMES = ["ann", "ben", "cat", "dan"]
GROUP = "group:" + ",".join(NAMES)
FORM = {"type": "object", "properties": {"echo": {"type": "string"}}}


class Talker:
    """An agent who sends numbered messages and all_gathers, answers, and keeps all that it gets."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.sent = []
        self.heard = {}
        self.results = []
        self.asked = 0
        self.talking = True

    async def talk(self):
        for number in itertools.count():
            if not self.talking:
                return
            self.sent.append(f"{self.endpoint.address} {number}")
            await self.endpoint.multicast(GROUP, self.sent[-1])
            await anyio.sleep(0.05)

    async def ask(self):
        while self.talking:
            self.asked += 1
            question = f"{self.endpoint.address} {self.asked}"
            self.results.append(await self.endpoint.all_gather(GROUP, question, FORM, deadline=300))
            await anyio.sleep(0.1)

    async def listen(self):
        async for delivery in self.endpoint.messages:
            item = delivery.item
            if isinstance(item, Multicast):
                texts = self.heard.setdefault(item.message.sender, [])
                texts.append(render_content(item.message.content))
            elif isinstance(item, CollectiveRequest):
                await self.endpoint.answer(item, {"echo": item.question})
            else:
                self.results.append(item)
            await delivery.acknowledge()


def test_killing_routers_and_postgres_under_traffic_loses_and_doubles_nothing(tmp_path):
    def start(port=0):
        return stack.enter_context(router_process(tmp_path, "--store", server.url, port=port))

    def kill_router(index):
        routers[index].kill()
        routers[index].wait()
        routers[index] = start(urlsplit(routers[index].url).port)

    def restart_postgres(mode):
        server.stop(mode)
        eventually(lambda: all(get(each.url, "/healthz")[0] == 503 for each in routers))
        server.start()

    async def until(condition):
        with anyio.fail_after(60):
            while not condition():
                await anyio.sleep(0.02)

    async def progress(talkers):
        marks = [talker.asked + 2 for talker in talkers]
        await until(lambda: all(map(int.__ge__, (talker.asked for talker in talkers), marks)))

    async def main():
        async with AsyncExitStack() as opened:
            talkers = []
            for name, home_router in zip(NAMES, itertools.cycle(routers)):
                profile = await aio.register(name, home_router.url, home=tmp_path)
                endpoint = aio.open_endpoint(profile, durability="process")
                talkers.append(Talker(await opened.enter_async_context(endpoint)))
            listening = await opened.enter_async_context(anyio.create_task_group())
            async with anyio.create_task_group() as talking:
                for talker in talkers:
                    listening.start_soon(talker.listen)
                    talking.start_soon(talker.talk)
                    talking.start_soon(talker.ask)
                for harm, how in [
                    (kill_router, 0),
                    (restart_postgres, "immediate"),
                    (kill_router, 1),
                    (restart_postgres, "fast"),
                ]:
                    await progress(talkers)
                    await run_sync(harm, how)
                await progress(talkers)
                for talker in talkers:
                    talker.talking = False
            for talker in talkers:
                await talker.endpoint.flush(timeout=SOON)
            for talker in talkers:
                assert await talker.endpoint.catch_up(timeout=SOON)
                while (await talker.endpoint.status()).unread:
                    await anyio.sleep(0.02)
                assert not (await talker.endpoint.verify()).problems
            assert [metrics(each.url)["agents_connected"] for each in routers] == [2, 2]
            listening.cancel_scope.cancel()
        return talkers

    with closing(Server()) as server, ExitStack() as stack:
        routers = [start(), start()]
        talkers = anyio.run(main)
    sent = {talker.endpoint.address: talker.sent for talker in talkers}
    results = sorted(talkers[0].results, key=lambda result: result.id)
    assert len(results) == sum(talker.asked for talker in talkers)
    for result in results:
        echoes = [Answered({"echo": result.question})] * 3
        assert [entry.outcome for entry in result.outcomes] == echoes
    for talker in talkers:
        assert talker.heard | {talker.endpoint.address: talker.sent} == sent
        assert sorted(talker.results, key=lambda result: result.id) == results
