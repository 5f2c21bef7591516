"""Putting a new SQLite store in the place of an old one, whatever state that is in.

The new store is built aside, and takes the old one's name in a single step. So a crash at any point
leaves the old store or the new, and never no store, at which a router would start an empty one.
The old one is kept under another name, with whatever lay beside it.
"""

import itertools
import os
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from moltzap_proto import StoreError

from ..stores.base import Row
from ..stores.files import scratch_folder, sync_folder
from ..stores.sqlite import SqliteStore
from .file import BackupError

_COMPANIONS = ("-wal", "-shm", "-journal")
_BATCH_SIZE = 4 << 20


@contextmanager
def draft_store(rows: Iterable[Row], beside: Path) -> Iterator[SqliteStore]:
    """A store of these rows, which lies `beside` that file until the block ends."""
    with scratch_folder(beside) as folder:
        path = folder / "draft"
        try:
            with closing(SqliteStore(path, durability="process")) as draft:
                _fill(draft, rows)
                yield draft
        except StoreError as error:
            if str(path) not in error.detail:
                raise
            detail = error.detail.replace(f"the store {path}", f"a new store in {beside.parent}")
            raise BackupError(f"{detail}; nothing was changed") from None


def _fill(draft: SqliteStore, rows: Iterable[Row]) -> None:
    draft.transaction(sync=False)
    batch, size = {}, 0
    for key, value in rows:
        batch[key] = value
        size += len(key) + len(value)
        if size >= _BATCH_SIZE:
            draft.write(batch)
            batch, size = {}, 0
    draft.write(batch)


class OldStore:
    """Whatever is at `path`. If it is a `store`, nobody else can open that until this is closed.

    Otherwise `trouble` says why it is none.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self.store: _RetiringStore | None = None
        self.trouble = f"there is no store at {path}"
        self._existed = self.path.exists()
        if not self._existed:
            return
        try:
            self.store = _RetiringStore(self.path)
        except StoreError as error:
            if error.reason not in ("damaged", "wrong-store"):
                raise
            self.trouble = error.detail.partition(";")[0]

    def close(self) -> None:
        if self.store:
            self.store.close()

    def replace_with(self, draft: SqliteStore) -> Path | None:
        """Close the draft and put it in place. Gives the name under which old files are kept."""
        draft.close()
        if Path(f"{draft.path}-wal").exists():
            raise BackupError(f"cannot finish a new store beside {self.path}; is the disk full?")
        with draft.path.open("r+b") as file:
            os.fsync(file.fileno())
        if self.store:
            self.store.take_in_wal()
        if not self._existed and self.path.exists():
            raise BackupError(f"a new store has appeared at {self.path}; stop whatever made it")
        kept = self._set_aside()
        if self._existed and sys.platform != "win32":  # root may be restoring for another user
            with suppress(OSError):
                os.chown(draft.path, self.path.stat().st_uid, self.path.stat().st_gid)
        if sys.platform == "win32":  # it cannot replace an open file
            self.close()
        draft.path.replace(self.path)
        sync_folder(self.path.parent)
        return kept

    def _set_aside(self) -> Path | None:
        """Give the file a second name, and move away what SQLite would apply to its successor."""
        strays = [end for end in _COMPANIONS if os.path.lexists(f"{self.path}{end}")]
        if not (self._existed or strays):
            return None
        stem = f"{self.path}.replaced-{time.strftime('%Y%m%d-%H%M%S')}"
        kept = next(
            name
            for name in itertools.chain([stem], (f"{stem}.{n}" for n in itertools.count(2)))
            if not any(os.path.lexists(name + end) for end in ("", *_COMPANIONS))
        )
        if self._existed:
            os.link(self.path, kept)
        for end in strays:
            os.rename(f"{self.path}{end}", kept + end)
        sync_folder(self.path.parent)
        return Path(kept)


class _RetiringStore(SqliteStore):
    """A store that is about to lose its name."""

    def take_in_wal(self) -> None:
        """Make the file whole by itself, without letting go of it. Nothing is written after."""
        self._recent.clear()  # the log keeps these for the next open
        try:
            self._db.execute("pragma journal_mode = memory").fetchall()
        except sqlite3.Error as error:
            if (failure := self._explain(error)).reason != "damaged":
                raise failure from None
