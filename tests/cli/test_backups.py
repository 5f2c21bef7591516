"""Backing up and restoring by command, and above all what is refused."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import structs

from moltzap_drivers import SqliteStore, blocking, load_profile
from moltzap_drivers.backups.snapshot import snapshot
from moltzap_drivers.profiles.profile import save_profile
from moltzap_drivers.stores import wal
from moltzap_proto import NotConnectedError, render_content
from tests.drivers.test_stores import commit, everything
from tests.drivers.test_wal_files import FOLD
from tests.router.postgres import database


@pytest.fixture
def backup(moltzap, router, tmp_path):
    """A backup of the running router, which has alice, bob and carol."""
    assert moltzap("admin", "backup", tmp_path / "backup").status == 0
    return tmp_path / "backup"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def texts(agent):
    assert agent.catch_up(timeout=30)
    return [render_content(each.item.message.content) for each in agent.inbox()]


def test_a_restore_keeps_revocations_and_voids_single_use_invites(moltzap, router, backup):
    invite = moltzap("admin", "invite").out.split()[0]
    assert moltzap("admin", "backup", backup).status == 0
    assert moltzap("admin", "revoke", "bob").status == 0
    assert "stop its router" in moltzap("admin", "restore", backup).error
    router.stop()
    assert "still hold" in moltzap("admin", "restore", backup).out
    assert {path.stat().st_mode & 0o777 for path in (backup, router.store)} == {0o600}
    assert "no such invite" in moltzap("admin", "uninvite", invite).error
    router.start()
    with router.open("bob") as bob, pytest.raises(NotConnectedError, match="key-revoked"):
        bob.receive(timeout=30)


def test_a_restore_does_not_bring_back_a_withdrawn_invite(moltzap, router, backup):
    make = ("admin", "invite", "--reusable", "--expires", "7d")
    leaked, good = (moltzap(*make).out.split()[0] for _ in range(2))
    assert moltzap("admin", "backup", backup).status == 0
    assert moltzap("admin", "uninvite", leaked).status == 0
    router.stop()
    assert moltzap("admin", "restore", backup).status == 0
    assert "no such invite" in moltzap("admin", "uninvite", leaked).error
    assert moltzap("admin", "uninvite", good).status == 0


def test_a_router_is_restored_where_its_folder_does_not_exist_yet(moltzap, backup, tmp_path):
    store = ("--store", tmp_path / "new/home/router.db")
    assert "withdrawn" in moltzap("admin", "restore", backup, "--revocations-lost", *store).out
    assert "carol" in moltzap("admin", "agents", *store).out


def test_only_receipts_claim_names_until_registration_is_reopened(moltzap, router, backup):
    router.register("frank", "dave")  # neither ever connects before the restore
    router.stop()
    assert moltzap("admin", "restore", backup).status == 0
    router.start()
    server = ("--server", router.url)
    assert "admin reopen" in moltzap("register", "frank", *server, "--profile", "other").error
    with router.open("frank") as frank:
        assert not frank.multicast("agent:alice", "I am back").pending
    assert moltzap("register", "dave", *server).status == 0
    assert "open again" in moltzap("admin", "reopen").out
    assert "was not closed" in moltzap("admin", "reopen").out
    assert moltzap("register", "erin", *server).status == 0
    assert "name-taken" in moltzap("register", "frank", *server, "--profile", "other").error


def another_routers(store):
    store.unlink()
    with blocking.serve_router(store, port=0):
        pass


def only_a_wal_file(store):
    store.rename(f"{store}-wal")


@pytest.mark.parametrize(
    "harm",
    [
        Path.unlink,
        only_a_wal_file,
        another_routers,
        lambda store: store.write_bytes(b""),
        lambda store: store.write_bytes(store.read_bytes()[:4096] + b"\xff" * 12288),
        lambda store: shutil.copy(store.with_name("backup"), store),
    ],
    ids=["removed", "only a -wal file", "another router's", "empty", "damaged", "put back by hand"],
)
def test_without_its_store_a_restore_waits_for_consent(moltzap, router, backup, tmp_path, harm):
    router.stop()
    harm(router.store)
    before = files_in(tmp_path)
    assert "add --revocations-lost" in moltzap("admin", "restore", backup).error
    assert files_in(tmp_path) == before
    for end in ("-shm", "-journal"):
        Path(f"{router.store}{end}").write_bytes(b"\0stray")
    assert "work again" in moltzap("admin", "restore", backup, "--revocations-lost").out
    assert len(list(tmp_path.glob("router.db.replaced-*"))) >= 1
    assert list(tmp_path.glob("router.db-*")) == []
    router.start()
    with router.open("alice") as alice:
        assert not alice.multicast("agent:bob", "hello").pending


def test_a_backup_that_is_put_back_by_hand_is_refused(moltzap, router, backup):
    router.stop()
    shutil.copy(backup, router.store)
    assert "moltzap admin restore" in moltzap("router", "--port", "0").error
    assert "is the store itself" in moltzap("admin", "restore", router.store).error


def test_an_old_copy_has_no_revocations_to_keep_and_is_marked_in_place(moltzap, router, tmp_path):
    router.stop()
    copy = router.store.read_bytes()
    router.start()
    with router.open("alice") as alice:
        assert not alice.multicast("agent:bob", "lost").pending
    router.stop()
    assert moltzap("admin", "backup", tmp_path / "backup").status == 0
    router.store.write_bytes(copy)
    assert "older than the backup" in moltzap("admin", "restore", tmp_path / "backup").error
    assert "work again" in moltzap("admin", "restore", "--in-place", "--revocations-lost").out
    router.start()
    with router.open("alice") as alice, router.open("bob") as bob:
        assert alice.catch_up(timeout=30)
        alice.flush(timeout=30)
        assert texts(bob) == ["lost"]


def test_a_plain_copy_of_a_store_is_restored_with_its_wal_file(moltzap, router, tmp_path):
    for end in ("", "-wal"):
        shutil.copy(f"{router.store}{end}", tmp_path / f"copy{end}")
    router.stop()
    assert "with 3 agent" in moltzap("admin", "restore", tmp_path / "copy").out


def alter_a_row(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("update rows set value = value || x'00' where rowid = 1")


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (Path.unlink, "there is no backup"),
        (alter_a_row, "damaged or incomplete"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged or incomplete"),
        (lambda path: path.write_bytes(b""), "no use as a backup"),
        (lambda path: path.write_text("some notes\n" * 100), "no use as a backup"),
    ],
    ids=["missing", "altered", "cut short", "empty", "text"],
)
def test_a_bad_backup_changes_nothing(moltzap, router, backup, tmp_path, harm, complaint):
    router.stop()
    harm(backup)
    before = files_in(tmp_path)
    assert complaint in moltzap("admin", "restore", backup, "--revocations-lost").error
    assert files_in(tmp_path) == before


def test_mistaken_files_are_refused(moltzap, router, backup, tmp_path):
    assert moltzap("status").status == 0
    agents_store, profile = tmp_path / "profiles/alice/store.db", tmp_path / "profile"
    assert moltzap("backup", profile).status == 0
    router.stop()
    before = files_in(tmp_path)
    for arguments, complaint in [
        (("admin", "backup", router.store), "is not a backup"),
        (("admin", "backup", tmp_path), "is not a backup"),
        (("admin", "backup", tmp_path / "missing/backup"), "No such file"),
        (("admin", "backup", backup, "--store", agents_store), "an agent's"),
        (("admin", "backup", backup, "--store", tmp_path / "missing"), "no router's store"),
        (("admin", "backup", profile), "is a backup of agent:alice"),
        (("backup", backup), "is a backup of the router"),
        (("backup", profile, "--profile", "bob"), "is a backup of agent:alice"),
        (("admin", "restore", profile), "an agent's"),
        (("admin", "restore", backup, "--store", agents_store), "an agent's"),
        (("admin", "restore"), "name the backup"),
        (("admin", "restore", "--in-place"), "--revocations-lost"),
        (("restore", backup), "moltzap admin restore"),
        (("restore", profile, "--profile", "bob"), "has another key"),
    ]:
        assert complaint in moltzap(*arguments).error
    assert files_in(tmp_path) == before


def test_a_router_that_began_anew_does_not_overwrite_the_last_backup(moltzap, router, backup):
    router.stop()
    another_routers(router.store)
    before = backup.read_bytes()
    assert "is a backup of the router" in moltzap("admin", "backup", backup).error
    assert backup.read_bytes() == before


def test_a_profile_that_lost_its_store_does_not_overwrite_its_backup(moltzap, router, tmp_path):
    backup = tmp_path / "backup"
    for _ in range(2):  # it has never had a store
        assert moltzap("backup", backup).status == 0
    assert moltzap("send", "agent:bob", "Keep this").status == 0
    assert moltzap("backup", backup).status == 0
    before = backup.read_bytes()
    (tmp_path / "profiles/alice/store.db").unlink()
    assert "moltzap restore" in moltzap("backup", backup).error
    assert backup.read_bytes() == before


def test_a_store_that_began_again_replaces_its_backup_only_once_it_has_all(
    moltzap, router, tmp_path
):
    backup = tmp_path / "backup"
    assert moltzap("send", "agent:bob", "Keep this").status == 0
    assert moltzap("backup", backup).status == 0
    before = backup.read_bytes()
    (tmp_path / "profiles/alice/store.db").unlink()
    router.stop()
    with blocking.open_endpoint("alice") as alice:
        alice.status()
    assert "holds history" in moltzap("backup", backup).error
    assert backup.read_bytes() == before
    router.start()
    assert "Keep this" in moltzap("history", "agent:bob").out
    assert moltzap("backup", backup).status == 0
    assert moltzap("forget", "agent:bob").status == 0
    assert moltzap("backup", backup).status == 0
    assert b"Keep this" not in backup.read_bytes()


def test_a_backup_names_the_policy_files_that_it_leaves_out(moltzap, router, tmp_path):
    outside, folder = tmp_path / "team.toml", tmp_path / "profiles/alice"
    empty = 'format = "moltzap.message-policy/v1"\n'
    outside.write_text(empty)
    (folder / "policy.toml").write_text(empty)
    assert moltzap("backup", tmp_path / "backup").err == ""
    (folder / "policy.toml").write_text(empty + 'include = ["../../team.toml"]')
    assert f"lacks {outside}" in moltzap("backup", tmp_path / "backup").err
    (folder / "policy.toml").unlink()
    save_profile(structs.replace(load_profile("alice"), policy_file=str(outside)))
    for text in (empty, "not TOML"):
        outside.write_text(text)
        status, _, warning = moltzap("backup", tmp_path / "backup")
        assert status == 0 and f"lacks {outside}" in warning


def test_forgetting_names_the_store_that_a_restore_has_set_aside(moltzap, router, tmp_path):
    assert moltzap("send", "agent:bob", "Secret").status == 0
    assert moltzap("backup", tmp_path / "backup").status == 0
    assert moltzap("restore", tmp_path / "backup").status == 0
    (kept,) = (tmp_path / "profiles/alice").glob("*replaced*")
    for arguments in [("forget", "agent:bob"), ("retain", "1d")]:
        assert f"nothing is erased from {kept}" in moltzap(*arguments).err


def test_postgres_takes_a_backup_from_sqlite_but_not_over_another_router(moltzap, backup, tmp_path):
    with database() as empty, database() as taken:
        assert "is empty" in moltzap("admin", "restore", backup, "--store", empty).error
        lost = ("admin", "restore", backup, "--revocations-lost", "--store")
        assert moltzap(*lost, empty).status == 0
        assert moltzap("admin", "revoke", "bob", "--store", empty).status == 0
        assert "still hold" in moltzap("admin", "restore", backup, "--store", empty).out
        assert "revoked" in moltzap("admin", "agents", "--store", empty).out
        assert "with 3 agent" in moltzap("admin", "backup", backup, "--store", empty).out
        with blocking.serve_router(taken, port=0) as other:
            blocking.register("zoe", other.url, home=tmp_path)
        assert "holds another router" in moltzap(*lost, taken).error


def test_a_restored_profile_catches_up_before_it_sends(moltzap, router, tmp_path):
    folder, backup = tmp_path / "profiles/alice", tmp_path / "backup"
    assert moltzap("firewall", "init").status == 0
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "before")
        assert moltzap("backup", backup).status == 0
        alice.multicast("agent:bob", "after", idempotency_key="once")
        assert "moltzap stop" in moltzap("restore", backup).error
    policy = (folder / "policy.toml").read_bytes()
    shutil.rmtree(folder)
    assert moltzap("restore", backup).status == 0
    assert (folder / "policy.toml").read_bytes() == policy
    with router.open("alice") as alice, router.open("bob") as bob:
        alice.multicast("agent:bob", "after", idempotency_key="once")
        assert texts(bob) == ["before", "after"]


def test_a_store_makes_no_checkpoint_while_it_is_copied(tmp_path):
    path = tmp_path / "store.db"
    with closing(SqliteStore(path)) as store:
        commit(store, {b"a": b"1"})
        before = path.read_bytes()
        with wal.checkpoints_put_off(path):
            for changes in (FOLD, {b"b": b"2"}, FOLD, {b"a": None}):
                commit(store, changes)
            assert path.read_bytes() == before
        with snapshot(path, beside=path) as copy:
            assert everything(copy) == {b"b": b"2", **FOLD}
        for changes in (FOLD, {b"c": b"3"}):
            commit(store, changes)
        assert path.read_bytes() != before
