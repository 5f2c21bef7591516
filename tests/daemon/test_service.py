"""What an embedded endpoint has beyond a `HarnessEndpoint`, and the bare link."""

import anyio
import pytest
from msgspec import structs

from moltzap_drivers import aio, blocking
from moltzap_proto import (
    ContextOptions,
    NotConnectedError,
    ReadError,
    RpcTimeoutError,
    ServiceRpcError,
)
from tests.conformance.support import SOON, text


@pytest.fixture
def router(tmp_path):
    with blocking.serve_router(tmp_path / "router.db", port=0) as router:
        yield router


@pytest.fixture
def profiles(router, tmp_path):
    return [
        blocking.register(name, router.url, home=tmp_path) for name in ("alice", "bob", "carol")
    ]


def test_identity_conversations_and_context(profiles):
    with blocking.open_endpoint(profiles[1]) as bob, blocking.open_endpoint(profiles[0]) as alice:
        assert alice.resolve(" Bob") == alice.resolve("agent:bob") == bob.own_agent_id
        assert alice.connected and alice.own_agent_id == alice.status().agent_id
        for name in ("nobody", "not a name"):
            with pytest.raises(ReadError, match="unknown-agent"):
                alice.resolve(name)
        assert not alice.get_context("agent:carol")
        for address in ("agent:bob", "group:bob,carol", "agent:bob"):
            alice.multicast(address, "hello")
        first = alice.conversations(limit=1)
        listed = [*first, *alice.conversations(cursor=first.next_cursor)]
        assert [(meta.type, meta.name) for meta in listed] == [
            ("dm", "bob"),
            ("group", "bob, carol"),
        ]
        peeked = alice.get_context("agent:carol", ContextOptions(1), peek=True)
        assert peeked == alice.get_context("agent:carol", ContextOptions(1))
        assert peeked[0].conversation_id == listed[0].id and str(peeked).count('"hello"') == 2
    with blocking.open_endpoint(profiles[0]) as alice:
        assert [block.address for block in alice.get_context("agent:carol")] == [listed[1].address]


def test_blocking_handlers_all_run_and_may_make_calls(profiles, router, caplog):
    with blocking.open_endpoint(profiles[0]) as alice, blocking.open_endpoint(profiles[1]) as bob:
        raw, lost = [], []
        alice.on("message", lambda delivery: 1 / 0)
        alice.on("message", lambda delivery: alice.multicast("agent:bob", text(delivery.item) * 2))
        alice.on("raw_notification", raw.append)
        alice.on("disconnect", lost.append)
        with pytest.raises(ValueError, match="raw_notification"):
            alice.on("rawNotification", print)
        for word in ("secret", "again"):
            bob.multicast("agent:alice", word)
        assert [text(bob.receive(timeout=SOON).item) for _ in "12"] == [
            "secretsecret",
            "againagain",
        ]
        assert "ZeroDivisionError" in caplog.text and len(alice.inbox()) == 2
        assert raw[0].method == "feed" and raw[0].params["records"] and "secret" not in repr(raw)
        with blocking.MoltZapAgentClient(router.url, profiles[0]), pytest.raises(NotConnectedError):
            alice.result("col_" + "a" * 43, timeout=SOON)
        assert [info.code for info in lost] == [4001] and not alice.connected


def test_the_blocking_bare_link(profiles, router):
    lost = []
    client = blocking.MoltZapAgentClient(router.url, profiles[0], lost.append)
    with pytest.raises(NotConnectedError, match="connect"):
        client.call("sync")
    with client, blocking.open_endpoint(profiles[1]) as bob:
        assert client.call("agents", {"after": "bob"}) == {"names": ["carol"], "more": False}
        bob.multicast("agent:alice", "hello")
        assert len(next(client.notifications).params["records"]) == 1
        with pytest.raises(RpcTimeoutError):
            client.call("sync", timeout=0)
        with pytest.raises(ServiceRpcError, match="invalid-params"):
            client.call("sync", {"a": object()})
        with pytest.raises(ServiceRpcError, match="unknown-method"):
            client.call("fly")
        with pytest.raises(NotConnectedError):
            next(client.notifications)
        assert [info.code for info in lost] == [1008]
        client.connect()
        assert client.call("sync")["time"] > 0
    assert list(client.notifications) == [] and len(lost) == 1
    forged = structs.replace(profiles[0], secret=bytes(32))
    with (
        pytest.raises(ServiceRpcError, match="not-registered"),
        blocking.MoltZapAgentClient(router.url, forged),
    ):
        pass


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_handlers_turns_and_bare_links(tmp_path, backend, caplog):
    async def fail(delivery):
        raise RuntimeError("a handler's own fault")

    async def main():
        async with aio.serve_router(tmp_path / "router.db", port=0) as router:
            profiles = [await aio.register(n, router.url, home=tmp_path) for n in ("alice", "bob")]
            async with (
                aio.open_endpoint(profiles[0]) as alice,
                aio.open_endpoint(profiles[1]) as bob,
            ):
                alice.on("message", fail)
                alice.on("message", lambda delivery: alice.multicast("agent:bob", "heard"))
                client = await aio.HarnessClient.wrap(bob)
                with anyio.move_on_after(0.01):
                    await client.next_turn()
                await client.start_conversation(["alice"], "hello")
                async for turn in client.turns:
                    assert turn.text == "heard"
                    break
            assert [turn async for turn in client.turns] == []

            lost = anyio.Event()
            links = [aio.MoltZapAgentClient(router.url, p, lambda _: lost.set()) for p in profiles]
            for link in links:
                with anyio.fail_after(SOON):
                    await link.connect()
            assert (await anext(links[0].notifications)).method == "feed"
            assert (await links[0].call("agents"))["names"] == ["alice", "bob"]
            await links[0].close()
            assert not lost.is_set()
        await lost.wait()
        with pytest.raises(NotConnectedError, match="is it running"):
            await links[1].connect()
        await links[1].close()

    anyio.run(main, backend=backend)
    assert "a handler's own fault" in caplog.text
