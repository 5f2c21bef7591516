"""An endpoint whose store, router or host lets it down."""

import asyncio
import shutil
from contextlib import closing

import msgspec
import pytest

from moltzap_drivers import MemoryStore, SqliteStore, aio, blocking, load_profile
from moltzap_proto import Commit, NotConnectedError, Scan, SendError, StoreError, StoreFailed
from tests.conformance.support import GROUP, SOON, question, text


def texts_of(router, name):
    with router.open(name) as endpoint:
        assert endpoint.catch_up(timeout=SOON)
        return [text(delivery.item) for delivery in endpoint.inbox()]


class FailingDisk(MemoryStore):
    """Once it has a `failure`, fails its next sync, after keeping the commit or not."""

    failure = None

    def execute(self, action):
        if not (self.failure and isinstance(action, Commit) and action.sync):
            return super().execute(action)
        (reason, kept), self.failure = self.failure, None
        if kept:
            super().execute(action)
        return StoreFailed(StoreError(reason, "the disk failed"))


@pytest.mark.parametrize(
    ("failure", "key", "reason"),
    [
        (("full", False), None, "persistence-failed"),
        (("unavailable", False), None, "outcome-unknown"),
        (("unavailable", True), None, "outcome-unknown"),
        (("unavailable", True), "mine", "outcome-unknown"),
    ],
)
def test_a_failed_commit_stops_the_endpoint_and_a_repeat_sends_once(router, failure, key, reason):
    disk = FailingDisk()
    with router.open("alice", store=disk) as alice:
        alice.multicast("agent:bob", "first")
        disk.failure = failure
        with pytest.raises(SendError, match="the disk failed") as raised:
            alice.multicast("agent:bob", "second", idempotency_key=key)
        assert raised.value.reason == reason
        with pytest.raises(SendError, match="persistence-failed"):
            alice.multicast("agent:bob", "third")
        with pytest.raises(StoreError):
            alice.receive(timeout=SOON)
    assert texts_of(router, "bob") == ["first"]
    assert key in (None, raised.value.idempotency_key)
    with router.open("alice", store=disk) as alice:
        alice.multicast("agent:bob", "second", idempotency_key=raised.value.idempotency_key)
    assert texts_of(router, "bob") == ["first", "second"]


def check_stopped(endpoint, reason):
    """The link has stopped for good and says why, and local history stays readable."""
    with pytest.raises(NotConnectedError, match=reason):
        endpoint.receive(timeout=SOON)
    status = endpoint.status()
    assert not status.connected and reason in [problem.kind for problem in status.problems]
    with pytest.raises(SendError):
        endpoint.multicast("agent:bob", "refused")
    assert endpoint.history("agent:bob") and not endpoint.verify().problems


def test_a_router_with_another_id_is_refused(router):
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "hi")
        router.stop()
        router.store.unlink()
        router.start()
        check_stopped(alice, "router-changed")


@pytest.mark.parametrize("goes_on", [False, True], ids=["shorter", "forked"])
def test_a_router_restored_from_an_old_backup_is_noticed(router, goes_on):
    router.stop()
    backup = shutil.copy(router.store, router.home / "backup.db")
    router.start()
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "forgotten")
    router.stop()
    shutil.copy(backup, router.store)
    router.start()
    with router.open("carol") as carol:
        for _ in range(2 * goes_on):
            carol.multicast("agent:alice", "another history")
    with router.open("alice") as alice:
        check_stopped(alice, "feed-mismatch")


def test_a_replaced_connection_is_told_so_and_does_not_come_back(router):
    twin = msgspec.structs.replace(load_profile("alice", home=router.home), folder=None)
    with router.open("alice") as first:
        first.multicast("agent:bob", "hi")
        with blocking.open_endpoint(twin, store=MemoryStore()) as second:
            assert second.catch_up(timeout=SOON)
            check_stopped(first, "replaced")
            assert not first.catch_up(timeout=SOON)
            assert not second.multicast("agent:bob", "from the second").pending


def flip_last_bit(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def change_record(**changes):
    def change(data):
        record = msgspec.msgpack.decode(data)
        return msgspec.msgpack.encode(record | {k: f(record[k]) for k, f in changes.items()})

    return change


TAMPERING = {
    "body": (b"record/", 1, change_record(post=flip_last_bit), "chain-broken"),
    "stamp": (b"record/", 1, change_record(stamp=lambda stamp: stamp + 1), "chain-broken"),
    "signature": (
        b"record/",
        1,
        change_record(post=lambda post: bytes(64) + post[64:]),
        "post-unverified",
    ),
    "a record gone": (b"record/", 1, lambda _: None, "chain-broken"),
    "the last record gone": (b"record/", -1, lambda _: None, "chain-broken"),
    "garbage": (b"record/", 0, lambda _: b"\xc1", "store-damaged"),
    "text": (b"message/", 1, lambda data: data.replace(b"pay 1", b"pay 9"), "message-altered"),
    "card": (b"card/", 0, lambda data: data[:40] + bytes(8) + data[48:], "card-changed"),
}


@pytest.mark.parametrize("tampering", TAMPERING)
def test_verify_finds_tampering_without_the_router(router, tampering):
    prefix, index, change, kind = TAMPERING[tampering]
    with router.open("bob") as bob, router.open("alice") as alice:
        for number in range(3):
            bob.multicast("agent:alice", f"pay {number}")
        alice.catch_up(timeout=SOON)
        router.stop()
        intact = alice.verify()
    assert (intact.conversations, intact.records, intact.problems) == (1, 3, [])
    with closing(SqliteStore(router.home / "profiles/alice/store.db")) as store:
        key, value = store.execute(Scan(prefix, prefix + b"\xff" * 99, 99, 2**20)).rows[index]
        store.execute(Commit({key: change(value)}, sync=False))
    with router.open("alice") as alice:
        assert kind in [problem.kind for problem in alice.verify().problems]


def test_a_full_outbox_refuses_whole_sends_until_the_router_is_back(router, monkeypatch):
    room = 300  # more than is sent at once, and far cheaper to fill than the real limit
    monkeypatch.setattr("moltzap_proto.mailbox.outbox.MAX_OUTBOX", room)

    async def main():
        options = {"home": router.home, "store": MemoryStore()}
        async with aio.open_endpoint("alice", **options) as alice:
            await alice.multicast(GROUP, "so that their cards are known")
            router.stop()
            sends = (alice.multicast("agent:bob", str(n)) for n in range(room - 1))
            assert all(result.pending for result in await asyncio.gather(*sends))
            with pytest.raises(SendError, match=f"outbox-full.*{room}"):
                await alice.send(question(GROUP))  # two posts, with room for one
            last = asyncio.create_task(alice.multicast("agent:carol", "the last that fits"))
            while (await alice.status()).pending < room:
                await asyncio.sleep(0)
            with pytest.raises(SendError, match="outbox-full"):
                await alice.multicast("agent:carol", "one too many")
            router.start()
            await asyncio.gather(last, alice.flush(timeout=100))
            await alice.multicast("agent:carol", "there is room again")

    asyncio.run(main())
    assert texts_of(router, "carol")[1:] == ["the last that fits", "there is room again"]
