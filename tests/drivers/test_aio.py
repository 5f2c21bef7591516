"""What the anyio runner promises about exceptions, cancellation and the caller's loop."""

import asyncio
import gc
import threading
from contextlib import closing

import anyio
import pytest

from moltzap_drivers import MemoryStore, SqliteStore, aio
from moltzap_proto import ClosedError, Commit, Transact
from tests.conformance.support import FORM, SOON, take, text


@pytest.fixture(params=["asyncio", "trio"])
def run(request):
    """A decorator that runs an async function at once."""
    return lambda main: anyio.run(main, backend=request.param)


@pytest.fixture
def no_collector():
    """A lock must be let go by the code, and not by the garbage collector."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("error", [ValueError("mine"), SystemExit(3)], ids=repr)
def test_an_exception_leaves_the_block_as_itself(run, router, error):
    @run
    async def main():
        with pytest.raises(type(error)) as raised:
            async with (
                aio.serve_router(MemoryStore(), port=0),
                aio.open_endpoint("alice", home=router.home) as alice,
            ):
                await alice.multicast("agent:bob", "hi")
                raise error
        assert raised.value is error
        with pytest.raises(ClosedError):
            await alice.status()


def test_leaving_the_block_ends_the_waits_of_other_tasks(run, router):
    ended = []

    async def listen(alice):
        ended.append([delivery async for delivery in alice.messages])

    async def ask(alice):
        with pytest.raises(ClosedError) as raised:
            await alice.gather("agent:bob", "Which day?", FORM, deadline=60)
        ended.append(raised.type)

    @run
    async def main():
        async with (
            anyio.create_task_group() as tasks,
            aio.open_endpoint("alice", home=router.home) as alice,
        ):
            tasks.start_soon(listen, alice)
            tasks.start_soon(ask, alice)
            await alice.multicast("agent:bob", "hi")

    assert ended in ([[], ClosedError], [ClosedError, []])


async def session(home, number):
    async with aio.open_endpoint("alice", home=home) as alice:
        await alice.multicast("agent:bob", str(number), idempotency_key=str(number))


async def check_each_sent_once(home, count):
    async with aio.open_endpoint("bob", home=home) as bob:
        assert [text(await take(bob)) for _ in range(count)] == [str(n) for n in range(count)]
        assert await bob.catch_up(timeout=SOON) and not await bob.inbox()


# From before the profile is opened to after it is closed, on most computers.
DELAYS = [0, *(0.0002 * 1.35**power for power in range(19))]


def test_a_cancel_scope_at_any_moment_closes_cleanly(run, router, no_collector):
    @run
    async def main():
        for number, delay in enumerate(DELAYS):
            with anyio.move_on_after(delay):
                await session(router.home, number)
            await session(router.home, number)
        await check_each_sent_once(router.home, len(DELAYS))


@pytest.mark.parametrize("insistent", [False, True], ids=["once", "again and again"])
def test_asyncios_own_cancellation_at_any_moment_closes_cleanly(router, no_collector, insistent):
    async def main():
        for number, delay in enumerate(DELAYS):
            task = asyncio.create_task(session(router.home, number))
            await asyncio.sleep(delay)
            while task.cancel() and insistent:
                await asyncio.sleep(0)
            await asyncio.wait([task])
            assert task.cancelled() or task.result() is None
            await session(router.home, number)
            assert asyncio.all_tasks() == {asyncio.current_task()}
        await check_each_sent_once(router.home, len(DELAYS))

    asyncio.run(main())


def test_asyncios_own_cancellation_consumes_no_item(router):
    async def main():
        async with (
            aio.open_endpoint("alice", home=router.home) as alice,
            aio.open_endpoint("bob", home=router.home) as bob,
        ):
            for number in range(5):
                await alice.multicast("agent:bob", str(number))
            await bob.catch_up(timeout=SOON)
            received = []
            for turns in range(5):  # some of these cancellations overtake the reply
                task = asyncio.create_task(bob.receive())
                for _ in range(turns):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
                received.append(await (bob.receive(timeout=SOON) if task.cancelled() else task))
            assert [text(delivery.item) for delivery in received] == list("01234")

    asyncio.run(main())


class WatchedStore(SqliteStore):
    """Notes the threads that sync, and holds each sync until `allowed`."""

    def __init__(self, path, **options):
        super().__init__(path, **options)
        self.syncing = []
        self.allowed = threading.Event()
        self.allowed.set()

    def execute(self, action):
        if isinstance(action, Commit | Transact) and action.sync:
            self.syncing.append(threading.current_thread())
            assert self.allowed.wait(SOON), "the loop stalled"
        return super().execute(action)


def test_the_loop_runs_on_during_a_sync_and_nothing_leaves_before_it(run, tmp_path):
    @run
    async def main():
        with (
            closing(WatchedStore(tmp_path / "router.db")) as routers,
            closing(WatchedStore(tmp_path / "alice.db")) as alices,
        ):
            async with aio.serve_router(routers, port=0) as router:
                for name in ("alice", "bob"):
                    await aio.register(name, router.url, home=tmp_path)
                async with (
                    aio.open_endpoint("alice", home=tmp_path, store=alices) as alice,
                    aio.open_endpoint("bob", home=tmp_path) as bob,
                ):
                    await alice.multicast("agent:bob", "first")
                    await take(bob)
                    for store in (alices, routers):
                        await send_during_a_held_sync(alice, bob, store)
        assert threading.current_thread() not in routers.syncing + alices.syncing


async def send_during_a_held_sync(alice, bob, store):
    store.allowed.clear()
    syncs = len(store.syncing)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(alice.multicast, "agent:bob", "held")
        while len(store.syncing) == syncs:
            await anyio.sleep(0.001)
        early = await bob.inbox(wait=0.05)
        store.allowed.set()
    assert not early and text(await take(bob)) == "held"


def test_process_durability_never_asks_for_a_sync(run, router):
    @run
    async def main():
        with closing(WatchedStore(router.home / "alice.db", durability="process")) as store:
            options = {"home": router.home, "store": store, "durability": "process"}
            async with aio.open_endpoint("alice", **options) as alice:
                assert not (await alice.multicast("agent:bob", "hi")).pending
        assert store.syncing == []


def test_a_runners_failure_raises_from_pending_and_later_calls(run, router):
    class Buggy(MemoryStore):
        def scan(self, scan):
            if broken:
                raise ZeroDivisionError
            return super().scan(scan)

    async def fails(call):
        with pytest.raises(ZeroDivisionError):
            await call()

    broken = []

    @run
    async def main():
        async with aio.open_endpoint("alice", home=router.home, store=Buggy()) as alice:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(fails, alice.receive)
                await alice.catch_up(timeout=SOON)
                broken.append(True)
                await fails(alice.inbox)
            await fails(alice.status)
