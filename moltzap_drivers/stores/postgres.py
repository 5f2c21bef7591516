"""A store in a PostgreSQL database, which any number of routers can share."""

import os
import socket
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from moltzap_proto import Changed, Scan, ServiceConfigError, StorageAction, StorageEvent, StoreError

from .base import Row, Store
from .postgres_changes import CHANNEL, EVERY_KEY, ChangeSubscription, announce
from .postgres_connection import Connection

FORMAT = 1
_SHOWN = ("host", "port", "dbname")  # the parts of a URL that errors may quote
_LOCK_SPACE = int.from_bytes(b"Mzap")
# A dead network must become an error in seconds, and of several hosts only the primary will do.
# The URL can override each of these.
_CONNECTION = {
    "application_name": "moltzap",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "target_session_attrs": "read-write",
    "tcp_user_timeout": "15000",
}
# The first takes the lock away from a router that froze while holding it. The second is short, so
# that a backend which waits for the lock answers sooner than a frozen one is given up on. The last
# is for plans that were prepared while the table was still small.
_SESSION = """
    set idle_in_transaction_session_timeout = '10s';
    set lock_timeout = '4s';
    select set_config('synchronous_commit', 'on', false)
        where current_setting('synchronous_commit') = 'off';
    set enable_seqscan = off;
"""
_SCHEMA = f"""
    create table moltzap_rows (key bytea primary key, value bytea not null);
    create table moltzap_format (format integer not null);
    insert into moltzap_format values ({FORMAT});
"""
_TABLES = (
    "select to_regclass('moltzap_rows') is not null, to_regclass('moltzap_format') is not null"
)
# Read committed, so that the reads which follow see all that the lock's last holder wrote. An
# advisory lock, because a lock on the table would fight with autovacuum.
_BEGIN = f"begin isolation level read committed; select pg_advisory_xact_lock({_LOCK_SPACE}, 0)"
_LOCK_TRIES = 5  # together, long enough for a frozen router to lose the lock
_LOAD = "select key, value from moltzap_rows where key = any(%b::bytea[])"
_SCAN = """
    select key, value from (
        select key, value, sum(length(value)) over (order by key {0}) - length(value) as before
        from moltzap_rows where key >= %b and key < %b order by key {0} limit %s
    ) page where before < greatest(%s, 1) order by key {0}
"""
_WRITE = f"""
    with changes (key, value) as (select * from unnest(%b::bytea[], %b::bytea[])),
    deleted as (
        delete from moltzap_rows where key = any(array(select key from changes where value is null))
    ),
    put as (
        insert into moltzap_rows select * from changes where value is not null
        on conflict (key) do update set value = excluded.value
    )
    select pg_notify('{CHANNEL}', payload) from unnest(%s::text[]) payload
"""
_COPY_OUT = "copy (select key, value from moltzap_rows order by key) to stdout (format binary)"
_DAMAGED = ("damaged", "is damaged; restore it from a backup")
_REASONS: dict[type[psycopg.Error], tuple[str, str]] = {
    errors.DiskFull: ("full", "cannot grow because the disk is full; free some space"),
    errors.LockNotAvailable: ("busy", "has been locked by another session for too long"),
    errors.DataCorrupted: _DAMAGED,
    errors.IndexCorrupted: _DAMAGED,
    errors.UndefinedTable: _DAMAGED,
}


