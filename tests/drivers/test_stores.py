"""One conformance suite for every store, and then what only SQLite or PostgreSQL can suffer."""

import random
import select
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from moltzap_drivers import MemoryStore, SqliteStore, blocking
from moltzap_drivers.stores.postgres import PostgresStore
from moltzap_proto import (
    Commit,
    Committed,
    Load,
    Scan,
    ServiceConfigError,
    StoreError,
    StoreFailed,
    Transact,
)
from tests.router.postgres import database, sql
from tests.router.wire import SOON, agent, post, register, router

PAIR = ["alice", "bob"]


@pytest.fixture
def postgres():
    with database() as url:
        yield url


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def reopen(request, tmp_path):
    """Closes the store if it is open, and opens it."""
    memory, stack = MemoryStore(), ExitStack()
    url = request.getfixturevalue("postgres") if request.param == "postgres" else None
    opener = {
        "memory": lambda: memory,
        "sqlite": lambda: SqliteStore(tmp_path / "store.db"),
        "postgres": lambda: PostgresStore(url),
    }[request.param]

    def reopen():
        stack.close()
        return stack.enter_context(closing(opener()))

    with stack:
        yield reopen


def commit(store, changes, sync=False):
    assert store.execute(Commit(changes, sync)) == Committed()


def load(store, *keys):
    return dict(store.execute(Load(keys)).rows)


def everything(store):
    return dict(store.execute(Scan(b"", b"\xff" * 64, 10**6, 10**9)).rows)


class Count:
    def keys(self):
        return [b"count", b"absent"]

    def apply(self, found):
        assert b"absent" not in found
        count = int(found.get(b"count", b"0")) + 1
        return {b"count": b"%d" % count}, count


class Refuse(Count):
    def apply(self, found):
        raise StoreError("damaged", "a row cannot be read")


def test_it_behaves_like_a_sorted_dict_across_reopenings(reopen):
    rng, store, model = random.Random(7), reopen(), {}

    def key():
        return bytes(rng.choices(b"\0'%\\a\x7f\x80\xff", k=rng.randint(0, 3)))

    for step in range(200):
        changes = {key(): rng.choice([None, rng.randbytes(rng.randint(0, 40))]) for _ in range(5)}
        commit(store, changes, sync=step % 20 == 0)
        model = {key: value for key, value in (model | changes).items() if value is not None}
        if step % 50 == 0:
            store = reopen()
        keys = list({key(): None for _ in range(rng.randint(0, 8))})
        assert load(store, *keys) == {key: model[key] for key in keys if key in model}
        scan = Scan(key(), key(), rng.randint(1, 12), rng.randint(1, 200), rng.random() < 0.5)
        expected = []
        for row in sorted(model.items(), reverse=scan.reverse):
            room = len(expected) < scan.limit and sum(len(v) for _, v in expected) < scan.size
            if room and scan.start <= row[0] < scan.stop:
                expected.append(row)
        assert store.execute(scan).rows == expected
    assert everything(reopen()) == model


def test_many_keys_and_large_values(reopen):
    store = reopen()
    rows = {b"key %05d" % number: b"%d" % number for number in range(5000)}
    rows[b"large"] = random.Random(1).randbytes(1 << 20)
    commit(store, rows)
    commit(store, {})
    assert load(store, *rows) == rows
    assert store.execute(Scan(b"l", b"m", 10, 1)).rows == [(b"large", rows[b"large"])]
    keys = sorted(rows)
    commit(store, dict.fromkeys(keys[300:3300]))
    kept = [(key, rows[key]) for key in keys[100:300] + keys[3300:4900]]
    for reverse in (False, True):
        found = store.execute(Scan(keys[100], keys[4900], 5000, 1 << 20, reverse)).rows
        assert found == sorted(kept, reverse=reverse)


@pytest.mark.parametrize("count", [15, 64, 130])  # around what one statement takes
def test_rows_are_added_changed_and_deleted_in_any_number(reopen, count):
    keys = [b"key %d" % number for number in range(count)]
    for value in (b"first", b"second", None):
        commit(reopen(), dict.fromkeys(keys, value))
        store = reopen()
        assert (
            load(store, *keys) == everything(store) == dict.fromkeys(keys if value else (), value)
        )


def test_a_transaction_sees_the_last_and_a_failed_one_changes_nothing(reopen):
    store = reopen()
    assert [store.execute(Transact(Count(), True)).result for _ in range(3)] == [1, 2, 3]
    assert store.execute(Transact(Refuse(), True)).error.reason == "damaged"
    assert store.execute(Transact(Count(), False)).result == 4
    assert everything(reopen()) == {b"count": b"4"}


