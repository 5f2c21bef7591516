"""What is dead or stale must not look well: a failed store, a failing router, unfetched mail."""

import queue
import socket

import anyio
import pytest
from msgspec import structs

from moltzap_drivers import MemoryStore, aio, blocking, load_profile, threaded
from moltzap_proto import Commit, StoreError, StoreFailed
from tests.conformance.support import SOON, question, text
from tests.router import wire


class FillingDisk(MemoryStore):
    """Refuses each write of over `room` bytes."""

    room = None

    def execute(self, action):
        if self.room is not None and isinstance(action, Commit):
            return StoreFailed(StoreError("full", "the disk is full"))
        return super().execute(action)

    def write(self, changes):
        if (
            self.room is not None
            and sum(len(value or b"") for value in changes.values()) > self.room
        ):
            raise StoreError("full", "the disk is full")
        super().write(changes)


@pytest.mark.parametrize("style", [blocking, threaded])
def test_a_store_that_fails_while_only_handlers_listen_is_told_in_every_way(style, router, caplog):
    disk, ends = FillingDisk(), queue.Queue()
    with (
        pytest.raises(StoreError, match="disk is full"),
        style.open_endpoint("alice", home=router.home, store=disk) as alice,
        router.open("bob") as bob,
    ):
        alice.on("disconnect", ends.put)
        assert alice.catch_up(timeout=SOON) and alice.connected
        disk.room = 0
        bob.multicast("agent:alice", "hi")
        wire.eventually(lambda: bob.catch_up() and not ends.empty())
        assert "disk is full" in ends.get().reason and not alice.connected
    assert "stopped: " in caplog.text and "disk is full" in caplog.text


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("own", [None, KeyError("the block's own")])
def test_an_async_block_raises_it_too_unless_it_has_an_exception_of_its_own(backend, own, router):
    async def main():
        disk, ended = FillingDisk(), anyio.Event()
        async with (
            aio.open_endpoint("alice", home=router.home, store=disk) as alice,
            aio.open_endpoint("bob", home=router.home) as bob,
        ):
            alice.on("disconnect", lambda _: ended.set())
            assert await alice.catch_up(timeout=SOON)
            disk.room = 0
            await bob.multicast("agent:alice", "hi")
            await ended.wait()
            if own:
                raise own

    with pytest.raises(type(own) if own else StoreError):
        anyio.run(main, backend=backend)


def test_a_router_with_a_full_disk_is_named_as_the_cause_until_it_is_mended(tmp_path, monkeypatch):
    monkeypatch.setattr("moltzap_proto.endpoint.sender.PATIENCE", 0.2)
    disk = FillingDisk()
    with wire.router(disk) as url:
        alice, _ = (blocking.register(name, url, home=tmp_path) for name in ("alice", "bob"))
        with blocking.open_endpoint(alice) as sender:
            sender.multicast("agent:bob", "small")
            disk.room = 5000
            assert sender.multicast("agent:bob", "x" * 10_000).pending
            with pytest.raises(TimeoutError, match=r"store failed: full.*tell its operator"):
                sender.flush(timeout=0.5)
            for _ in range(10):  # also in the moments when the router has let it in again
                sender.catch_up(timeout=0.05)
                assert [problem.kind for problem in sender.status().problems] == ["router-failing"]
            disk.room = None
            sender.flush(timeout=SOON)
            assert sender.status().problems == []


READS = {
    "inbox": lambda bob: len(bob.inbox()) == 2,
    "inbox that waits": lambda bob: len(bob.inbox(wait=SOON)) == 2,
    "open_requests": lambda bob: len(bob.open_requests()) == 1,
    "history": lambda bob: len(bob.history("agent:alice")) == 2,
    "conversations": lambda bob: len(bob.conversations()) == 1,
    "status": lambda bob: bob.status().unread == 2,
    "receive": lambda bob: text(bob.receive(timeout=0).item) == "An order",
}


@pytest.mark.parametrize("read", READS)
def test_the_first_read_sees_the_mail_that_was_waiting(router, read):
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "An order")
        alice.send(question("agent:bob"))
    with router.open("bob") as bob:
        assert READS[read](bob)


def test_so_does_the_first_read_after_a_blocking_handle_lost_its_link_while_idle(router):
    with router.open("bob") as bob:
        assert not bob.inbox()
        router.stop()
        router.start()
        with threaded.open_endpoint("alice", home=router.home) as alice:
            alice.multicast("agent:bob", "An order")
        assert len(bob.inbox()) == 1


def test_a_silent_router_does_not_keep_the_stored_mail_from_a_read(router, monkeypatch):
    monkeypatch.setattr("moltzap_proto.endpoint.first_look._BRIEF", 0.1)
    with router.open("alice") as alice, router.open("bob") as bob:
        alice.multicast("agent:bob", "An order")
        assert bob.inbox(wait=SOON)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"ws://127.0.0.1:{silent.getsockname()[1]}"
        profile = structs.replace(load_profile("bob", home=router.home), server_url=url)
        with blocking.open_endpoint(profile) as bob:
            assert (bob.status().unread, bob.status().problems) == (1, [])  # before the dial fails
