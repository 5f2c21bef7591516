"""The router's time, which follows its computer's wall clock but never goes back.

Stamps and the promises of `sync` are worthless if an earlier time can follow a later one. So when
the wall clock is behind a time that was given out, the router runs on from that time instead. It
then stays ahead of the true time for good, which only its operator can explain, so it says so.
"""

from collections.abc import Callable
from datetime import timedelta

from ..kernel.kernel import Kernel
from .monitor import Monitor

_NOTICEABLE = 5.0  # seconds; less than this is the ordinary disagreement of clocks


class StampClock:
    """Tells the time for stamps. It calls `on_leap` when that has moved noticeably forward."""

    def __init__(
        self, kernel: Kernel, monitor: Monitor, epoch: float, on_leap: Callable[[], None]
    ) -> None:
        self._kernel = kernel
        self._monitor = monitor
        self._on_leap = on_leap
        self._wall_epoch = self._epoch = epoch
        self._reported = 0.0  # how far ahead the log last said that we are

    @property
    def ahead(self) -> float:
        """By how many seconds stamps are later than the wall clock."""
        return self._epoch - self._wall_epoch

    def time(self) -> int:
        """Now, in Unix milliseconds."""
        return int((self._epoch + self._kernel.now) * 1000)

    def keep_up_with(self, stored: int) -> None:
        """Run on from the store's time if that is later, as another router may make it."""
        if stored > self.time() + 1:
            self._move_to(stored / 1000 - self._kernel.now)

    def follow_wall_clock(self, epoch: float) -> None:
        self._wall_epoch = epoch
        if (leap := epoch - self._epoch) > _NOTICEABLE:
            detail = (
                f"stamps have leapt {_span(leap)} forward with this computer's clock, and "
                "deadlines in between have passed; that is right after a sleep, but if the clock "
                "is wrong, correct it"
            )
            self._monitor.report("clock-leapt", detail)
        self._move_to(max(epoch, self._epoch))

    def _move_to(self, epoch: float) -> None:
        leap, self._epoch = epoch - self._epoch, epoch
        if abs(self.ahead - self._reported) > _NOTICEABLE:
            self._reported = self.ahead
            if self.ahead > _NOTICEABLE:
                detail = (
                    f"stamps are {_span(self.ahead)} ahead of this computer's clock, because the "
                    "store has already seen that time and stamps never go back; correct the clock "
                    "of any router that is wrong. Deadlines still last as long as they were asked "
                    "to, but the dates that agents see are off by that much"
                )
                self._monitor.report("clock-ahead", detail)
        if leap > _NOTICEABLE:
            self._on_leap()


def _span(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