def test_a_router_keeps_its_id_names_records_and_time(reopen):
    sent = [post("alice", PAIR, bytes(300_000)) for _ in range(6)]  # more than one page
    with router(reopen()) as url, agent(url, "alice") as alice:
        register(url, "bob")
        assert alice.call("append", posts=sent[:5]) == {}
        promised = alice.call("sync")["time"]
    with router(reopen()) as url, agent(url, "bob") as bob, agent(url, "alice") as again:
        assert bob.challenge["routerId"] == alice.challenge["routerId"]
        assert again.call("append", posts=sent[4:]) == {}
        assert bob.posts() == sent
        assert [record["sequence"] for record in bob.records] == [1, 2, 3, 4, 5, 6]
        assert bob.records[4]["stamp"] <= promised < bob.records[5]["stamp"]
        assert bob.call("agents") == {"names": PAIR, "more": False}


@pytest.mark.parametrize(
    ("mark", "reason"),
    [
        (b'{"format": 3, "role": "router", "owner": "x", "new": 1}', "newer-format"),
        (b'{"format": 1, "role": "endpoint", "owner": "x"}', "wrong-store"),
        (b"\xff", "damaged"),
        (None, "damaged"),
    ],
)
def test_a_router_leaves_alone_what_it_cannot_read(reopen, mark, reason):
    store = reopen()
    with router(store) as url, agent(url, "alice") as alice:
        alice.call("sync")
    commit(store, {b"mark/": mark})
    before = everything(store)
    with pytest.raises(StoreError) as refused, blocking.serve_router(store, port=0):
        pass
    assert refused.value.reason == reason
    assert everything(store) == before


@pytest.fixture
def path(tmp_path):
    with closing(SqliteStore(tmp_path / "store.db")) as store:
        commit(store, {b"%d" % number: bytes(1000) for number in range(200)})
    return store.path


def alter(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("not a database\n" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: alter(path, "pragma application_id = 0"), "damaged"),
        (lambda path: alter(path, "insert into log values (x'c1')"), "damaged"),
        (lambda path: alter(path, "pragma user_version = 2"), "newer-format"),
    ],
    ids=["empty", "text", "cut short", "another program's", "bad log", "newer"],
)
def test_sqlite_refuses_a_file_by_name_and_leaves_it_alone(path, harm, reason):
    harm(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=path.name) as refused:
        SqliteStore(path)
    assert refused.value.reason == reason
    assert path.read_bytes() == before


def test_sqlite_reports_damage_that_only_a_read_finds(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * 8192 + data[12288:])  # the roots of `rows`
    with closing(SqliteStore(path)) as store:
        for action in (Load([b"1"]), Scan(b"", b"z", 5, 5)):
            error = store.execute(action).error
            assert (error.reason, path.name in error.detail) == ("damaged", True)


def test_sqlite_does_not_replace_a_file_whose_log_is_left(path):
    path.rename(f"{path}-wal")
    with pytest.raises(StoreError, match=r"damaged.*-wal"):
        SqliteStore(path)
    assert not path.exists()


@pytest.mark.parametrize("put_back", [shutil.move, shutil.copy])
def test_sqlite_takes_no_write_once_a_backup_is_put_in_its_place(tmp_path, put_back):
    path, backup = tmp_path / "store.db", tmp_path / "backup.db"
    SqliteStore(backup).close()
    with closing(SqliteStore(path)) as store:
        for number in range(6):  # enough to reach the file itself, and not only its -wal
            assert store.execute(Commit({bytes([number]): bytes(1 << 20)}, False)) == Committed()
        put_back(backup, path)
        assert "replaced while in use" in store.execute(Commit({b"k": b"v"}, True)).error.detail


def test_sqlite_takes_no_write_once_its_file_is_removed_but_its_folder_may_move(tmp_path):
    folder, moved = tmp_path / "here", tmp_path / "there"
    folder.mkdir()
    with closing(SqliteStore(folder / "store.db")) as store:
        folder.rename(moved)
        assert store.execute(Commit({b"k": b"v"}, False)) == Committed()
        moved.rename(folder)
        (folder / "store.db").unlink()
        assert "removed while in use" in store.execute(Commit({b"k": b"w"}, False)).error.detail


