"""The queue of what has come in and is still to be checked, with a lane for each conversation.

Within a lane, entries are settled one by one, so the host sees a conversation in its order. Lanes
do not wait for each other, so a slow check holds up only its own. The queue is stored with the
records that fill it, and so is taken up again after a crash.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import digest
from ..schema.endpoint import CHECK_COUNT, CHECK_QUEUE, QueuedEnding, QueuedPost

Entry: TypeAlias = QueuedPost | QueuedEnding

MAX_BUSY = 64  # lanes worked on at once
_BATCH = 32
_HANDED_OVER = 4  # entries that a lane may hold in memory without having read them
_LANE_SIZE = 16


def lane(address: str) -> bytes:
    """The prefix of the keys that belong to one conversation."""
    return digest(address.encode())[:_LANE_SIZE]


class _Worker:
    """What is known about a lane while it is being worked on."""

    def __init__(self, unread: bool) -> None:
        self.next: deque[tuple[bytes, Entry]] = deque()
        self.unread = unread  # whether the store may have more entries than `next`


class CheckLanes:
    """Keeps what waits to be checked, and calls `settle` on each entry in its lane's order.

    A task can wait on this object to be woken when it becomes `idle`.
    """

    def __init__(self, mailbox: Mailbox, settle: Callable[[Entry], Steps[None]]) -> None:
        self.added = 0  # ever, which numbers the next entry
        self.unchecked = 0  # how many of the entries are to be checked
        self._kernel = mailbox.kernel
        self._journal = mailbox.journal
        self._settle = settle
        self._busy: dict[bytes, _Worker] = {}
        self._resting = 0
        self._unattended = False  # whether a lane may hold entries and have no worker

    @property
    def idle(self) -> bool:
        """Whether nothing more will be settled soon. A provider that is away may take hours."""
        return len(self._busy) == self._resting

    def is_empty(self, address: str) -> bool:
        return not self._unattended and lane(address) not in self._busy

    def holds(self, address: str, operation_id: str) -> Steps[bool]:
        """Whether an operation's ending may be in the queue. A long lane is taken to hold it."""
        if self.is_empty(address):
            return False
        start = lane(address)
        rows, more = yield from self._journal.scan(CHECK_QUEUE, start, start + END, limit=_BATCH)
        endings = (entry.item for _, entry in rows if isinstance(entry, QueuedEnding))
        return more or any(item.id == operation_id for item in endings)

    def load(self) -> Steps[None]:
        self.added = (yield from self._journal.get(CHECK_COUNT, b"")) or 0
        if self.added:
            yield from self._count()
            yield from self._attend_all()

    def add(self, address: str, entry: Entry) -> None:
        key = lane(address) + number(self.added)
        self._journal.put(CHECK_QUEUE, key, entry)
        self.added += 1
        self.unchecked += entry.screen
        self._journal.put(CHECK_COUNT, b"", self.added)
        if worker := self._attend(key[:_LANE_SIZE], self._unattended):
            # Usually the lane is short, and handing the entry over saves reading it back.
            worker.unread |= len(worker.next) >= _HANDED_OVER
            if not worker.unread:
                worker.next.append((key, entry))

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Marks the time for which a lane waits before it tries a check again."""
        self._resting += 1
        self._kernel.wake(self)
        yield
        self._resting -= 1

    def _count(self) -> Steps[None]:
        start, more = b"", True
        while more:
            rows, more = yield from self._journal.scan(CHECK_QUEUE, start, limit=1024)
            self.unchecked += sum(entry.screen for _, entry in rows)
            start = rows[-1][0] + b"\0" if rows else start

    def _attend(self, lane: bytes, unread: bool) -> _Worker | None:
        if lane not in self._busy and len(self._busy) < MAX_BUSY:
            self._busy[lane] = _Worker(unread)
            self._kernel.spawn(self._work(lane))
        self._unattended |= lane not in self._busy
        return self._busy.get(lane)

    def _attend_all(self) -> Steps[None]:
        self._unattended, start = False, b""
        while not self._unattended:
            rows, _ = yield from self._journal.scan(CHECK_QUEUE, start, limit=1)
            if not rows:
                return
            self._attend(rows[0][0][:_LANE_SIZE], unread=True)
            start = rows[0][0][:_LANE_SIZE] + END

    def _work(self, lane: bytes) -> Steps[None]:
        worker = self._busy[lane]
        while worker.next or worker.unread:
            if not worker.next:
                rows, worker.unread = yield from self._journal.scan(
                    CHECK_QUEUE, lane, lane + END, limit=_BATCH
                )
                worker.next.extend(rows)
            while worker.next:
                key, entry = worker.next.popleft()
                yield from self._settle(entry)
                self._journal.delete(CHECK_QUEUE, key)
                self.unchecked -= entry.screen
            if worker.unread:
                yield from self._kernel.sleep(0)
        del self._busy[lane]
        if self._unattended:
            yield from self._attend_all()
        if self.idle:
            self._kernel.wake(self)
