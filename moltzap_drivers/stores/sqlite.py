"""A store in one SQLite file, held by one process at a time."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from moltzap_proto import Durability, Load, Scan, StorageAction, StorageEvent, StoreError

from ..files import atomically
from .base import Row, Store, up_to

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"Mzap")
# Not WITHOUT ROWID: there, comparing a key reads the whole of a row as large as a post.
_SCHEMA = f"""
    pragma synchronous = off;
    pragma application_id = {_APPLICATION_ID};
    pragma user_version = {FORMAT};
    create table rows (key blob primary key not null, value blob not null);
    pragma journal_mode = wal;
"""
_PUT = "insert into rows values (?, ?) on conflict (key) do update set value = excluded.value"
_SCAN = "select key, value from rows where key >= ? and key < ? order by key {} limit ?"
_CHECKPOINT_AFTER = 8 << 20
_COMMIT_WEIGHT = 8 * 4096  # the pages that even a small commit adds to the log
_KEYS_PER_QUERY = 500

_REASONS = {
    sqlite3.SQLITE_BUSY: ("busy", "is held by another process; stop that one first"),
    sqlite3.SQLITE_FULL: ("full", "cannot grow because the disk is full; free some space"),
    sqlite3.SQLITE_CORRUPT: ("damaged", "is damaged; restore it from a backup"),
    sqlite3.SQLITE_NOTADB: ("damaged", "is not a database; restore it from a backup"),
}


class SqliteStore(Store):
    """Opens the file at `path`, or creates it. With `durability="process"` it never syncs."""

    def __init__(self, path: str | os.PathLike[str], *, durability: Durability = "power") -> None:
        self.path = Path(path)
        self._syncs = durability != "process"
        self._mode = ""
        self._logged = _CHECKPOINT_AFTER  # the first commit also syncs, to start the log
        self._in_use = threading.Lock()
        try:
            if not self.path.exists():
                self._create()
            self._db = sqlite3.connect(self.path, 0, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None
        try:
            self._claim()
        except BaseException:
            self._db.close()
            raise

    def execute(self, action: StorageAction) -> StorageEvent:
        with self._in_use:
            return super().execute(action)

    def blocks(self, action: StorageAction) -> bool:
        if isinstance(action, Load | Scan) or not self._syncs:
            return False
        return action.sync or self._logged >= _CHECKPOINT_AFTER

    def close(self) -> None:
        with self._in_use:
            self._db.close()

    def load(self, keys: Sequence[bytes]) -> list[Row]:
        rows: list[Row] = []
        try:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"select key, value from rows where key in ({','.join('?' * len(some))})"
                rows += self._db.execute(query, some)
        except sqlite3.Error as error:
            raise self._explain(error) from None
        return rows

    def scan(self, scan: Scan) -> list[Row]:
        query = _SCAN.format("desc" if scan.reverse else "asc")
        try:
            with closing(self._db.execute(query, (scan.start, scan.stop, scan.limit))) as rows:
                return up_to(scan.size, rows)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[None]:
        try:
            self._set_mode("off" if not self._syncs else "full" if sync else "normal")
            # SQLite's own checkpoints would sync at moments that `blocks` cannot foresee.
            if self._logged >= _CHECKPOINT_AFTER:
                self._db.execute("pragma wal_checkpoint").fetchall()
                self._logged = 0
            with self._db:
                self._db.execute("begin")
                yield
        except sqlite3.Error as error:
            self._logged = _CHECKPOINT_AFTER  # on a full disk, that lets the log be reused
            raise self._explain(error) from None

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        puts = [(key, value) for key, value in changes.items() if value is not None]
        if len(puts) < len(changes):
            deletes = [(key,) for key, value in changes.items() if value is None]
            self._db.executemany("delete from rows where key = ?", deletes)
        self._db.executemany(_PUT, puts)
        self._logged += _COMMIT_WEIGHT + sum([len(value) + 512 for _, value in puts])

    def _create(self) -> None:
        """A store appears whole, so an empty file is a damaged store and not a new one."""
        if Path(f"{self.path}-wal").exists():
            detail = f"{self.path} is missing but its -wal file is not; restore it or remove that"
            raise StoreError("damaged", detail)
        with atomically(self.path, replace=False) as draft, closing(sqlite3.connect(draft)) as db:
            db.executescript(_SCHEMA)

    def _claim(self) -> None:
        try:
            self._db.execute("pragma locking_mode = exclusive")
            if self.path.stat().st_size:  # locking an empty file would start a database in it
                self._db.executescript("begin exclusive; rollback")
            (application,) = self._db.execute("pragma application_id").fetchone()
            (format,) = self._db.execute("pragma user_version").fetchone()
            self._db.executescript("pragma wal_autocheckpoint = 0; pragma fullfsync = on")
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None
        if application != _APPLICATION_ID:
            detail = f"{self.path} is empty or not a MoltZap store; restore it, or name a new file"
            raise StoreError("damaged", detail)
        if format > FORMAT:
            detail = f"{self.path} has format {format}, and this version reads {FORMAT}; upgrade"
            raise StoreError("newer-format", detail)

    def _set_mode(self, mode: str) -> None:
        if mode != self._mode:
            self._db.execute(f"pragma synchronous = {mode}")
            self._mode = mode

    def _explain(self, error: OSError | sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        cause = getattr(error, "strerror", None) or error
        reason, words = _REASONS.get(code, ("unavailable", f"cannot be used: {cause}"))
        return StoreError(reason, f"the store {self.path} {words}")
