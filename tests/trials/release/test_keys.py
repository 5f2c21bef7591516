"""Revoked and reissued keys, where they meet the release's agents and routers."""

import pytest

from moltzap_proto import SendError, ServiceRpcError, StoreError
from tests.router.test_admin import admin
from tests.trials.release.support import WAIT, take, text

GROUP = "group:alice,bob,carol"


def test_the_key_of_a_released_agent_is_ended_and_its_owner_upgrades_with_its_history(old, new):
    router, store = new.router(), new.home / "router.db"
    alice, bob = old.agent("alice", router), new.agent("bob", router)
    alice.multicast("agent:bob", "old key")
    assert text(take(bob)) == "old key"
    admin(store, "revoke", "alice")
    with pytest.raises(ServiceRpcError, match=r"not-registered.*has been revoked"):
        alice.receive(timeout=WAIT)
    old.close(alice)
    code = admin(store, "reissue", "alice").stdout.strip()
    new.call("aio.register", "alice", router.url, home=new.home, reissue=code)
    alice = new.agent("alice")
    alice.multicast("agent:bob", "new key")
    bob.trust("alice", alice.keys_of("alice").fingerprint)
    assert text(take(bob)) == "new key"
    assert [each.text for each in alice.history("agent:bob")] == ["old key", "new key"]
    assert alice.verify().problems == []


def test_a_released_peer_is_never_blocked_and_nobody_takes_it_for_silent(old, new):
    router, store = new.router(), new.home / "router.db"
    alice, bob, carol = (
        new.agent("alice", router),
        new.agent("bob", router),
        old.agent("carol", router),
    )
    alice.multicast("agent:carol", "old key")
    assert text(take(carol)) == "old key"
    new.close(alice)
    issued = admin(store, "reissue", "alice")
    assert "must upgrade moltzap" in issued.stderr and "carol" in issued.stderr
    new.call("aio.register", "alice", router.url, home=new.home, reissue=issued.stdout.strip())
    alice = new.agent("alice")
    # The first post of a conversation with a former key, and one to that key alone.
    assert not carol.multicast(GROUP, "to the group").pending
    assert not carol.multicast("agent:alice", "to the old key").pending
    assert text(take(bob)) == "to the group"
    assert [text(take(alice)), text(take(alice))] == ["to the group", "to the old key"]
    with pytest.raises(SendError, match="agent:carol must upgrade"):
        alice.multicast("agent:carol", "unheard")

    old.close(carol)
    carol = new.agent("carol")
    carol.trust("alice", alice.keys_of("alice").fingerprint)
    alice.multicast("agent:carol", "new key")
    assert text(take(carol)) == "new key"


def test_a_revoked_key_does_not_read_on_at_a_running_router_of_the_release(old, new, postgres):
    alice = old.agent("alice", old.router(postgres))
    assert alice.catch_up(timeout=WAIT)
    admin(postgres, "revoke", "alice")
    with pytest.raises(ServiceRpcError, match="replaced"):
        alice.receive(timeout=WAIT)


def test_a_revocation_shuts_the_releases_router_out(old, new):
    store = new.home / "router.db"
    router = new.router(store)
    new.register("alice", router)
    new.close(router)
    admin(store, "revoke", "alice")
    with pytest.raises(StoreError, match="newer-format"):
        old.router(store)
