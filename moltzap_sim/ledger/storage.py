"""Where ledgers are kept: the interface of a storage, and one each for a folder and memory."""

import io
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol, TypeAlias

from msgspec import Struct

from .errors import LedgerStorageError
from .format import COMPLETION, MANIFEST, RECORDS


class LedgerStorage(Protocol):
    """Named ledgers, each a few files. Its methods raise `OSError` when they fail."""

    def create(self, run_id: str) -> str:
        """Begin a ledger under a name that no other has, and give that name."""

    def append(self, ledger: str, file: str, data: bytes) -> None:
        """Add to the end of a file, which need not exist."""

    def seal(self, ledger: str, file: str, data: bytes) -> None:
        """Make what was appended durable, and then write this last file whole or not at all."""

    def open(self, ledger: str, file: str) -> BinaryIO:
        """A file to read, with all that has been appended. Raises `FileNotFoundError`."""


class FolderStorage:
    """A folder for each ledger, inside `directory`. Many processes can share it."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).absolute()

    def create(self, run_id: str) -> str:
        self.directory.mkdir(parents=True, exist_ok=True)
        for name in _names(run_id):
            try:
                (self.directory / name).mkdir()
            except FileExistsError:
                continue
            break
        return name

    def append(self, ledger: str, file: str, data: bytes) -> None:
        with (self.directory / ledger / file).open("ab") as output:
            output.write(data)

    def seal(self, ledger: str, file: str, data: bytes) -> None:
        folder = self.directory / ledger
        draft = folder / f".{file}"
        draft.write_bytes(data)
        for path in folder.iterdir():
            with path.open("ab") as written:
                os.fsync(written)
        draft.replace(folder / file)

    def open(self, ledger: str, file: str) -> BinaryIO:
        return (self.directory / ledger / file).open("rb")


class MemoryStorage:
    """Ledgers that live as long as this object. It pickles with them."""

    def __init__(self) -> None:
        self._ledgers: dict[str, dict[str, io.BytesIO]] = {}

    def create(self, run_id: str) -> str:
        files: dict[str, io.BytesIO] = {}
        return next(n for n in _names(run_id) if self._ledgers.setdefault(n, files) is files)

    def append(self, ledger: str, file: str, data: bytes) -> None:
        self._ledgers[ledger].setdefault(file, io.BytesIO()).write(data)

    def seal(self, ledger: str, file: str, data: bytes) -> None:
        self.append(ledger, file, data)

    def open(self, ledger: str, file: str) -> BinaryIO:
        if file not in self._ledgers.get(ledger, ()):
            raise FileNotFoundError(f"{ledger}/{file}")
        return io.BytesIO(self._ledgers[ledger][file].getvalue())  # which shares the bytes


class LedgerRef(Struct, frozen=True):
    """One ledger in a storage. One in a folder can be used as that folder's path."""

    storage: LedgerStorage
    name: str

    @property
    def path(self) -> Path | None:
        """The ledger's folder, or None if it is in another storage."""
        if isinstance(self.storage, FolderStorage):
            return self.storage.directory / self.name
        return None

    def __fspath__(self) -> str:
        if self.path is None:
            raise LedgerStorageError(f"{self} is in no folder; run with ledger_directory=")
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path or self.name)


LedgerLike: TypeAlias = LedgerRef | str | os.PathLike[str]


def as_ref(ledger: LedgerLike) -> LedgerRef:
    """A path names a ledger's folder, or one of its files."""
    if isinstance(ledger, LedgerRef):
        return ledger
    path = Path(ledger).resolve()
    folder = path.parent if path.name in (MANIFEST, RECORDS, COMPLETION) else path
    return LedgerRef(FolderStorage(folder.parent), folder.name)


@contextmanager
def storing(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = ": ".join(str(part) for part in (error.strerror or error, error.filename) if part)
        raise LedgerStorageError(f"cannot {what}: {cause}") from error


def _names(run_id: str) -> Iterator[str]:
    """A run that is repeated or resumed has the same id."""
    yield run_id
    yield from (f"{run_id}-{number}" for number in itertools.count(2))
