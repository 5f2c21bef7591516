"""Opening in one task and closing in another, as web frameworks and test fixtures do."""

from contextlib import AsyncExitStack

import anyio
import pytest

from moltzap_drivers import MemoryStore, ProfileBusyError, aio, load_profile
from moltzap_proto import ClosedError
from tests.conformance.support import SOON, text

pytestmark = pytest.mark.parametrize("backend", ["asyncio", "trio"])


async def in_a_task(work):
    """What `work` gives, when it is run by a task that has ended by then."""
    results = []

    async def keep():
        results.append(await work())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep)
    return results[0]


def test_await_and_aclose_work_from_different_tasks(backend, tmp_path):
    async def main():
        router = await in_a_task(lambda: aio.serve_router(MemoryStore(), port=0))
        for name in ("alice", "bob"):
            await aio.register(name, router.url, home=tmp_path)
        alice = await in_a_task(lambda: aio.open_endpoint("alice", home=tmp_path))
        with pytest.raises(ProfileBusyError):
            await aio.open_endpoint("alice", home=tmp_path)
        assert not (await alice.multicast("agent:bob", "hi")).pending
        for handle in (alice, alice, router):
            await in_a_task(handle.aclose)
        await router.serve_forever()
        assert not alice.connected
        with pytest.raises(ClosedError):
            await alice.status()
        async with aio.open_endpoint("alice", home=tmp_path) as again:
            assert len(await again.history("agent:bob")) == 1

    anyio.run(main, backend=backend)


def test_a_block_can_be_left_from_another_task(backend, router):
    async def main():
        stack = AsyncExitStack()
        async with aio.serve_daemon("bob", home=router.home, port=0):
            blocks = (
                aio.open_endpoint("alice", home=router.home),
                aio.connect("bob", home=router.home),
            )
            alice, bob = [await in_a_task(lambda b=b: stack.enter_async_context(b)) for b in blocks]
            await alice.multicast("agent:bob", "hi")
            assert text((await bob.receive(timeout=SOON)).item) == "hi"
            await in_a_task(stack.aclose)
        for handle in (alice, bob):
            with pytest.raises(ClosedError):
                await handle.status()

    anyio.run(main, backend=backend)


def test_a_handler_can_close_its_own_endpoint(backend, router):
    async def main():
        async with aio.open_endpoint("bob", home=router.home) as bob:
            alice = await aio.open_endpoint("alice", home=router.home)
            alice.on("message", lambda _: alice.aclose())
            await bob.multicast("agent:alice", "enough")
            with anyio.fail_after(SOON):
                async for _ in alice.messages:
                    pass
                await alice.aclose()

    anyio.run(main, backend=backend)


def test_the_end_of_the_event_loop_closes_what_was_left_open(backend, router):
    async def main():
        alice = await aio.open_endpoint(load_profile("alice", home=router.home))
        await alice.multicast("agent:bob", "hi")

    anyio.run(main, backend=backend)
    with router.open("alice") as alice:
        assert len(alice.history("agent:bob")) == 1
