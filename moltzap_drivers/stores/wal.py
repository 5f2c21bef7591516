"""Keeping a SQLite store's file and its -wal file together.

The latest commits of a store are in its -wal file, until a *checkpoint* moves them into the file
itself. SQLite trusts whichever -wal file it finds, so a copy that is put back beside a later one is
mixed with that one's pages, and corrupted.

So each checkpoint leaves a fresh random *token* in the file's header, and begins the next -wal file
with the same header. A -wal file belongs to a file only if it has that file's token. The token is
SQLite's schema version, which may be any number, and which the first release leaves as it is.

The layout of a -wal file is in section 4 of https://www.sqlite.org/fileformat2.html.
"""

import os
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

WAL_HEADER = struct.Struct(">3I4x8s8s")  # magic number, version, page size, salt, checksum
_FRAME_HEADER = struct.Struct(">I4x8s8s")  # page number, salt, checksum
_MAGIC = {0x377F0682: "<", 0x377F0683: ">"}  # it gives the byte order of the checksums
_PAGE_SIZES = [1 << bits for bits in range(9, 17)]
_TOKEN = slice(40, 44)  # of the first page


def wal_of(path: Path) -> Path:
    """Where SQLite keeps the -wal file of the database at `path`. It follows links."""
    return Path(f"{os.path.realpath(path)}-wal")


def checkpoint(db: sqlite3.Connection, path: Path, *, truncate: bool = False) -> None:
    """Move the -wal file's commits into the file, unless a backup is copying the two.

    With `truncate` it waits for such a backup, and leaves no old page in the -wal file.
    """
    with _locked(wal_of(path), shared=False, wait=truncate) as locked:
        if not locked:
            return
        with suppress(sqlite3.OperationalError):  # on a full disk, the old token must do
            _write_token(db)  # if we crash from here on, the file may have either token
            _write_token(db, int.from_bytes(os.urandom(4), signed=True) >> 1)
        db.execute(f"pragma wal_checkpoint({'truncate' if truncate else 'passive'})").fetchall()
        _write_token(db)


@contextmanager
def checkpoints_put_off(path: Path) -> Iterator[None]:
    """Ask whoever holds the store to leave its file alone, and only add to its -wal file."""
    with _locked(wal_of(path), shared=True, wait=True):
        yield


def open_alone(path: Path) -> sqlite3.Connection:
    """Open a file for reading as it is, whatever lies beside it and whoever holds it."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)


def read_header(path: Path, field: str) -> int:
    """One pragma's value in the file itself.

    SQLite does the reading, because to close the file ourselves would drop this process's locks.
    """
    with closing(open_alone(path)) as db:
        db.execute("pragma writable_schema = on")  # or it refuses a half-finished checkpoint
        value: int = db.execute(f"pragma {field}").fetchone()[0]
        return value


def has_foreign_wal(path: Path) -> bool:
    """Whether the -wal file beside `path` was written for another file, or another state of it."""

    def differs() -> bool:
        ours, found = read_header(path, "schema_version"), False
        for token in _tokens(wal_of(path)):
            if token == ours:
                return False
            found = True
        return found

    # The second look is for a store in use, whose holder may make a checkpoint during the first.
    return wal_of(path).is_file() and differs() and differs()


def _write_token(db: sqlite3.Connection, token: int | None = None) -> None:
    """Write the file's header to the -wal file, with this token or the one that it has."""
    if token is None:
        (token,) = db.execute("pragma schema_version").fetchone()
    db.execute(f"pragma schema_version = {token}")


def _tokens(wal: Path) -> Iterator[int]:
    """The token in each version of the first page that a -wal file holds."""
    with suppress(FileNotFoundError), wal.open("rb") as file:
        header = file.read(WAL_HEADER.size).ljust(WAL_HEADER.size)
        magic, _, page_size, salt, before = WAL_HEADER.unpack(header)
        if magic not in _MAGIC or page_size not in _PAGE_SIZES:
            return  # SQLite takes it for empty
        size = _FRAME_HEADER.size + page_size
        while len(frame := file.read(size)) == size:
            number, frame_salt, checksum = _FRAME_HEADER.unpack_from(frame)
            if frame_salt != salt:
                return  # it is left from before the last checkpoint
            if number == 1:
                page = frame[_FRAME_HEADER.size :]
                if _checksum(before, frame[:8] + page, _MAGIC[magic]) != checksum:
                    return  # a crash has torn it
                yield int.from_bytes(page[_TOKEN], signed=True)
            before = checksum


def _checksum(before: bytes, data: bytes, byte_order: str) -> bytes:
    first, second = struct.unpack(">2I", before)
    for one, other in struct.iter_unpack(f"{byte_order}2I", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return struct.pack(">2I", first, second)


@contextmanager
def _locked(wal: Path, *, shared: bool, wait: bool) -> Iterator[bool]:
    """Lock a -wal file, which SQLite never does. Yields False if another has it.

    Where there are no such locks, this lets everyone in. A backup still notices a checkpoint.
    """
    with ExitStack() as stack:
        free = True
        if sys.platform != "win32":
            import fcntl

            try:
                file = stack.enter_context(wal.open("rb"))
                kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                fcntl.flock(file, kind if wait else kind | fcntl.LOCK_NB)
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child may share it
            except OSError as error:
                free = not isinstance(error, BlockingIOError)
        yield free
