"""Several routers on one real PostgreSQL database, also while routers and the database die."""

import itertools
from contextlib import AsyncExitStack, ExitStack, closing
from urllib.parse import urlsplit

import anyio
import pytest
from anyio.to_thread import run_sync

from moltzap_drivers import aio, blocking
from moltzap_drivers.stores.postgres import PostgresStore
from moltzap_proto import Answered, CollectiveRequest, Multicast, StoreError, render_content
from tests.router.postgres import Server, sql
from tests.router.wire import (
    SOON,
    Client,
    agent,
    command,
    eventually,
    get,
    identity,
    metrics,
    post,
    register,
    router,
    router_process,
)

PAIR = ["alice", "bob"]
NAMES = ["ann", "ben", "cat", "dan"]
GROUP = "group:" + ",".join(NAMES)
FORM = {"type": "object", "properties": {"echo": {"type": "string"}}}


@pytest.mark.parametrize("driver", ["asyncio", "trio", "blocking"])
def test_two_routers_act_as_one(postgres, driver, tmp_path):
    with (
        router(postgres) as here,
        router_process(tmp_path, "--store", postgres, "--driver", driver) as there,
        agent(here, "alice") as alice,
        agent(there.url, "bob") as bob,
    ):
        assert alice.challenge["routerId"] == bob.challenge["routerId"]
        with Client(there.url) as impostor:
            assert impostor.register(identity("alice", "another key")) == "name-taken"
        for count in range(1, 41):  # 200 s, if only the sweeps delivered them
            assert alice.call("append", posts=[post("alice", PAIR)]) == {}
            while len(bob.records) < count:
                bob.read()
        assert alice.posts() == bob.posts()
        with Client(here) as early, Client(there.url) as late, Client(here) as last:
            assert "time" in late.hello(identity("alice"))
            assert alice.ending()[0] == 4001
            assert early.hello(identity("alice")) == "stale-challenge"
            assert "time" in last.hello(identity("alice"))
            assert late.ending()[0] == 4001
            assert last.posts() == bob.posts()
        there.terminate()
        assert there.wait(SOON) == 0


def test_a_router_that_freezes_with_the_lock_loses_it(postgres):
    with (
        router(postgres) as url,
        agent(url, "alice") as alice,
        closing(PostgresStore(postgres)) as frozen,
    ):
        with pytest.raises(StoreError, match="unavailable"), frozen.transaction(True):
            frozen.write({b"half": b"done"})
            alice.send("sync")
            eventually(lambda: get(url, "/healthz")[0] == 503)
            assert "time" in alice.reply()["result"]
        assert get(url, "/healthz")[0] == 200
        assert frozen.load([b"half"]) == []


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


def test_agents_carry_on_after_a_move_from_sqlite(postgres, tmp_path):
    file = tmp_path / "router.db"
    with router(file) as url:
        for name in PAIR:
            blocking.register(name, url, home=tmp_path)
        with agent(url, "carol") as carol:
            register(url, "dave")
            for _ in range(2):  # more rows than one page holds
                carol.call("append", posts=[post("carol", ["carol", "dave"]) for _ in range(250)])
            sent = carol.posts()
        with blocking.open_endpoint("alice", home=tmp_path) as alice:
            alice.multicast("agent:bob", "before")
        assert "held by another process" in command(tmp_path, "move-router", file, postgres).stderr
    for wrong, words in [
        (tmp_path / "missing.db", "no router's store"),
        (tmp_path / "profiles/alice/store.db", "wrong-store"),
    ]:
        refused = command(tmp_path, "move-router", wrong, postgres)
        assert (refused.returncode, words in refused.stderr) == (1, True)
    moved = command(tmp_path, "move-router", file, postgres)
    ((rows,),) = sql(postgres, "select count(*) from moltzap_rows")
    assert (moved.returncode, f"Copied {rows:,} rows" in moved.stdout) == (0, True)
    assert "already holds a router" in command(tmp_path, "move-router", file, postgres).stderr
    with (
        router(postgres, port=urlsplit(url).port),
        blocking.open_endpoint("alice", home=tmp_path) as alice,
        blocking.open_endpoint("bob", home=tmp_path) as bob,
        agent(url, "dave") as dave,
    ):
        assert not alice.multicast("agent:bob", "after").pending
        items = [bob.receive(timeout=SOON).item for _ in range(2)]
        assert [render_content(item.message.content) for item in items] == ["before", "after"]
        assert dave.posts() == sent
