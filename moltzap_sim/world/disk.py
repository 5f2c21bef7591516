"""A virtual disk: a store that takes time, can fail, and loses unsynced commits in a power cut."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from random import Random

from moltzap_drivers.stores.base import Row
from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import (
    Commit,
    Scan,
    StorageAction,
    StorageEvent,
    StoreError,
    StoreFailed,
    Transact,
)

from .happenings import Replaced, Stored

COMMIT_TIME = 0.0001
SYNC_TIME = 0.001
_UNSYNCED = 64  # older commits have been written back by the operating system
_WRITES = (Commit, Transact)


class Disk:
    """One computer's store, with the faults that are now in force on it."""

    def __init__(self, random: Random, tell: Callable[[Stored | Replaced], None]) -> None:
        self.store = _UndoableStore()
        self.remote = False  # a database server holds it, so our power cut loses nothing
        self.doomed: dict[object, bool] = {}  # the next commits fail: whether each is kept
        self.delays: list[float] = []
        self.failure_rates: list[float] = []
        self.full = 0
        self.failed = False  # since its process started
        self._random = random
        self._tell = tell
        self._unsynced: deque[Mapping[bytes, bytes | None]] = deque(maxlen=_UNSYNCED)

    @property
    def rows(self) -> Mapping[bytes, bytes]:
        return self.store.rows

    @property
    def damaged(self) -> dict[bytes, bytes | None]:
        """What reads give in the place of these rows, until they are written again."""
        return self.store.damaged

    def replace(self, rows: Mapping[bytes, bytes]) -> None:
        """Hold these rows and no others, as when a file is deleted or a backup is restored."""
        self.store.write({**dict.fromkeys(self.rows), **rows})
        self._unsynced.clear()
        self._tell(Replaced())

    def duration(self, action: StorageAction) -> float:
        if isinstance(action, _WRITES):
            return sum(self.delays, SYNC_TIME if action.sync else COMMIT_TIME)
        return sum(self.delays)

    def execute(self, action: StorageAction) -> StorageEvent:
        if self.full and isinstance(action, _WRITES):
            return self._fail("full", "the simulated disk is full")
        if self.doomed and isinstance(action, _WRITES):
            if self.doomed.pop(next(iter(self.doomed))):
                self._perform(action)
            return self._fail("unavailable", "the simulated disk failed one commit")
        if self.failure_rates and self._random.random() < max(self.failure_rates):
            self.abandon(action)
            return self._fail("unavailable", "the simulated disk failed")
        return self._perform(action)

    def abandon(self, action: StorageAction) -> None:
        """Nobody will learn how the action went, so it may have gone either way."""
        if isinstance(action, _WRITES) and not self.full and self._random.random() < 0.5:
            self._perform(action)

    def cut_power(self) -> int:
        """Lose the last few unsynced commits, and say how many."""
        lost = self._random.randint(0, len(self._unsynced))
        for _ in range(lost):
            self.store.write(self._unsynced.pop())
        self._unsynced.clear()
        return lost

    def _fail(self, reason: str, detail: str) -> StoreFailed:
        self.failed = True
        return StoreFailed(StoreError(reason, detail))

    def _perform(self, action: StorageAction) -> StorageEvent:
        if not isinstance(action, _WRITES):
            return self.store.execute(action)
        self.store.may_undo = not (action.sync or self.remote)
        event = self.store.execute(action)
        if not isinstance(event, StoreFailed):
            if self.store.may_undo:
                self._unsynced.append(self.store.undo)
            else:
                self._unsynced.clear()
            self._tell(Stored(self.store.written, action.sync))
        return event


class _UndoableStore(MemoryStore):
    """A store in memory that knows how to undo its last write, and can misread some rows."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = self._rows
        self.written: Mapping[bytes, bytes | None] = {}
        self.may_undo = False  # whether the next write needs an `undo`
        self.undo: Mapping[bytes, bytes | None] = {}
        self.damaged: dict[bytes, bytes | None] = {}

    def load(self, keys: Sequence[bytes]) -> list[Row]:
        return self._as_read(super().load(keys))

    def scan(self, scan: Scan) -> list[Row]:
        return self._as_read(super().scan(scan))

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        self.written = changes
        if self.may_undo:
            self.undo = dict(zip(changes, map(self.rows.get, changes), strict=True))
        super().write(changes)
        if self.damaged:
            for key in self.damaged.keys() & changes.keys():
                del self.damaged[key]

    def _as_read(self, rows: list[Row]) -> list[Row]:
        if not self.damaged:
            return rows
        return [(key, read) for key, row in rows if (read := self.damaged.get(key, row))]
