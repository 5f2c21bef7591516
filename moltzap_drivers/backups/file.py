"""The file that holds a backup: a store's rows, and for a profile some of its files.

It is a SQLite database, whichever kind of store it came from. It has an application id of its own,
so that no version runs on it as if it were a store, and a checksum of all that it holds.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from moltzap_proto import MoltZapError, StoreError

from ..stores import wal
from ..stores.base import Row, rows_of
from ..stores.files import atomically
from ..stores.sqlite import BACKUP_ID
from .snapshot import snapshot

FORMAT = 1
_SCHEMA = f"""
    pragma journal_mode = off;
    pragma synchronous = off;
    pragma application_id = {BACKUP_ID};
    pragma user_version = {FORMAT};
    create table rows (key blob not null, value blob not null);
    create table files (name text not null, content blob not null);
    create table checksum (sha256 blob not null);
    create table owner (name text not null);
"""

Progress: TypeAlias = Callable[[int], object]  # is told the size of each row that is copied


class BackupError(MoltZapError):
    """A backup cannot be made, or cannot be put back."""


class Contents(Struct, frozen=True):
    """What a backup holds. Its `rows` can be read once, and raise at their end if one was wrong."""

    rows: Iterable[Row]
    files: Mapping[str, bytes] = {}


def write_backup(path: Path, owner: str, contents: Contents, progress: Progress) -> None:
    """Write a backup whole or not at all, as a private file.

    It replaces only a backup of the same `owner`. Otherwise a nightly job whose router had begun
    again on an empty store would wipe out the one file that could bring the real one back.
    """
    if path.exists() and not (path.is_file() and (is_backup(path) or not path.stat().st_size)):
        raise BackupError(f"{path} exists and is not a backup; name another file")
    if (other := _owner_of(path)) not in (None, owner):
        raise BackupError(f"{path} is a backup of {other}, not of {owner}; name another file")
    checksum = _Checksum(contents.files)
    try:
        with atomically(path, replace=True) as draft, closing(sqlite3.connect(draft)) as db:
            db.executescript(_SCHEMA)
            db.execute("insert into owner values (?)", (owner,))
            db.executemany("insert into files values (?, ?)", contents.files.items())
            db.executemany("insert into rows values (?, ?)", checksum.of(contents.rows, progress))
            db.execute("insert into checksum values (?)", (checksum.digest(),))
            db.commit()
    except sqlite3.Error as error:
        raise BackupError(f"cannot write {path}: {error}") from None


@contextmanager
def read_backup(path: Path, beside: Path, progress: Progress) -> Iterator[Contents]:
    """What a backup holds, or a copy of a store's file. That needs room `beside` another file."""
    if not path.is_file():
        raise BackupError(f"there is no backup at {path}")
    path.open("rb").close()  # SQLite would not say why it cannot
    if not is_backup(path):
        with _as_a_backup(path), snapshot(path, beside) as store:
            yield Contents(_Checksum({}).of(rows_of(store), progress))
        return
    if (format := wal.read_header(path, "user_version")) > FORMAT:
        detail = f"{path} has format {format}, and this version reads {FORMAT}; upgrade moltzap"
        raise StoreError("newer-format", detail)
    damaged = BackupError(f"the backup {path} is damaged or incomplete; use another")

    def checked_rows() -> Iterator[Row]:
        checksum = _Checksum(files)
        try:
            rows = db.execute("select key, value from rows order by rowid")
            yield from checksum.of(rows, progress)
            if db.execute("select sha256 from checksum").fetchall() != [(checksum.digest(),)]:
                raise damaged
        except (sqlite3.Error, TypeError):
            raise damaged from None

    with closing(wal.open_alone(path)) as db:
        try:
            files = dict(db.execute("select cast(name as text), cast(content as blob) from files"))
        except sqlite3.Error:
            raise damaged from None
        yield Contents(checked_rows(), files)


def is_backup(path: Path) -> bool:
    try:
        return wal.read_header(path, "application_id") == BACKUP_ID
    except sqlite3.Error:
        return False


def rows_in(path: Path, owner: str, prefix: bytes = b"") -> Iterator[Row]:
    """The rows with a `prefix` that can be read from a file, if it is a backup of this `owner`."""
    if _owner_of(path) == owner:
        with suppress(sqlite3.Error), closing(wal.open_alone(path)) as db:
            query = "select key, value from rows where key between ? and ? order by rowid"
            yield from db.execute(query, (prefix, prefix + b"\xff" * 128))  # no key is that long


def _owner_of(path: Path) -> str | None:
    """Whose backup a file is. It is None if there is no such file, or that is too damaged."""
    if path.is_file():
        with suppress(sqlite3.Error), closing(wal.open_alone(path)) as db:
            for (name,) in db.execute("select cast(name as text) from owner"):
                return str(name)
    return None


@contextmanager
def explaining(doing: str) -> Iterator[None]:
    """Turn a failure of the file system into one line."""
    try:
        yield
    except OSError as error:
        file = f" ({error.filename})" if error.filename and not error.filename2 else ""
        raise BackupError(f"cannot {doing}: {error.strerror or error}{file}") from None


@contextmanager
def _as_a_backup(path: Path) -> Iterator[None]:
    """The usual advice for a damaged store, to restore it, makes no sense for a backup."""
    try:
        yield
    except StoreError as error:
        if error.reason != "damaged" or str(path) not in error.detail:
            raise
        cause = error.detail.removeprefix("the store ").partition(";")[0]
        raise BackupError(f"{cause}, so it is no use as a backup; use another") from None


class _Checksum:
    """A hash of some files, and then of the rows that pass through it."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._hash = hashlib.sha256()
        self.digest = self._hash.digest
        for name, content in sorted(files.items()):
            self._add(name.encode(), content)

    def of(self, rows: Iterable[Row], progress: Progress) -> Iterator[Row]:
        for key, value in rows:
            self._add(key, value)
            progress(len(key) + len(value))
            yield key, value

    def _add(self, *parts: bytes) -> None:
        for part in parts:
            self._hash.update(len(part).to_bytes(8))
            self._hash.update(part)
