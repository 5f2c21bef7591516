"""Capabilities, rejected posts and the directory, where today's code meets the release."""

import shutil

import pytest

from moltzap_proto import (
    Collective,
    CollectiveError,
    OperationFailed,
    SendError,
    SendInput,
    ServiceRpcError,
)
from tests.router.wire import eventually
from tests.trials.release.support import FORM, WAIT, assert_sound, port_of, take, text

NESTED = {"type": "object", "properties": {"when": FORM}}


def ask_nested(agent, to):
    return agent.send(SendInput(to, "When?", Collective("gather", 600, NESTED)))


def caught_up(agent):
    assert agent.catch_up(timeout=WAIT)
    return agent


def set_store_aside(version, name):
    """The release refuses a store that today's code has opened, so going back takes a new one."""
    for path in version.home.glob(f"**/{name}/*.db*"):
        path.unlink()


def test_a_member_is_named_until_it_upgrades_and_again_when_it_goes_back(old, new):
    router = new.router()
    alice, bob = new.agent("alice", router), caught_up(old.agent("bob", router))
    for _ in range(2):
        with pytest.raises(CollectiveError, match="agent:bob must upgrade"):
            ask_nested(alice, "agent:bob")
        old.close(bob)
        bob = caught_up(new.agent("bob"))
        id = ask_nested(alice, "agent:bob").operation_id
        while take(bob).id != id:
            pass
        new.close(bob)
        set_store_aside(new, "bob")
        bob = caught_up(old.agent("bob"))


def test_the_releases_router_is_named_until_it_upgrades(old, new):
    router = old.router()
    alice, bob = new.agent("alice", router), new.agent("bob", router)
    with pytest.raises(SendError, match=r"the router at .* must upgrade"):
        ask_nested(alice, "agent:bob")
    port = port_of(router)
    old.close(router)
    new.router(port=port)
    alice.multicast("agent:bob", "Back again")
    assert text(take(bob)) == "Back again"
    caught_up(bob)
    assert ask_nested(alice, "agent:bob").operation_id == take(bob).id
    assert_sound(alice, bob)


def test_a_login_at_the_releases_router_counts_at_a_new_one_on_its_store(postgres, old, new):
    here, there = new.router(postgres), old.router(postgres)
    alice = new.agent("alice", here)
    new.register("bob", here)
    ask_nested(alice, "agent:bob")
    (profile,) = new.home.glob("**/bob/profile.json")
    at_the_new = profile.read_text()
    profile.write_text(at_the_new.replace(here.url, there.url))
    old.close(caught_up(old.agent("bob")))
    with pytest.raises(CollectiveError, match="agent:bob must upgrade"):
        ask_nested(alice, "agent:bob")
    profile.write_text(at_the_new)
    caught_up(new.agent("bob"))
    assert not ask_nested(alice, "agent:bob").pending


@pytest.fixture
def forgotten(old, new, tmp_path):
    """A new router. The release's alice has pinned carol, whom the router no longer knows."""
    router = new.router()
    port = port_of(router)
    for name in ("alice", "bob"):
        old.register(name, router)
    new.close(router)
    shutil.copy(new.home / "router.db", tmp_path / "backup.db")
    router = new.router(port=port)
    old.register("carol", router)
    alice = old.agent("alice")
    alice.resolve("carol")
    old.close(alice)
    new.close(router)
    shutil.copy(tmp_path / "backup.db", new.home / "router.db")
    new.router(port=port)


def test_an_outbox_that_is_blocked_in_the_release_drains_after_an_upgrade(forgotten, old, new):
    alice, bob = old.agent("alice"), old.agent("bob")
    stuck = alice.multicast("agent:carol", "Hello")
    assert stuck.pending and alice.multicast("agent:bob", "Urgent").pending
    old.close(alice)
    alice = new.agent("alice")
    assert text(take(bob)) == "Urgent"
    assert take(alice).id == stuck.post_id


def test_the_releases_client_of_a_new_daemon_hears_of_a_rejection(forgotten, old, new):
    daemon = new.daemon("alice")
    assert new.client(daemon).multicast("agent:carol", "Hello").rejected
    alice = old.client(daemon)
    sent = alice.multicast("agent:carol", "Hello again")
    failure = [take(alice), take(alice)][1]
    assert isinstance(failure, OperationFailed) and failure.id == sent.post_id


def test_the_directory_spans_routers_on_one_store_and_the_release_is_named(postgres, old, new):
    here, there, released = new.router(postgres), new.router(postgres), old.router(postgres)
    alice, bob = new.agent("alice", here), new.agent("bob", there)
    bob.advertise("Beams", tags=["steel"])
    eventually(lambda: [entry.online for entry in alice.directory(tag="steel")] == [True])
    new.close(bob)
    eventually(lambda: [entry.online for entry in alice.directory(tag="steel")] == [False])
    with pytest.raises(ServiceRpcError, match=r"the router at .* must upgrade"):
        new.agent("carol", released).directory()
