"""Limiting how often something may happen, while allowing a short burst."""

import math


class TokenBucket:
    """Earns `rate` units a second, and can save up `seconds` worth. Infinity never runs out.

    The bucket may go into debt, so that a post larger than the burst still gets through.
    """

    def __init__(self, rate: float, seconds: float) -> None:
        self._rate = rate
        self._seconds = max(seconds, 1 / rate)
        self.ready_at = -math.inf  # when all that has been spent is earned

    def spend(self, units: int, now: float) -> None:
        """Spend units, earned or not. The spender must then wait until `ready_at`."""
        self.ready_at = self._earned_at(units, now)

    def take(self, now: float) -> bool:
        """Spend one unit, unless that would be a debt."""
        affordable = self._earned_at(1, now) <= now + 1e-6
        if affordable:
            self.spend(1, now)
        return affordable

    def _earned_at(self, units: int, now: float) -> float:
        return max(self.ready_at, now - self._seconds) + units / self._rate
