"""The two clocks of one virtual computer, either of which a fault can make wrong."""

from .schedule import Schedule


class Clock:
    """A monotonic clock that may drift, leap or sleep, and a wall clock that may be set wrong."""

    def __init__(self, schedule: Schedule, epoch: float) -> None:
        self.epoch = epoch  # the wall time at which the monotonic clock showed zero
        self._schedule = schedule
        self._rate = 1.0
        self._offset = self._latest = 0.0
        self._sleeps = 0

    def read(self) -> float:
        """What the monotonic clock shows."""
        if not self._sleeps and (reading := self._running()) > self._latest:
            self._latest = reading
        return self._latest

    def wall(self) -> float:
        """What the wall clock shows, in Unix seconds."""
        return self.epoch + max(self._latest, self._running())

    def when(self, reading: float) -> float:
        """The true time at which the monotonic clock will show `reading`."""
        return (reading - self._offset) / self._rate

    def reach(self, reading: float) -> None:
        """Make up for rounding in `when`, so that a timer is never woken just too early."""
        if not self._sleeps:
            self._latest = max(self._latest, reading)

    def speed_up(self, factor: float) -> None:
        reading = max(self.read(), self._running())
        self._rate *= factor
        self._offset = reading - self._schedule.now * self._rate

    def leap(self, seconds: float) -> None:
        self._offset += seconds

    def sleep(self) -> None:
        """Stop the monotonic clock until `wake`."""
        self.read()
        self._sleeps += 1

    def wake(self) -> None:
        """The time slept is missing from the monotonic clock, so the epoch moves by as much."""
        self._sleeps -= 1
        slept = self._running() - self._latest
        self._offset -= slept
        self.epoch += slept

    def _running(self) -> float:
        return self._schedule.now * self._rate + self._offset
