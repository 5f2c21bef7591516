"""A store that takes virtual time, can fail, and forgets unsynced commits in a power cut."""

from collections import deque
from collections.abc import Callable, Mapping
from random import Random

from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import Commit, StorageAction, StorageEvent, StoreError, StoreFailed, Transact

from .happenings import Stored

COMMIT_TIME = 0.0001
SYNC_TIME = 0.001
_UNSYNCED = 64  # older commits have been written back by the operating system
_WRITES = (Commit, Transact)


class Disk:
    def __init__(self, random: Random, tell: Callable[[Stored], None]) -> None:
        self.store = _UndoableStore()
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

    def duration(self, action: StorageAction) -> float:
        if isinstance(action, _WRITES):
            return sum(self.delays, SYNC_TIME if action.sync else COMMIT_TIME)
        return sum(self.delays)

    def execute(self, action: StorageAction) -> StorageEvent:
        if self.full and isinstance(action, _WRITES):
            return self._fail("full", "the simulated disk is full")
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
        event = self.store.execute(action)
        if isinstance(action, _WRITES) and not isinstance(event, StoreFailed):
            if action.sync:
                self._unsynced.clear()
            else:
                self._unsynced.append(self.store.undo)
            self._tell(Stored(self.store.written, action.sync))
        return event


class _UndoableStore(MemoryStore):
    """Remembers its last write, and the write that would undo it."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = self._rows
        self.written: Mapping[bytes, bytes | None] = {}
        self.undo: Mapping[bytes, bytes | None] = {}

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        self.written, self.undo = changes, {key: self.rows.get(key) for key in changes}
        super().write(changes)
