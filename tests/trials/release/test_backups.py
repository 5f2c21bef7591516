"""Backups and -wal files, beside the release's routers and agents."""

import shutil
import subprocess

import pytest

from moltzap_proto import NotConnectedError, StoreError
from tests.trials.release.support import WAIT, assert_sound, port_of, take, text


def moltzap(version, *arguments):
    command = ("-m", "moltzap_drivers", *map(str, arguments))
    with version.spawn(*command, stderr=subprocess.STDOUT) as process:
        output = process.communicate(timeout=WAIT)[0].decode()
    assert process.returncode == 0, output
    return output


def test_stores_open_whole_after_a_crash_of_either_version(versions, tmp_path):
    first, second = versions
    port, sent = 0, []
    for version in (first, second, first, second):
        router = version.router(port=port)
        port, alice = port_of(router), version.agent("alice" if version is first else "bob", router)
        if not sent:
            first.register("carol", router)
        for _ in range(6):  # enough for a checkpoint
            sent.append(f"{len(sent)} " + "." * 200_000)
            assert not alice.multicast("agent:carol", sent[-1]).pending
        version.kill()
        assert (tmp_path / "router.db-wal").stat().st_size
    second.router(port=port)
    carol = second.agent("carol")
    assert [text(take(carol)) for _ in sent] == sent


def test_a_profile_that_the_release_crashed_in_opens_whole(old, new, tmp_path):
    router = new.router()
    alice, bob = old.agent("alice", router), new.agent("bob", router)
    bob.multicast("agent:alice", "dealt with")
    bob.multicast("agent:alice", "still unread")
    assert text(take(alice)) == "dealt with"
    old.kill()
    assert (tmp_path / "profiles/alice/store.db-wal").stat().st_size
    alice = new.agent("alice")
    assert text(take(alice)) == "still unread"  # a rebuilt store would offer both
    assert_sound(alice)


def test_the_releases_running_router_is_backed_up_and_its_idle_agents_carry_on(old, new, tmp_path):
    backup, router = tmp_path / "backup", old.router()
    port, url = port_of(router), router.url
    alice, bob, carol = (old.agent(name, router) for name in ("alice", "bob", "carol"))
    alice.multicast("agent:bob", "in the backup")
    assert "only version 0.1 has run" in moltzap(new, "admin", "backup", backup)
    old.register("dave", router)
    assert not carol.multicast("agent:dave", "too late").pending
    old.kill()
    moltzap(new, "admin", "restore", backup)
    with pytest.raises(StoreError, match="newer-format"):
        old.router()
    assert new.router(port=port).url == url
    alice, bob, carol = (old.agent(name) for name in ("alice", "bob", "carol"))
    alice.multicast("agent:bob", "after the restore")
    assert [text(take(bob)) for _ in range(2)] == ["in the backup", "after the restore"]
    with pytest.raises(NotConnectedError, match="feed-mismatch"):
        carol.receive(timeout=WAIT)


def test_the_release_does_not_run_on_a_backup(old, new, tmp_path):
    new.close(new.router())
    moltzap(new, "admin", "backup", tmp_path / "backup")
    shutil.copy(tmp_path / "backup", tmp_path / "router.db")
    with pytest.raises(StoreError, match="not a MoltZap store"):
        old.router()
