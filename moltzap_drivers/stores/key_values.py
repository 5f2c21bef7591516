"""Small stores for checkpoints, which record how much of each conversation a model has seen."""

import os
import sqlite3
import threading
from pathlib import Path
from typing import Protocol

from moltzap_proto import StoreError

from .files import make_private_folder

FORMAT = 1
# Without a sync a power cut may lose the last checkpoints, which only repeats some context.
_SETUP = f"""
    pragma journal_mode = wal;
    pragma synchronous = normal;
    create table if not exists entries (key text primary key, value text) without rowid;
    pragma user_version = {FORMAT};
"""


class KeyValueStore(Protocol):
    """A place for checkpoints: short texts under short keys, used on the host's thread or loop."""

    def get(self, key: str) -> str | None:
        """The value last set, or None."""

    def set(self, key: str, value: str) -> None:
        """Keep a value, whole or not at all."""


class MemoryKeyValueStore:
    """Checkpoints that live as long as this object."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}

    def get(self, key: str) -> str | None:
        return self._values.get(key)

    def set(self, key: str, value: str) -> None:
        self._values[key] = value


class FileKeyValueStore:
    """Checkpoints in one SQLite file, which is opened, or created, at its first use."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._db: sqlite3.Connection | None = None
        self._in_use = threading.Lock()

    def get(self, key: str) -> str | None:
        rows = self._execute("select value from entries where key = ?", key)
        return rows[0][0] if rows else None

    def set(self, key: str, value: str) -> None:
        self._execute("insert or replace into entries values (?, ?)", key, value)

    def close(self) -> None:
        """Let go of the file until the next use."""
        with self._in_use:
            if self._db:
                self._db.close()
                self._db = None

    def _execute(self, statement: str, *values: str) -> list[tuple[str]]:
        try:
            with self._in_use:
                self._db = self._db or self._open()
                return self._db.execute(statement, values).fetchall()
        except (OSError, sqlite3.OperationalError) as error:
            raise StoreError("unavailable", f"cannot use {self.path}: {error}") from None
        except sqlite3.Error as error:
            detail = f"{self.path} is damaged ({error}); removing it only repeats some context"
            raise StoreError("damaged", detail) from None

    def _open(self) -> sqlite3.Connection:
        make_private_folder(self.path.parent)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        try:
            if (format := db.execute("pragma user_version").fetchone()[0]) > FORMAT:
                detail = f"{self.path} has format {format}, and this version reads {FORMAT}"
                raise StoreError("newer-format", f"{detail}; upgrade moltzap")
            db.executescript(_SETUP)
        except BaseException:
            db.close()
            raise
        return db
