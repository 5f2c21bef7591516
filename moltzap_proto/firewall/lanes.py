"""Durable queues, one for each conversation, so that a slow entry holds up only its own."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ..kernel.kernel import Steps
from ..kernel.tables import END, Table, number
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import digest
from ..schema.endpoint import CHECK_COUNT

T = TypeVar("T")

MAX_BUSY = 64  # lanes worked on at once
_BATCH = 32
_LANE_SIZE = 16


def lane(address: str) -> bytes:
    return digest(address.encode())[:_LANE_SIZE]


class Lanes(Generic[T]):
    """Also the topic that is woken when the last lane has emptied."""

    def __init__(
        self, mailbox: Mailbox, table: Table[T], settle: Callable[[T], Steps[None]]
    ) -> None:
        self._kernel = mailbox.kernel
        self._journal = mailbox.journal
        self._table = table
        self._settle = settle
        self._busy: set[bytes] = set()
        self._unattended = True  # whether a lane may hold entries and have no worker
        self.added = 0

    @property
    def idle(self) -> bool:
        return not self._busy

    def load(self) -> Steps[None]:
        self.added = (yield from self._journal.get(CHECK_COUNT, b"")) or 0
        if self.added:
            yield from self._attend_all()

    def add(self, address: str, entry: T) -> None:
        self._journal.put(self._table, lane(address) + number(self.added), entry)
        self.added += 1
        self._journal.put(CHECK_COUNT, b"", self.added)
        self._attend(lane(address))

    def _attend(self, lane: bytes) -> None:
        if lane in self._busy:
            return
        if len(self._busy) < MAX_BUSY:
            self._busy.add(lane)
            self._kernel.spawn(self._work(lane))
        else:
            self._unattended = True

    def _attend_all(self) -> Steps[None]:
        self._unattended, start = False, b""
        while not self._unattended:
            rows, _ = yield from self._journal.scan(self._table, start, limit=1)
            if not rows:
                return
            self._attend(rows[0][0][:_LANE_SIZE])
            start = rows[0][0][:_LANE_SIZE] + END

    def _work(self, lane: bytes) -> Steps[None]:
        while True:
            rows, more = yield from self._journal.scan(self._table, lane, lane + END, limit=_BATCH)
            if not rows:
                break
            for key, entry in rows:
                yield from self._settle(entry)
                self._journal.delete(self._table, key)
            if more:
                yield from self._kernel.sleep(0)
        self._busy.remove(lane)
        if self._unattended:
            yield from self._attend_all()
        if self.idle:
            self._kernel.wake(self)
