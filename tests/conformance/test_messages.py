"""Sending, receiving and reading plain messages."""

import pickle

import msgspec
import pytest

from moltzap_proto import (
    DeliveryAcknowledgeError,
    InboundItem,
    ReadError,
    SendError,
    SendInput,
    render_content,
)
from tests.conformance.support import GROUP, SOON, agents, take, text


async def test_a_message_reaches_its_peer_or_its_group(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):
        direct = await alice.multicast(" Agent: BOB ", "just you")
        group = await alice.multicast("group: carol, Bob", "all of you")
        assert (alice.address, direct.to, group.to) == ("agent:alice", "agent:bob", GROUP)
        assert not direct.pending and not group.pending

        first, second = await take(bob), await take(bob)
        assert msgspec.to_builtins(first) == {
            "kind": "multicast",
            "message": {
                "kind": "direct",
                "postId": direct.post_id,
                "address": "agent:alice",
                "sender": "agent:alice",
                "content": [{"type": "text", "text": "just you"}],
                "sentAt": first.message.sent_at,
            },
        }
        assert (second.message.kind, second.message.address) == ("group", GROUP)
        assert second.message.members == ["agent:alice", "agent:bob", "agent:carol"]
        assert await take(carol) == second == pickle.loads(pickle.dumps(second))
        assert msgspec.convert(msgspec.to_builtins(second), InboundItem) == second
        assert not await alice.inbox()


async def test_sends_that_do_not_wait_arrive_in_order(net):
    texts = ["one", "two", "three"]
    async with agents(net, "alice", "bob") as (alice, bob):
        for sent in texts:
            assert (await alice.multicast("agent:bob", sent, wait=False)).pending
        await alice.flush(timeout=SOON)
        assert [text(await take(bob)) for _ in texts] == texts


async def test_text_arrives_unchanged(net):
    texts = [
        "👩‍👩‍👧 שלום مرحبا",
        "a\r\nb\u2028\x00\x1b[2J",
        '{"action": "decline"}',
        " ",
        "é" * 131_000,
    ]
    async with agents(net, "alice", "bob") as (alice, bob):
        for sent in texts:
            await alice.multicast("agent:bob", sent)
        assert [text(await take(bob)) for _ in texts] == texts


async def test_a_refused_send_names_its_cause_and_sends_nothing(net):
    crowd = "group:" + ",".join(f"agent-{n}" for n in range(256))
    refusals = [
        ("bob", "hi", "invalid-address", "agent:bob"),
        ("agent:alice", "hi", "membership-invalid", "at least one other"),
        ("group:bob,bob", "hi", "membership-invalid", "more than once"),
        (crowd, "hi", "membership-invalid", "256"),
        ("group:bob,nobody", "hi", "unknown-agent", "agent:nobody"),
        ("agent:bob", "x" * 262_144, "content-invalid", "256 KiB"),
        ("agent:bob", "\ud800", "content-invalid", "Unicode"),
        ("agent:bob", "", "content-invalid", "empty"),
    ]
    async with agents(net, "alice", "bob") as (alice, bob):
        for to, sent, reason, words in refusals:
            with pytest.raises(SendError, match=words) as refused:
                await alice.send(SendInput(to, sent), failure_delivery="inbound")
            assert pickle.loads(pickle.dumps(refused.value)).reason == reason
        await alice.multicast("group:bob", "the only one")
        assert text(await take(bob)) == "the only one"


async def test_an_item_is_offered_again_until_it_is_acknowledged(net):
    async with agents(net, "alice") as (alice,):
        await net.register("bob")
        for sent in ("one", "two", "three"):
            await alice.multicast("agent:bob", sent)
        async with net.open("bob") as bob:
            before = [await bob.receive(timeout=SOON) for _ in range(3)]
            await before[1].acknowledge()
        async with net.open("bob") as bob:
            after = [await bob.receive(timeout=SOON) for _ in range(2)]
            assert [d.token for d in after] == [before[0].token, before[2].token]
            await bob.acknowledge(before[1].token)
            for token in ("dlv_unknown", before[0].token[:-1] + "x", "é"):
                with pytest.raises(DeliveryAcknowledgeError):
                    await bob.acknowledge(token)
            assert (await bob.status()).unread == 2
            with pytest.raises(TimeoutError):
                await bob.receive(timeout=0.1)


