"""One computer's idea of the time."""

from .schedule import Schedule


class Clock:
    """A monotonic clock that may drift or leap ahead, and a wall clock that may be set wrong."""

    def __init__(self, schedule: Schedule, epoch: float) -> None:
        self.epoch = epoch  # the wall time at which the monotonic clock showed zero
        self._schedule = schedule
        self._rate = 1.0
        self._offset = self._latest = 0.0

    def read(self) -> float:
        reading = self._schedule.now * self._rate + self._offset
        if reading > self._latest:
            self._latest = reading
        return self._latest

    def when(self, reading: float) -> float:
        """The true time at which this clock will show `reading`."""
        return (reading - self._offset) / self._rate

    def reach(self, reading: float) -> None:
        """Make up for rounding in `when`, so that a timer is never woken just too early."""
        self._latest = max(self._latest, reading)

    def speed_up(self, factor: float) -> None:
        reading = self.read()
        self._rate *= factor
        self._offset = reading - self._schedule.now * self._rate

    def leap(self, seconds: float) -> None:
        self._offset += seconds
