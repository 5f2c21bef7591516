"""The router's time, as well as an endpoint can know it.

Deadlines are on the router's clock, so that members agree on them whatever their own clocks say.

Between two readings of that clock, the monotonic `now` carries the estimate on. But `now` stands
still while a computer sleeps, and only the wall clock shows for how long. A wall clock that was set
forward looks just the same, so after either the estimate is a guess, until the router is asked.
"""

import math

from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..posts.record import MAX_TIME
from ..schema.endpoint import CLOCK_SKEW

_NOTICEABLE = 0.05


class RouterClock:
    """An estimate of the router's clock, kept as an offset from our own.

    The offset is stored, so that an endpoint that starts offline still has a fair estimate. Tasks
    wait on this object to be woken when the estimate moves.
    """

    def __init__(self, kernel: Kernel, journal: Journal, epoch: float) -> None:
        self._kernel = kernel
        self._journal = journal
        self._epoch = self._offset = self._stored = epoch
        self._least = -math.inf  # the offset is known to be no less than this
        self._told = 0  # the latest time that the router has given
        self.measured_at: float | None = None  # None while the estimate rests on our wall clock

    def load(self) -> Steps[None]:
        self._offset += (yield from self._journal.get(CLOCK_SKEW, b"")) or 0
        self._stored = self._offset

    def time(self) -> int:
        """The router's time now, in Unix milliseconds."""
        return min(max(int((self._kernel.now + self._offset) * 1000), 0), MAX_TIME)

    def certain_time(self) -> int:
        """A time that has passed both by the router's own word and by our wall clock.

        What cannot be undone goes by this, so that neither clock alone can bring it on by jumping.
        """
        return min(self._told, self.wall_time())

    def wall_time(self) -> int:
        """What our own wall clock shows, in Unix milliseconds."""
        return int(max(self._kernel.now + self._epoch, 0) * 1000)

    def when(self, time: float) -> float | None:
        """The `now` by which `time` will have come, whatever the rounding."""
        return None if math.isinf(time) else (time + 1) / 1000 - self._offset

    def follow_wall_clock(self, epoch: float) -> bool:
        """Take in a step of our wall clock. Returns whether the estimate has moved forward.

        The router's clock never goes back, so a step back only undoes what we had guessed.
        """
        step, self._epoch = epoch - self._epoch, epoch
        self._stored += step
        before = self._offset
        if step > 0 or self.measured_at is None:
            self._offset, self.measured_at = max(self._offset + step, self._least), None
            self._kernel.wake(self)
        self._store_skew()
        return self._offset > before

    def observe_stamp(self, stamp: int) -> None:
        """Learn from a record's stamp. It may be old, so it can only move the estimate forward."""
        self._told = max(self._told, stamp)
        least = stamp / 1000 - self._kernel.now
        if least > self._least:
            self._least = least
            self._move_to(max(self._offset, least))

    def observe_reply(self, time: int, asked_at: float) -> None:
        """Learn from a reply. It was made after `asked_at`, so it bounds the estimate both ways."""
        self._told, self.measured_at = time, self._kernel.now
        # Lowering this corrects for a monotonic clock that runs fast.
        self._least = time / 1000 - self._kernel.now
        self._move_to(min(max(self._offset, self._least), time / 1000 - asked_at))

    def _move_to(self, offset: float) -> None:
        moved, self._offset = abs(offset - self._offset), offset
        if moved > _NOTICEABLE:
            self._kernel.wake(self)
        self._store_skew()

    def _store_skew(self) -> None:
        if self.measured_at is not None and abs(self._offset - self._stored) > 1:
            self._stored = self._offset
            self._journal.put(CLOCK_SKEW, b"", self._offset - self._epoch)