async def test_a_loop_over_messages_can_break_and_start_again(net):
    async with agents(net, "alice", "bob") as (alice, bob):
        for sent in ("one", "two"):
            await alice.multicast("agent:bob", sent)
        seen = []
        for _ in range(2):
            async for delivery in bob.messages:
                seen.append(text(delivery.item))
                break
        assert seen == ["one", "two"]


async def test_a_key_makes_a_send_safe_to_repeat(net):
    async with agents(net, "bob") as (bob,):
        await net.register("alice")
        async with net.open("alice") as alice:
            first = await alice.multicast("agent:bob", "once", idempotency_key="k")
        async with net.open("alice") as alice:
            assert await alice.multicast("group:BOB", "once", idempotency_key="k") == first
            with pytest.raises(SendError) as refused:
                await alice.multicast("agent:bob", "twice", idempotency_key="k")
            assert refused.value.reason == "idempotency-conflict"
            await alice.multicast("agent:bob", "end")
        assert [text(await take(bob)) for _ in range(2)] == ["once", "end"]


async def test_concurrent_sends_keep_one_order_for_all(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):

        async def talk(endpoint):
            for n in range(10):
                await endpoint.multicast(GROUP, f"{endpoint.address} {n}")

        await net.together(talk(alice), talk(bob))
        heard = [text(await take(carol)) for _ in range(20)]
        for speaker in (alice, bob):
            own = [line for line in heard if line.startswith(speaker.address)]
            assert own == [f"{speaker.address} {n}" for n in range(10)]
            for _ in range(10):
                await take(speaker)
            assert [render_content(m.content) for m in await speaker.history(GROUP)] == heard


async def test_listings_come_in_pages(net):
    async with agents(net, "alice", "bob") as (alice, bob):
        assert list(await alice.agents()) == ["agent:alice", "agent:bob"]
        assert not await alice.history("agent:bob")
        for n in range(6):
            await alice.multicast("agent:bob", str(n) * 250_000)
            await bob.receive(timeout=SOON)
        for read, message_of in (
            (lambda **page: bob.inbox(**page), lambda delivery: delivery.item.message),
            (lambda **page: bob.history("agent:alice", **page), lambda message: message),
        ):
            assert len(await read(limit=2)) == 2
            pages = [await read()]
            while pages[-1].next_cursor:
                pages.append(await read(cursor=pages[-1].next_cursor))
            assert len(pages) > 1
            assert [message_of(e).content[0].text[0] for p in pages for e in p] == list("012345")
            with pytest.raises(ReadError, match="cursor"):
                await read(cursor="not one")
        with pytest.raises(ReadError, match="agent:alice"):
            await bob.history("alice")


async def test_a_send_outlasts_the_router_and_the_sender(net):
    await net.register("alice", "bob", "carol")
    async with net.open("alice") as alice:
        await alice.multicast("agent:bob", "before")
    await net.stop_router()
    async with net.open("alice") as alice:

        async def to_a_stranger():
            with pytest.raises(SendError) as refused:
                await alice.multicast("agent:carol", "no card for her")
            return refused.value.reason

        sent, reason = await net.together(alice.multicast("agent:bob", "during"), to_a_stranger())
        assert (sent.pending, reason) == (True, "network-unavailable")
        with pytest.raises(TimeoutError):
            await alice.flush(timeout=0.1)
        status = await alice.status()
        assert (status.agent_name, status.connected, status.pending) == ("alice", False, 1)
    await net.start_router()
    async with net.open("alice") as alice, net.open("bob") as bob:
        await alice.flush(timeout=SOON)
        await alice.multicast("agent:bob", "after")
        items = [await take(bob) for _ in range(3)]
        assert [text(item) for item in items] == ["before", "during", "after"]
        assert items[1].message.post_id == sent.post_id


async def test_a_cancelled_wait_consumes_nothing(net):
    if not net.overlaps:
        pytest.skip("a blocking call cannot be cancelled")
    async with agents(net, "alice", "bob") as (alice, bob):

        async def send():
            for n in range(30):
                await alice.multicast("agent:bob", str(n))

        async def receive_impatiently():
            texts, attempt = [], 0
            while len(texts) < 30:
                attempt += 1
                patience = (0, 0.0002, 0.001, 0.003, 1)[attempt % 5]
                if delivery := await net.cancel_after(patience, bob.receive()):
                    texts.append(text(delivery.item))
            return texts

        _, texts = await net.together(send(), receive_impatiently())
        assert texts == [str(n) for n in range(30)]
