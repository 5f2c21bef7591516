"""What a store must do, and how storage actions map onto that."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

from moltzap_proto import (
    Changed,
    Commit,
    Committed,
    Load,
    Loaded,
    Scan,
    StorageAction,
    StorageEvent,
    StoreError,
    StoreFailed,
)

Row = tuple[bytes, bytes]


class Store(ABC):
    """An ordered map of bytes to bytes, in which one endpoint or one router keeps its state.

    A subclass writes the four abstract methods, and raises `StoreError` when one of them fails.
    """

    shared = False  # whether other routers may write to it too

    def execute(self, action: StorageAction) -> StorageEvent:
        """Perform one action, and give the event that answers it."""
        try:
            if isinstance(action, Commit):
                with self.transaction(action.sync):
                    self.write(action.changes)
                if action.erase:
                    self.erase()
                return Committed()
            if isinstance(action, Load):
                return Loaded(self.load(action.keys))
            if isinstance(action, Scan):
                return Loaded(self.scan(action))
            with self.transaction(action.sync):
                found = dict(self.load(action.transaction.keys()))
                changes, result = action.transaction.apply(found)
                self.write(changes)
            return Committed(result)
        except StoreError as error:
            return StoreFailed(error)

    def blocks(self, action: StorageAction) -> bool:
        """Whether the action may wait for a disk or a network, and so must leave an event loop."""
        return False

    def doorbell(self) -> socket.socket | None:
        """For a store with several writers: a socket that is readable while `changed` has news.

        The runner closes it.
        """
        return None

    def changed(self) -> Changed:
        """What other writers have changed since the last call."""
        return Changed()

    def erase(self) -> None:  # noqa: B027
        """Wipe whatever the store's files still hold of rows that were deleted or overwritten."""

    def close(self) -> None:  # noqa: B027
        """Let go of the store."""

    @abstractmethod
    def load(self, keys: Sequence[bytes]) -> list[Row]:
        """The rows that exist among these keys."""

    @abstractmethod
    def scan(self, scan: Scan) -> list[Row]:
        """The rows that a `Scan` asks for."""

    @abstractmethod
    def transaction(self, sync: bool) -> AbstractContextManager[object]:
        """Keep other writers out, and keep all of what is written inside or none of it."""

    @abstractmethod
    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Put rows, and delete those whose value is None. Called last in a `transaction`."""


def up_to(size: int, rows: Iterable[Row]) -> list[Row]:
    """The rows up to and including the one that brings their values to `size` bytes."""
    taken = []
    for row in rows:
        taken.append(row)
        size -= len(row[1])
        if size <= 0:
            break
    return taken


def rows_of(store: Store, prefix: bytes = b"") -> Generator[Row, None, None]:
    """A machine's rows whose keys begin with `prefix`, in order, read a page at a time."""
    start, stop = prefix, prefix + b"\xff" * 128  # no key is that long
    while rows := store.scan(Scan(start, stop, 1000, 1 << 20)):
        yield from rows
        start = rows[-1][0] + b"\0"
