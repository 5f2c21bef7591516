"""A store in one SQLite file, held by one process at a time.

A commit is one new row of `log`, which writes a single page where changing `rows` would write a
page for each kind of key. Memory holds what the log says. Now and then the log is folded into
`rows`, and by then most short-lived rows have already been deleted again.
"""

import heapq
import os
import sqlite3
import threading
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from itertools import chain, islice
from pathlib import Path

import msgspec

from moltzap_proto import Commit, Durability, Load, Scan, StorageAction, StoreError

from . import wal
from .base import Row, Store, up_to
from .files import atomically

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"Mzap")
BACKUP_ID = int.from_bytes(b"Mzbk")  # in its place, so that no version takes a backup for a store
# Not WITHOUT ROWID: there, comparing a key reads the whole of a row as large as a post.
_SCHEMA = f"""
    pragma synchronous = off;
    pragma application_id = {APPLICATION_ID};
    pragma user_version = {FORMAT};
    create table rows (key blob primary key not null, value blob not null);
    create table log (changes blob not null);
    pragma journal_mode = wal;
"""
_SETTINGS = """
    pragma wal_autocheckpoint = 0;
    pragma fullfsync = on;
    pragma secure_delete = fast; -- some builds would write every freed page again, as zeros
"""
_LOAD = "select key, value from rows where key in ({})"
_DELETE = "delete from rows where key in ({})"
# Without `or fail`, SQLite would copy pages to a temporary file, so as to undo half a statement.
_INSERT = "insert or fail into rows values {}"
_SCAN = "select key, value from rows where key >= ? and key < ? order by key {}"
_FOLD_AFTER = 1 << 20
_COMMIT_WEIGHT = 4096  # even the smallest commit writes a page
_KEYS_PER_QUERY = 64
_ROWS_PER_INSERT = 16
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(dict[bytes, bytes | None]).decode

_REMEDY = (
    "restore a router's from a backup, or move an agent's aside with any -wal file, and the agent "
    "will rebuild it"
)
_RESTORE = "put a backup back with: moltzap admin restore FILE (for an agent: moltzap restore FILE)"
_DAMAGED = f"is damaged; {_REMEDY}"
_REASONS = {
    sqlite3.SQLITE_BUSY: ("busy", "is held by another process; stop that one first"),
    sqlite3.SQLITE_FULL: ("full", "cannot grow because the disk is full; free some space"),
    sqlite3.SQLITE_CORRUPT: ("damaged", _DAMAGED),
    sqlite3.SQLITE_NOTADB: ("damaged", f"is not a database; {_REMEDY}"),
}


