"""Reading a SQLite store as it stood at one moment, while another process may be writing to it.

The store's holder keeps SQLite's locks to itself, so its two files are copied instead. Between two
checkpoints the file does not change and the -wal file only grows, so a copy of the one and then of
the other is what a crash would have left, which SQLite makes whole. The holder puts its checkpoints
off meanwhile. One that does not, such as the first release, is noticed, and the copy begins again.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from moltzap_proto import StoreError

from ..stores import wal
from ..stores.files import scratch_folder
from ..stores.sqlite import SqliteStore

_TRIES = 10


@contextmanager
def snapshot(path: Path, beside: Path) -> Iterator[SqliteStore]:
    """A private copy of the store at `path`, which lies `beside` that file until the block ends."""
    with scratch_folder(beside) as folder, ExitStack() as stack:
        copy = folder / "snapshot"
        if not any(_try_to_copy(path, copy) for _ in range(_TRIES)):
            detail = f"{path} changed during each of {_TRIES} copies; stop the process that has it"
            raise StoreError("busy", detail)
        try:
            store = stack.enter_context(closing(_CheckedStore(copy, durability="process")))
            store.check()
            yield store
        except StoreError as error:
            raise StoreError(error.reason, error.detail.replace(str(copy), str(path))) from None


class _CheckedStore(SqliteStore):
    """A store that can look through all of its file for damage."""

    def check(self) -> None:
        try:
            (verdict,) = self._db.execute("pragma integrity_check(1)").fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from None
        if verdict != "ok":
            detail = f"the store {self.path} is damaged; restore it from an earlier backup"
            raise StoreError("damaged", detail)


def _try_to_copy(path: Path, copy: Path) -> bool:
    with wal.checkpoints_put_off(path):
        before = _state(path)
        shutil.copyfile(path, copy)
        wal.wal_of(copy).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(wal.wal_of(path), wal.wal_of(copy))
        return _state(path) == before


def _state(path: Path) -> object:
    """What every checkpoint changes: the file, and then the header of the -wal file."""
    header = None
    with suppress(FileNotFoundError), wal.wal_of(path).open("rb") as file:
        header = file.read(wal.WAL_HEADER.size)
    found = path.stat()
    return header, found.st_ino, found.st_size, found.st_mtime_ns
