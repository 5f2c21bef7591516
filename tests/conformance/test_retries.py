"""Retrying and parking an item, and its one reply."""

import pytest

from tests.conformance.support import SOON, agents, take, text


async def test_a_retry_holds_up_its_own_conversation_and_outlives_a_restart(net):
    await net.register("bob")
    async with agents(net, "alice", "carol") as (alice, carol):
        for sender, said in [(alice, "first"), (alice, "second"), (carol, "other")]:
            await sender.multicast("agent:bob", said)
        async with net.open("bob") as bob:
            failed = await bob.receive(timeout=SOON)
            await failed.retry()
            await failed.retry(after=3600)  # that attempt has ended already
            again = await bob.receive(timeout=SOON)
            assert (failed.attempt, again.attempt, again.token) == (1, 2, failed.token)
            await again.retry(after=3600)
        async with net.open("bob") as bob:
            assert text(await take(bob)) == "other"
            with pytest.raises(TimeoutError):
                await bob.receive(timeout=0.05)
            waiting, _ = await bob.inbox()
            await waiting.retry(after=0.05)
            last = await bob.receive(timeout=SOON)
            assert (text(last.item), last.attempt) == ("first", 4)
            assert [text(each.item) for each in await last.following()] == ["second"]
            assert await last.reply("one") and not await last.reply("another")
        assert text(await take(alice)) == "one" and not await alice.inbox()


async def test_a_parked_item_is_kept_aside_until_it_is_offered_again(net):
    await net.register("bob")
    async with agents(net, "alice") as (alice,):
        for said in ("bad", "worse", "good"):
            await alice.multicast("agent:bob", said)
        async with net.open("bob") as bob:
            await (await bob.receive(timeout=SOON)).park("no such order")
            await (await bob.receive(timeout=SOON)).park("no such customer")
        async with net.open("bob") as bob:
            assert text(await take(bob)) == "good"
            status, (bad, worse) = await bob.status(), await bob.parked()
            assert (status.unread, status.parked) == (0, 2)
            assert (text(bad.item), bad.parked) == ("bad", "no such order")
            await worse.acknowledge()
            await bad.retry()
            again = await bob.receive(timeout=SOON)
            assert (again.token, again.attempt, again.parked) == (bad.token, 1, None)
            assert not await bob.unpark(bad.token) and not await bob.parked()
            await again.park("still no such order")
            await again.retry()
            assert (await bob.receive(timeout=SOON)).token == bad.token