class PostgresStore(Store):
    """A router's store in the PostgreSQL database at `url`, which several routers can share.

    It connects again whenever the connection is lost. Every commit is synced.
    """

    shared = True

    def __init__(self, url: str) -> None:
        self._settings = {**_CONNECTION, **_parse(url)}
        self._writer = os.urandom(8).hex()
        self._in_use = threading.Lock()
        self._changes: ChangeSubscription | None = None
        self._connection: Connection | None = None
        self._in_transaction = self._closed = False
        self.name = _describe(self._settings)
        try:
            with self.transaction(True):
                self._prepare()
        except BaseException:
            self.close()
            raise

    def execute(self, action: StorageAction) -> StorageEvent:
        with self._in_use:
            return super().execute(action)

    def blocks(self, action: StorageAction) -> bool:
        return True

    def doorbell(self) -> socket.socket:
        connect = partial(psycopg.connect, autocommit=True, **self._settings)
        self._changes = ChangeSubscription(connect, self._writer)
        return self._changes.doorbell

    def changed(self) -> Changed:
        assert self._changes
        return self._changes.take()

    def close(self) -> None:
        self._closed = True
        if self._in_use.locked() and (connection := self._connection):
            connection.interrupt()  # Another thread may be waiting for a frozen backend.
        with self._in_use:
            self._disconnect()

    def load(self, keys: Sequence[bytes]) -> list[Row]:
        return self._run(_LOAD, [list(keys)]).fetchall()

    def scan(self, scan: Scan) -> list[Row]:
        query = _SCAN.format("desc" if scan.reverse else "asc")
        return self._run(query, [scan.start, scan.stop, scan.limit, scan.size]).fetchall()

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[None]:
        try:
            self._begin()
            self._in_transaction = True
            yield
            self._run("commit")
        except BaseException:
            self._disconnect()
            raise
        finally:
            self._in_transaction = False

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        if changes:
            keys = list(changes)
            self._run(_WRITE, [keys, list(changes.values()), announce(self._writer, keys)])

    def fill(self, rows: Iterable[Row]) -> int:
        """Put all of these rows into a store that has none, and count them."""
        with self._in_use, self.transaction(True):
            if self._run("select from moltzap_rows limit 1").rowcount:
                detail = f"{self.name} already holds a router; name an empty database"
                raise StoreError("wrong-store", detail)
            return self._put_only(rows)

    def snapshot(self) -> Generator[Row, None, None]:
        """All the rows as they are at one moment, in order. It keeps no writer waiting."""
        self._run("select")  # connects, if need be
        with self._long_work() as cursor, cursor.copy(_COPY_OUT) as copy:
            copy.set_types(["bytea", "bytea"])
            yield from copy.rows()

    @contextmanager
    def replacing(self) -> Iterator[Callable[[Iterable[Row]], object]]:
        """Keep other writers out for a block, which gets a function that replaces all the rows."""
        with self.transaction(True):
            self._run("set local idle_in_transaction_session_timeout = '10min'")
            yield self._put_only
            self._run(_WRITE, [[], [], announce(self._writer, [EVERY_KEY])])

    def _put_only(self, rows: Iterable[Row]) -> int:
        with self._long_work() as cursor:
            cursor.execute("delete from moltzap_rows")
            with cursor.copy("copy moltzap_rows from stdin (format binary)") as copy:
                for row in rows:
                    copy.write_row(row)
            return cursor.rowcount

    @contextmanager
    def _long_work(self) -> Iterator[psycopg.Cursor[Any]]:
        """A cursor for statements that may take any time."""
        assert self._connection
        try:
            yield self._connection.db.cursor()
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _prepare(self) -> None:
        tables = self._run(_TABLES).fetchall()[0]
        if not any(tables):
            self._run(_SCHEMA)
        formats = self._run("select format from moltzap_format").fetchall()
        if formats and (format := formats[0][0]) > FORMAT:
            detail = f"{self.name} has format {format}, and this version reads {FORMAT}; upgrade"
            raise StoreError("newer-format", detail)
        if not formats or (any(tables) and not all(tables)):
            raise StoreError(_DAMAGED[0], f"{self.name} {_DAMAGED[1]}")

    def _begin(self) -> None:
        for tries_left in reversed(range(_LOCK_TRIES)):
            try:
                self._run(_BEGIN)
                return
            except StoreError as error:
                if error.reason != "busy" or not tries_left or self._closed:
                    raise

    def _run(self, query: str, params: Sequence[object] | None = None) -> psycopg.Cursor[Any]:
        try:
            if self._connection:
                try:
                    return self._connection.execute(query, params)
                except psycopg.Error:
                    # An idle connection that died shows it only now, and has done nothing.
                    if self._in_transaction or self._closed or not self._connection.db.broken:
                        raise
                self._disconnect()
            self._connection = Connection(self._settings)
            self._connection.execute(_SESSION)
            return self._connection.execute(query, params)
        except psycopg.Error as error:
            self._disconnect()  # The next one may find another primary.
            raise self._explain(error) from None

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _explain(self, error: psycopg.Error) -> StoreError:
        cause = str(error).strip().partition("\n")[0]  # the other lines may quote rows
        reason, words = _REASONS.get(type(error), ("unavailable", f"cannot be used: {cause}"))
        return StoreError(reason, f"{self.name} {words}")


def _parse(url: str) -> dict[str, Any]:
    """libpq's complaints quote the URL, and a stray `@` or `/` makes a host of a password."""
    try:
        settings: dict[str, Any] | None = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        settings = None
    if settings is None or any("@" in settings.get(part, "") for part in _SHOWN):
        raise ServiceConfigError(
            "the PostgreSQL URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with special characters in the password percent-encoded"
        )
    return settings


def _describe(settings: Mapping[str, Any]) -> str:
    database, host = settings.get("dbname"), settings.get("host")
    return " ".join(filter(None, ["the PostgreSQL database", database, host and f"on {host}"]))
