"""A rate, with room to save up for a burst."""

import math


class TokenBucket:
    """`rate` units a second, of which `seconds` worth can be saved. Infinity never runs out."""

    def __init__(self, rate: float, seconds: float) -> None:
        self._rate = rate
        self._seconds = max(seconds, 1 / rate)
        self.ready_at = -math.inf  # when all that has been spent is earned

    def spend(self, units: int, now: float) -> None:
        """Spend first and wait afterwards, so that nothing is too dear ever to happen."""
        self.ready_at = self._earned_at(units, now)

    def take(self, now: float) -> bool:
        """Spend one unit, unless that would be a debt."""
        affordable = self._earned_at(1, now) <= now + 1e-6
        if affordable:
            self.spend(1, now)
        return affordable

    def _earned_at(self, units: int, now: float) -> float:
        return max(self.ready_at, now - self._seconds) + units / self._rate
