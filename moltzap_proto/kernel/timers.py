"""Timers for a machine, which has no clock of its own."""

import heapq
import itertools
from collections.abc import Callable


class Timers:
    """Callbacks that are due at points in time.

    The runner is told only the earliest, and sends a `Tick` when that has come. A cancelled timer
    stays in the heap until it reaches the top, or until such timers outnumber the live ones.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[float, int]] = []
        self._live: dict[int, Callable[[], None]] = {}
        self._ids = itertools.count(1)

    def set(self, when: float, callback: Callable[[], None]) -> int:
        timer = next(self._ids)
        self._live[timer] = callback
        heapq.heappush(self._heap, (when, timer))
        return timer

    def cancel(self, timer: int | None) -> None:
        if timer is not None:
            self._live.pop(timer, None)
        if len(self._heap) > 2 * len(self._live) + 64:
            self._heap = sorted(entry for entry in self._heap if entry[1] in self._live)

    def earliest(self) -> float | None:
        while self._heap and self._heap[0][1] not in self._live:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def fire(self, now: float) -> None:
        while (when := self.earliest()) is not None and when <= now:
            self._live.pop(heapq.heappop(self._heap)[1])()
