"""An endpoint's access to its store: changes take effect at once, and are committed in batches.

A step changes rows with `put` and `delete`, which only note the change in memory. Reads see those
notes on top of the store, so the code can treat the store as if it were up to date. Between steps,
all that has been noted goes to the runner as one `Commit`. Many steps share one commit, and that is
most of the endpoint's speed.

The price is that memory runs ahead of the disk, and a crash loses the difference. So nothing may
tell the outside world of a change before it is stored. Whatever would, such as a post to send or a
reply to the host, is handed to `after_commit`.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ..contract import Commit, Load, Loaded, Scan, StorageEvent, StoreFailed
from ..limits import KIB, MAX_PAGE, MIB
from .bounded import BoundedMap
from .kernel import Kernel, Steps
from .tables import END, Table, damaged

T = TypeVar("T")

_ABSENT = b""  # no encoded row is empty
_CACHED_ROWS = 256
_CACHED_ROW_SIZE = 4 * KIB
# A busy machine may never fall idle, so a batch also ends at these.
_BATCH_STEPS = 256
_BATCH_SIZE = 4 * MIB


class Journal:
    """The changes that are not yet stored, and whatever is held back until they are.

    It assumes that nobody else writes to the store, and so may cache what it has read.
    """

    def __init__(self, kernel: Kernel, syncs: bool) -> None:
        self._kernel = kernel
        self._syncs = syncs
        self._cache: BoundedMap[bytes, bytes] = BoundedMap(_CACHED_ROWS)
        self._changes: dict[bytes, bytes | None] = {}  # they hide what the cache has for their keys
        self._kept: dict[bytes, None] = {}  # those of them that go into the cache when committed
        # What waits for the next commit, and for the one in flight if there is one.
        self._held: list[Callable[[], object]] = []
        self._in_flight: list[Callable[[], object]] | None = None
        self._sync = False
        self._steps = self._size = 0
        kernel.between_steps = self._limit_batch

    def put(self, table: Table[T], key: bytes, row: T) -> None:
        self._changes[table.prefix + key] = data = table.encode(row)
        self._size += len(data)

    def keep(self, table: Table[T], key: bytes, row: T) -> None:
        """Put a row that will be read again soon."""
        self.put(table, key, row)
        self._kept[table.prefix + key] = None

    def delete(self, table: Table[T], key: bytes) -> None:
        self._changes[table.prefix + key] = None

    def sync(self) -> None:
        """Make the next commit survive a power cut.

        That is slow, so ask for it only when this step's changes could not be derived again from
        the router's feed.
        """
        self._sync = self._syncs

    def after_commit(self, release: Callable[[], object]) -> None:
        """Hold `release` until every change so far is stored. Nothing leaves by another way."""
        if self._changes:
            self._held.append(release)
        elif self._in_flight is not None:
            self._in_flight.append(release)
        else:
            release()

    def stored(self) -> Steps[None]:
        """Wait until every change so far is stored."""
        waiting = {topic := object()}
        self.after_commit(waiting.clear)
        self.after_commit(lambda: self._kernel.wake(topic))
        yield from self._kernel.until(lambda: not waiting, topic)

    def get(self, table: Table[T], key: bytes) -> Steps[T | None]:
        key = table.prefix + key
        if key in self._changes:
            data = self._changes[key]
        elif (data := self._cache.get(key)) is None:
            loaded: Loaded = yield Load((key,))
            data = loaded.rows[0][1] if loaded.rows else _ABSENT
            self._remember(key, data)
        return table.decode(data) if data else None

    def require(self, table: Table[T], key: bytes) -> Steps[T]:
        """Get a row that another row refers to."""
        row = yield from self.get(table, key)
        if row is None:
            raise damaged(f"a row of {table.name} is missing")
        return row

    def scan(
        self,
        table: Table[T],
        start: bytes = b"",
        stop: bytes = END,
        *,
        limit: int,
        reverse: bool = False,
    ) -> Steps[tuple[list[tuple[bytes, T]], bool]]:
        """A page of (key, row), and whether more may follow. Only the last page can be empty."""
        start, stop = table.prefix + start, table.prefix + stop
        while True:
            loaded: Loaded = yield Scan(start, stop, limit, MAX_PAGE, reverse)
            more = _page_length(loaded.rows, limit) is not None
            low, high = start, stop  # what this read has covered, and then what is left
            if more and reverse:
                low = stop = loaded.rows[-1][0]
            elif more:
                high = start = loaded.rows[-1][0] + b"\0"
            found: dict[bytes, bytes | None] = dict(loaded.rows)
            found.update(item for item in self._changes.items() if low <= item[0] < high)
            rows = sorted(((key, data) for key, data in found.items() if data), reverse=reverse)
            if rows or not more:
                length, skip = _page_length(rows, limit), len(table.prefix)
                page = [(key[skip:], table.decode(data)) for key, data in rows[:length]]
                return page, more or len(page) < len(rows)

    def flush(self) -> None:
        """Start the next commit, unless one is in flight or a step is half done."""
        if self._changes and self._in_flight is None and not self._kernel.mid_step:
            self._kernel.store(Commit(self._changes, self._sync), self._committed)
            self._cache.discard(self._changes)
            for key in self._kept:
                if data := self._changes[key]:
                    self._remember(key, data)
            self._kept.clear()
            self._in_flight, self._held, self._changes = self._held, [], {}
            self._sync = False
            self._steps = self._size = 0

    def _committed(self, event: StorageEvent) -> None:
        if isinstance(event, StoreFailed):
            raise event.error  # the batch stays in flight, so nothing is ever written after it
        held, self._in_flight = self._in_flight, None
        for release in held or ():
            release()

    def _limit_batch(self) -> None:
        if self._changes:
            self._steps += 1
            if self._steps >= _BATCH_STEPS or self._size >= _BATCH_SIZE:
                self.flush()

    def _remember(self, key: bytes, data: bytes) -> None:
        if len(data) <= _CACHED_ROW_SIZE:
            self._cache.put(key, data)


def _page_length(rows: Sequence[tuple[bytes, bytes]], limit: int) -> int | None:
    """After how many rows a page is full, or None if these do not fill one."""
    size = 0
    for count, (_, data) in enumerate(rows, 1):
        size += len(data)
        if count >= limit or size >= MAX_PAGE:
            return count
    return None
