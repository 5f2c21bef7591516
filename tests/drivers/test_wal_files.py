"""A SQLite store takes its own -wal file after any crash, and never another's."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from moltzap_drivers import SqliteStore
from moltzap_proto import StoreError
from tests.drivers.test_stores import commit, everything

FOLD = {b"large": bytes(1 << 20)}  # the commit after this one makes a checkpoint


def as_after_a_crash(path, folder):
    """A copy of both files as they stand, which is what a killed process leaves."""
    folder.mkdir()
    for file in path.parent.glob(f"{path.name}*"):
        shutil.copy(file, folder)
    return folder / path.name


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.mark.parametrize("copied", ["while stopped", "in the same run", "from another store"])
def test_a_copy_put_back_beside_a_later_wal_file_is_refused_untouched(path, tmp_path, copied):
    copy = tmp_path / "copy"
    with closing(SqliteStore(copy if copied == "from another store" else path)) as store:
        commit(store, {b"a": b"1"})
    if copied == "while stopped":
        shutil.copy(path, copy)
    with closing(SqliteStore(path)) as store:
        commit(store, {b"b": b"2"})
        if copied == "in the same run":
            shutil.copy(path, copy)
            commit(store, FOLD)
            commit(store, {b"c": b"3"})
        crashed = as_after_a_crash(path, tmp_path / "crashed")
    shutil.copy(copy, crashed)
    before = {file: file.read_bytes() for file in crashed.parent.iterdir()}
    with pytest.raises(StoreError, match=r"-wal file of another store.*admin restore"):
        SqliteStore(crashed)
    assert {file: file.read_bytes() for file in crashed.parent.iterdir()} == before


def test_a_crash_before_any_statement_leaves_a_store_that_opens_whole(path, tmp_path):
    crashes, confirmed = [], {}

    def crash(_):
        crashes.append((as_after_a_crash(path, tmp_path / str(len(crashes))), dict(confirmed)))

    for run in (b"1", b"2"):
        with closing(SqliteStore(path, durability="process")) as store:
            store._db.set_trace_callback(crash)
            for changes in ({b"a" + run: run}, FOLD, {b"b" + run: run}):
                commit(store, changes)
                confirmed |= changes
    assert len(crashes) > 20
    for crashed, rows in crashes:
        with closing(SqliteStore(crashed, durability="process")) as store:
            assert everything(store).items() >= rows.items()


def test_a_crash_inside_a_checkpoint_leaves_a_store_that_opens_whole(path, tmp_path):
    with closing(SqliteStore(path)) as store:
        commit(store, {b"a": b"1"})
        commit(store, FOLD)
        crashed = as_after_a_crash(path, tmp_path / "crashed")
    with crashed.open("r+b") as file:  # its first page now tells of pages that are not there yet
        file.write(first_page(crashed))
    with closing(SqliteStore(crashed)) as store:
        assert everything(store) == {b"a": b"1", **FOLD}


def first_page(path):
    """The first page of a store, with its -wal file applied."""
    copy = as_after_a_crash(path, path.parent / "applied")
    with closing(sqlite3.connect(copy)) as db:
        db.execute("pragma wal_checkpoint").fetchall()
    return copy.read_bytes()[:4096]


def test_a_torn_wal_file_is_not_taken_for_another_stores(path, tmp_path):
    with closing(SqliteStore(path)) as store:
        commit(store, {b"a": b"1"})
        crashed = as_after_a_crash(path, tmp_path / "crashed")
    with open(f"{crashed}-wal", "r+b") as file:
        file.seek(32 + 24)  # the first frame keeps its header, and loses its page
        file.write(bytes(4096))
    with closing(SqliteStore(crashed)) as store:
        assert everything(store) == {b"a": b"1"}
