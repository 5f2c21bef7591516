"""The quota, the lowest link version and the operator's list, where they meet the release."""

import pytest

from moltzap_proto import MoltZapError, ServiceRpcError, StoreError
from tests.router.test_admin import listed
from tests.router.wire import get, metrics
from tests.trials.release.support import WAIT, assert_sound, port_of, take, text


def test_a_sender_over_its_quota_is_slowed_and_stays_connected(old, new):
    router = new.router(quota="1kB")
    alice, bob = old.agent("alice", router), new.agent("bob", router)
    first = "x" * 3000  # it is paid for in 35 s, which is longer than the release waits for a reply
    assert not alice.multicast("agent:bob", first).pending
    connections = metrics(router.url)["connections_total"]
    assert alice.multicast("agent:bob", "Later").pending
    bob.multicast("agent:alice", "Meanwhile")
    assert text(take(alice)) == "Meanwhile"
    assert [text(take(bob)), text(take(bob))] == [first, "Later"]
    assert metrics(router.url)["connections_total"] == connections + 1  # which reads the metrics
    assert_sound(alice, bob)


def test_an_agent_that_is_shut_out_is_told_to_upgrade_and_then_carries_on(old, new):
    router = new.router()
    alice, bob = old.agent("alice", router), new.agent("bob", router)
    alice.resolve("bob")
    port = port_of(router)
    old.close(alice)
    new.close(router)
    router = new.router(port=port, min_link_version=2)
    with pytest.raises(ServiceRpcError, match=r"version-mismatch.*upgrade"):
        old.register("carol", router)
    bob.multicast("agent:alice", "Hello")
    alice = old.agent("alice")
    with pytest.raises(ServiceRpcError, match=r"version-mismatch.*upgrade"):
        alice.receive(timeout=WAIT)
    old.close(alice)
    assert text(take(new.agent("alice"))) == "Hello"


def test_what_the_releases_router_stored_counts_and_a_quota_shuts_that_router_out(old, new):
    store = old.home / "router.db"
    router = old.router(store)
    port = port_of(router)
    alice, _ = new.agent("alice", router), new.agent("bob", router)
    with pytest.raises(MoltZapError, match=r"version 0\.1"):
        listed(store)
    for posts in (1, 2):  # so that the release writes again after a count
        assert not alice.multicast("agent:bob", "x" * 1000).pending
        old.close(router)
        assert 1000 * posts < listed(store)["alice"]["use"] < 1500 * posts
        router = old.router(store, port=port)
    assert not alice.multicast("agent:bob", "x" * 1000).pending
    old.close(router)
    router = new.router(store, port=port, quota="5kB")
    assert alice.multicast("agent:bob", "x" * 1000).rejected
    new.close(router)
    with pytest.raises(StoreError, match="newer-format"):
        old.router(store)


def test_a_quota_stops_the_releases_router_from_writing_to_a_shared_store(postgres, old, new):
    released = old.router(postgres)
    alice, _ = old.agent("alice", released), old.agent("bob", released)
    assert not alice.multicast("agent:bob", "Before").pending
    use = listed(postgres)["alice"]["use"]
    new.router(postgres, quota="1MB")
    assert alice.multicast("agent:bob", "After").pending
    assert get(released.url, "/healthz")[0] == 503
    assert use in (None, listed(postgres)["alice"]["use"])