def test_sqlite_has_one_holder(path):
    with closing(SqliteStore(path)), pytest.raises(StoreError, match=r"busy.*another process"):
        SqliteStore(path)
    SqliteStore(path).close()


def test_sqlite_names_a_place_that_it_cannot_use(tmp_path):
    for place in (tmp_path, tmp_path / "missing" / "store.db"):
        with pytest.raises(StoreError, match=f"unavailable: the store {place}"):
            SqliteStore(place)


def test_a_full_sqlite_keeps_nothing_of_the_commit_and_recovers(path):
    large = {b"1": None, b"2": b"changed", b"large": bytes(1 << 20)}
    with closing(SqliteStore(path)) as store:
        before = everything(store)
        store._db.execute("pragma max_page_count = 100")  # SQLite's own way to be out of space
        assert store.execute(Commit(large, True)).error.reason == "full"
        assert everything(store) == before
        store._db.execute("pragma max_page_count = 10000")
        commit(store, large, sync=True)
    with closing(SqliteStore(path)) as store:
        assert load(store, *large) == {b"2": b"changed", b"large": large[b"large"]}
        assert store._db.execute("pragma integrity_check").fetchall() == [("ok",)]


def test_postgres_stores_can_start_together_and_lose_no_update(postgres):
    database_name = postgres.rpartition("=")[2]
    sql(
        postgres, f"alter database {database_name} set default_transaction_isolation = serializable"
    )
    barrier = threading.Barrier(6)

    def count(_):
        barrier.wait()
        with closing(PostgresStore(postgres)) as store:
            return [store.execute(Transact(Count(), True)).result for _ in range(20)]

    with ThreadPoolExecutor(6) as threads:
        counts = [count for some in threads.map(count, range(6)) for count in some]
    assert sorted(counts) == list(range(1, 121))


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        ("update moltzap_format set format = 2", "newer-format"),
        ("delete from moltzap_format", "damaged"),
        ("drop table moltzap_format", "damaged"),
        ("drop table moltzap_rows", "damaged"),
    ],
)
def test_postgres_refuses_a_database_by_name(postgres, harm, reason):
    PostgresStore(postgres).close()
    sql(postgres, harm)
    with pytest.raises(StoreError, match=f"{reason}: the PostgreSQL database moltzap_test_"):
        PostgresStore(postgres)


def test_postgres_keeps_nothing_of_a_commit_that_fails(postgres):
    with closing(PostgresStore(postgres)) as store:
        commit(store, {b"a": b"1"})
        sql(postgres, "alter table moltzap_rows add check (key <> 'c')")
        failed = store.execute(Commit({b"a": None, b"b": b"2", b"c": b"private"}, True))
        assert isinstance(failed, StoreFailed)
        assert b"private".hex() not in str(failed.error)
        assert everything(store) == {b"a": b"1"}


def test_postgres_tells_other_writers_and_outlives_its_connections(postgres):
    def news(store):
        assert select.select([doorbell], [], [], SOON)[0]
        return store.changed().keys

    with (
        closing(PostgresStore(postgres)) as ours,
        closing(PostgresStore(postgres)) as theirs,
        ours.doorbell() as doorbell,
    ):
        for _ in range(2):
            assert news(ours) is None  # it has just begun to listen
            commit(ours, {b"own": b"1"})
            sql(postgres, "notify moltzap, 'somebody else a'")
            changes = {b"\0\xff key %d" % number: b"1" for number in range(2000)}
            commit(theirs, changes)
            heard = []
            while len(heard) < len(changes):
                heard += news(ours)
            assert heard == list(changes)
            sql(
                postgres,
                "select pg_terminate_backend(pid, 30000) from pg_stat_activity "
                "where application_name = 'moltzap' and datname = current_database()",
            )


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2@/db?host={folder}",
        "postgresql:///db?host={folder}&password=hunter2",
        "postgresql://user:hunter2%zz@/db?host={folder}",
        "postgresql://user:hunter2@[/db?host={folder}",
        "postgresql://user:x/hunter2@/db?host={folder}",
        "postgresql://user:hunter2@/db?host={folder}&no-such-option=1",
        "postgress://user:hunter2@/db?host={folder}",
    ],
)
def test_no_error_quotes_a_password(url, tmp_path):
    with (
        pytest.raises((StoreError, ServiceConfigError), match=r"(?i)postgresql") as refused,
        blocking.serve_router(url.format(folder=tmp_path), port=0),
    ):
        pass
    assert "hunter2" not in str(refused.value)
    assert "\n" not in str(refused.value)
