"""The inbox as one queue for each conversation, so that a busy one holds up no other.

This is bookkeeping in memory, and holds only the positions of items. It is rebuilt from the inbox
whenever a listener comes after there was none.
"""

import bisect
import heapq
from collections import deque


class Lane:
    """One conversation's items that have been found in the inbox and are not with a receiver."""

    __slots__ = ("address", "held", "positions", "requests", "timer")

    def __init__(self, address: str) -> None:
        self.address = address
        self.positions: deque[int] = deque()  # in ascending order
        self.requests: deque[int] = deque()  # those of `positions` that are requests
        self.held: list[str] = []  # the tokens of its items that receivers hold
        self.timer: int | None = None  # set while the lane waits for a retry to come due

    @property
    def free(self) -> bool:
        return not self.held and self.timer is None


class Lanes:
    """The lanes that have anything in them, and which of the free ones has the oldest item."""

    def __init__(self) -> None:
        self.queued = 0  # positions, in all lanes together
        self.with_requests: dict[str, Lane] = {}
        self._lanes: dict[str, Lane] = {}
        # A heap of each free lane's first position. An entry is checked when it comes to the top.
        self._firsts: list[tuple[int, str]] = []

    def __getitem__(self, address: str) -> Lane:
        """A lane, made if need be. Whoever changes it calls `changed` afterwards."""
        if address not in self._lanes:
            self._lanes[address] = Lane(address)
        return self._lanes[address]

    @property
    def empty(self) -> bool:
        """Whether no item is queued, held or waited for."""
        return not self._lanes

    def timers(self) -> list[int | None]:
        return [lane.timer for lane in self._lanes.values()]

    def add(self, address: str, position: int, is_request: bool) -> None:
        lane = self[address]
        self.queued += _insert(lane.positions, position)
        if is_request:
            _insert(lane.requests, position)
        self.changed(lane)

    def remove(self, lane: Lane, position: int) -> None:
        lane.positions.remove(position)
        self.queued -= 1
        if lane.requests and lane.requests[0] == position:
            lane.requests.popleft()
        self.changed(lane)

    def changed(self, lane: Lane) -> None:
        if lane.requests:
            self.with_requests[lane.address] = lane
        else:
            self.with_requests.pop(lane.address, None)
        if lane.free and lane.positions:
            heapq.heappush(self._firsts, (lane.positions[0], lane.address))
        elif lane.free:
            self._lanes.pop(lane.address, None)
        if len(self._firsts) > 2 * len(self._lanes) + 64:
            self._firsts = sorted(set(filter(self._is_current, self._firsts)))

    def oldest_free(self) -> Lane | None:
        while self._firsts and not self._is_current(self._firsts[0]):
            heapq.heappop(self._firsts)
        return self._lanes[self._firsts[0][1]] if self._firsts else None

    def _is_current(self, entry: tuple[int, str]) -> bool:
        lane = self._lanes.get(entry[1])
        return bool(lane and lane.free and lane.positions and lane.positions[0] == entry[0])


def _insert(ordered: deque[int], position: int) -> bool:
    """Returns whether the position was new."""
    if not ordered or ordered[-1] < position:
        ordered.append(position)
        return True
    index = bisect.bisect_left(ordered, position)
    if ordered[index] == position:
        return False
    ordered.insert(index, position)
    return True
