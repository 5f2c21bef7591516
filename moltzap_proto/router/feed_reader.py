"""Reading records back from the store for many feeds at once.

A router that shares its store must read nearly every record that it sends, and most feeds are then
only a record or two behind. A query costs much the same for one row as for a hundred, so the feeds
that are waiting take their turn together, and share their queries.
"""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import TypeAlias

from ..contract import Load, Loaded
from ..errors import StoreError
from ..kernel.kernel import Kernel, Steps

_FULL_TURN = 512  # once so many keys are wanted, no further reading joins a turn

# One feed's part in a turn. It yields keys, and is sent rows among which are those of its keys that
# exist. If the store fails, the error is raised where it yielded.
Reading: TypeAlias = Generator[Sequence[bytes], Mapping[bytes, bytes], None]


class FeedReader:
    """Runs readings side by side, a turn at a time, in the order in which they were added."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._waiting: deque[Reading] = deque()
        self._working = False
        self._size = 0  # of the records that have been reserved in this turn

    def add(self, reading: Reading) -> None:
        self._waiting.append(reading)
        if not self._working:
            self._working = True
            self._kernel.spawn(self._take_turn())

    def reserve(self, size: int, limit: int) -> bool:
        """Count one more record, unless the turn would read over `limit`. The first always fits."""
        if self._size and self._size + size > limit:
            return False
        self._size += size
        return True

    def _take_turn(self) -> Steps[None]:
        """A task for each turn, so that other work comes in between."""
        wanted: dict[Reading, Sequence[bytes]] = {}
        self._size = rows = 0
        while self._waiting and rows < _FULL_TURN:
            reading = self._waiting.popleft()
            if keys := next(reading, None):
                wanted[reading] = keys
                rows += len(keys)
        while wanted:
            wanted = yield from _load_for(wanted)
        self._working = bool(self._waiting)
        if self._waiting:
            self._kernel.spawn(self._take_turn())


def _load_for(wanted: Mapping[Reading, Sequence[bytes]]) -> Steps[dict[Reading, Sequence[bytes]]]:
    """Answer all these readings with one query, and give the keys that they want next."""
    found: dict[bytes, bytes] = {}
    failure = None
    try:
        loaded: Loaded = yield Load(list(dict.fromkeys(chain(*wanted.values()))))
        found.update(loaded.rows)
    except StoreError as error:
        failure = error
    wanted_next = {}
    for reading in wanted:
        with suppress(StopIteration):
            wanted_next[reading] = reading.throw(failure) if failure else reading.send(found)
    return wanted_next
