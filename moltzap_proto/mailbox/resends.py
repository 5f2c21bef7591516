"""The messages that must be sent again, which stand in line before the outbox.

They are those that a restore has lost, and then those that were in the outbox at the time. Like a
post in the outbox, each stays until the feed brings it back. `endpoint.resender` sends them.
"""

from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import number
from ..schema.healing import RESEND_COUNTS, RESEND_KEYS, RESENDS, Resend, ResendCounts

_MIDDLE = 2**62  # what is lost goes before all that is in line, and the outbox behind it


class Resends:
    """The stored line. A task waits on this object to be woken when the line has changed."""

    def __init__(self, kernel: Kernel, journal: Journal) -> None:
        self._kernel = kernel
        self._journal = journal
        self._counts = ResendCounts()
        # The members of the conversations whose messages cannot go for now. It is None until all
        # the others have gone.
        self.parked: set[tuple[str, ...]] | None = None

    def __len__(self) -> int:
        return self._counts.waiting

    @property
    def round(self) -> int:
        return self._counts.round

    def load(self) -> Steps[None]:
        self._counts = (yield from self._journal.get(RESEND_COUNTS, b"")) or ResendCounts()

    def begin_round(self) -> None:
        """Call this in the step that adds messages. Whatever has been sealed so far is void."""
        self._counts.round += 1
        self.parked = None
        self._count(0)
        self._journal.sync()

    def add_lost(self, resend: Resend, rank: bytes) -> Steps[None]:
        """Put a message before those of earlier rounds. `rank` orders those of this one."""
        front = number(_MIDDLE - self.round)
        known = yield from self._journal.get(RESEND_KEYS, resend.first)
        if not (known and known.startswith(front)):
            yield from self.remove(resend.first)
            self._add(front + rank, resend)

    def add_waiting(self, resend: Resend, position: int) -> Steps[None]:
        """Put the message that was at this position in the outbox at the end of the line."""
        if not (yield from self.has(resend.first)):
            self._add(number(_MIDDLE + self.round) + number(position), resend)

    def find(self, first: bytes) -> Steps[Resend | None]:
        """The message whose first post had this id, if it is in line."""
        key = (yield from self._journal.get(RESEND_KEYS, first)) if len(self) else None
        return (yield from self._journal.require(RESENDS, key)) if key else None

    def has(self, first: bytes) -> Steps[bool]:
        return (yield from self.find(first)) is not None

    def remove(self, first: bytes) -> Steps[Resend | None]:
        if resend := (yield from self.find(first)):
            self._journal.delete(RESENDS, (yield from self._journal.require(RESEND_KEYS, first)))
            self._journal.delete(RESEND_KEYS, first)
            self._count(-1)
            self._kernel.wake(first)
        return resend

    def park(self, parked: set[tuple[str, ...]]) -> None:
        """The router has every message in line but those among these members."""
        self.parked = parked
        self._kernel.wake(self)

    def _add(self, key: bytes, resend: Resend) -> None:
        self._journal.put(RESENDS, key, resend)
        self._journal.put(RESEND_KEYS, resend.first, key)
        self._count(1)

    def _count(self, change: int) -> None:
        self._counts.waiting += change
        self._journal.put(RESEND_COUNTS, b"", self._counts)
        self._kernel.wake(self)