class SqliteStore(Store):
    """A store in the SQLite file at `path`, which it creates if need be.

    With `durability="process"` it never syncs.
    """

    def __init__(self, path: str | os.PathLike[str], *, durability: Durability = "power") -> None:
        self.path = Path(path)
        self._syncs = durability != "process"
        self._mode = self._wanted_mode = ""
        self._recent: dict[bytes, bytes | None] = {}
        self._ordered: list[bytes] = []  # the keys that `_recent` had at the last scan, sorted
        self._logged = _FOLD_AFTER  # the first commit syncs too, as SQLite starts its -wal file
        self._in_use = threading.RLock()  # a transaction holds it, and may load
        try:
            self._is_new = not self.path.exists()
            if self._is_new:
                self._create()
            self._check_before_opening()
            self._full_path = self.path.absolute()
            self._file = os.stat(self._full_path)
            self._db = sqlite3.connect(
                self.path, timeout=0, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None
        try:
            self._claim()
            self._read_log()
        except BaseException:
            self._db.close()
            raise

    def blocks(self, action: StorageAction) -> bool:
        if isinstance(action, Commit) and action.erase:
            return True
        if not self._syncs or isinstance(action, (Load, Scan)):
            return False
        return action.sync or self._logged >= _FOLD_AFTER

    def close(self) -> None:
        with self._in_use:
            if self._recent:
                with suppress(sqlite3.Error):  # the log then stays, for the next open
                    self._fold({})
            self._db.close()

    def load(self, keys: Sequence[bytes]) -> list[Row]:
        with self._in_use:
            rows, older = [], []
            for key in keys:
                if key not in self._recent:
                    older.append(key)
                elif (value := self._recent[key]) is not None:
                    rows.append((key, value))
            try:
                return rows + self._run_on_keys(_LOAD, older)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def scan(self, scan: Scan) -> list[Row]:
        with self._in_use:
            try:
                return self._scan(scan)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def _scan(self, scan: Scan) -> list[Row]:
        start, stop, recent = scan.start, scan.stop, self._recent
        self._ordered += islice(recent, len(self._ordered), None)  # keys are only ever added
        self._ordered.sort()
        keys = self._ordered[bisect_left(self._ordered, start) : bisect_left(self._ordered, stop)]
        keys.sort(reverse=scan.reverse)
        newer = ((key, value) for key in keys if (value := recent.get(key)) is not None)
        query = _SCAN.format("desc" if scan.reverse else "asc")
        with closing(self._db.execute(query, _blobs((start, stop)))) as cursor:
            older = (row for row in cursor if row[0] not in recent)
            rows = heapq.merge(newer, older, reverse=scan.reverse)
            return up_to(scan.size, islice(rows, scan.limit))

    def transaction(self, sync: bool) -> AbstractContextManager[object]:
        self._wanted_mode = "off" if not self._syncs else "full" if sync else "normal"
        return self._in_use  # we hold the file, and `write` is atomic

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        self._check_file()
        try:
            if self._wanted_mode != self._mode:
                self._db.execute(f"pragma synchronous = {self._wanted_mode}")
                self._mode = self._wanted_mode
            if self._logged >= _FOLD_AFTER:
                self._fold(changes)
                if self._is_new:  # so that the file says whose it is, even without its -wal file
                    self._is_new = False
                    with suppress(sqlite3.Error):
                        self._checkpoint()
            else:
                entry = bytearray(_encode(changes))  # see `_blobs`
                self._db.execute("insert into log values (?)", (entry,))
                self._recent.update(changes)
                self._logged += _COMMIT_WEIGHT + len(entry)
        except sqlite3.Error as error:
            self._logged = _FOLD_AFTER  # on a full disk, a checkpoint lets the -wal file be reused
            raise self._explain(error) from None

    def erase(self) -> None:
        """Write the file anew from the rows that are left, and empty the -wal file.

        SQLite's `secure_delete` would not do. It slows every commit, and it cannot reach what was
        deleted while it was off.
        """
        with self._in_use:
            try:
                self._fold({})
                self._db.execute("vacuum")
                self._checkpoint(truncate=True)
            except sqlite3.Error as error:
                self._logged = _FOLD_AFTER
                raise self._explain(error) from None
            finally:
                with suppress(OSError):
                    self._file = os.stat(self._full_path)  # it may have shrunk

    def _check_file(self) -> None:
        """Refuse to write if the file has been removed, or a backup put over it, while we hold it.

        SQLite would go on as if nothing had happened, and confirm commits that no later start can
        read. Only `erase` makes the file shrink. An overwrite of the same size goes unnoticed.
        """
        try:
            found = os.stat(self._full_path)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and self._full_path.parent.is_dir():
                detail = (
                    f"the store {self.path} was removed while in use; put it back with its -wal "
                    "file, or stop this process and start it again"
                )
                raise StoreError("damaged", detail) from None
            return  # its folder may have been renamed, which does no harm
        if found.st_ino != self._file.st_ino or found.st_size < self._file.st_size:
            detail = (
                f"the store {self.path} was replaced while in use; stop this process, move the "
                "file and its -wal file away, and restore the backup again"
            )
            raise StoreError("damaged", detail)
        self._file = found

    def _fold(self, changes: Mapping[bytes, bytes | None]) -> None:
        # SQLite's own checkpoints would sync at moments that `blocks` cannot foresee.
        self._checkpoint()
        latest = {**self._recent, **changes}
        keys = sorted(latest)
        with self._db:
            self._db.execute("begin")
            self._db.execute("delete from log")
            self._run_on_keys(_DELETE, keys)
            self._insert([(key, value) for key in keys if (value := latest[key]) is not None])
        self._recent, self._ordered, self._logged = {}, [], 0

    def _run_on_keys(self, statement: str, keys: Sequence[bytes]) -> list[Row]:
        """Run a statement on many keys at a time, and give the rows that it finds."""
        rows: list[Row] = []
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = _blobs(keys[start : start + _KEYS_PER_QUERY])
            rows += self._db.execute(statement.format(",".join("?" * len(some))), some)
        return rows

    def _insert(self, rows: Sequence[Row]) -> None:
        """Insert many rows at a time, and then those that are left over one by one.

        Statements are of two lengths only, because each is cached together with its last values.
        """
        whole = len(rows) - len(rows) % _ROWS_PER_INSERT
        groups = (rows[at : at + _ROWS_PER_INSERT] for at in range(0, whole, _ROWS_PER_INSERT))
        many = _INSERT.format(",".join(["(?, ?)"] * _ROWS_PER_INSERT))
        self._db.executemany(many, (_blobs(chain(*group)) for group in groups))
        self._db.executemany(_INSERT.format("(?, ?)"), map(_blobs, rows[whole:]))

    def _checkpoint(self, *, truncate: bool = False) -> None:
        full = self._mode == "full"  # the tokens need no sync beyond the checkpoint's own
        try:
            if full:
                self._db.execute("pragma synchronous = normal")
            wal.checkpoint(self._db, self._full_path, truncate=truncate)
        finally:
            if full:
                self._db.execute("pragma synchronous = full")

    def _check_before_opening(self) -> None:
        """Refuse what was put back by hand, before SQLite can mix a stray -wal file into it."""
        if not self.path.is_file():
            return
        if wal.read_header(self.path, "application_id") == BACKUP_ID:
            detail = f"{self.path} is a backup, not a store; keep it elsewhere, and {_RESTORE}"
            raise StoreError("wrong-store", detail)
        if wal.has_foreign_wal(self.path):
            detail = (
                f"{self.path} lies beside the -wal file of another store, as when a copy is put "
                f"back by hand, and both were left untouched; {_RESTORE}"
            )
            raise StoreError("damaged", detail)

    def _create(self) -> None:
        """A store appears whole, so an empty file is a damaged store and not a new one."""
        if wal.wal_of(self.path).exists():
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
            self._db.executescript(_SETTINGS)
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None
        if application != APPLICATION_ID:
            detail = f"{self.path} is empty or not a MoltZap store; name another file, or {_REMEDY}"
            raise StoreError("damaged", detail)
        if format > FORMAT:
            detail = f"{self.path} has format {format}, and this version reads {FORMAT}; upgrade"
            raise StoreError("newer-format", detail)
        try:
            self._db.execute("pragma journal_mode = wal").fetchall()  # a copy may have left it
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _read_log(self) -> None:
        try:
            for (entry,) in self._db.execute("select changes from log order by rowid"):
                self._recent.update(_decode(entry))
        except sqlite3.Error as error:
            raise self._explain(error) from None
        except (msgspec.DecodeError, TypeError):
            raise StoreError("damaged", f"the store {self.path} {_DAMAGED}") from None

    def _explain(self, error: OSError | sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        cause = getattr(error, "strerror", None) or error
        reason, words = _REASONS.get(code, ("unavailable", f"cannot be used: {cause}"))
        return StoreError(reason, f"the store {self.path} {words}")


def _blobs(values: Iterable[bytes]) -> list[bytearray]:
    """Parameters that `sqlite3` binds at once. For `bytes` it would first look for an adapter."""
    return [*map(bytearray, values)]
