"""Virtual time, which moves straight to whatever is due next."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

Timer: TypeAlias = list[Any]  # [when, order, callback or None]: lists compare fastest in a heap


class Schedule:
    """The callbacks that are due, which run in order of time and then of being set."""

    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[Timer] = []
        self._order = itertools.count()
        self._cancelled = 0

    def at(self, when: float, callback: Callable[[], object]) -> Timer:
        timer = [when if when > self.now else self.now, next(self._order), callback]
        heapq.heappush(self._heap, timer)
        return timer

    def after(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self.at(self.now + seconds, callback)

    def cancel(self, timer: Timer | None) -> None:
        if timer and timer[2]:
            timer[2] = None
            self._cancelled += 1
            if self._cancelled > 64 + len(self._heap) // 2:
                self._heap = sorted(timer for timer in self._heap if timer[2])
                self._cancelled = 0

    def earliest(self) -> float:
        """When the next callback is due: infinity if there is none."""
        while self._heap and not self._heap[0][2]:
            heapq.heappop(self._heap)
            self._cancelled -= 1
        return self._heap[0][0] if self._heap else math.inf

    def step(self) -> bool:
        """Run the next callback. False if there is none."""
        if self.earliest() == math.inf:
            return False
        timer = heapq.heappop(self._heap)
        self.now, callback, timer[2] = timer[0], timer[2], None
        callback()
        return True
