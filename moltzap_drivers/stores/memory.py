"""A store that lives as long as its object."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice

from moltzap_proto import Scan

from .base import Row, Store, up_to

_BLOCK = 512


class MemoryStore(Store):
    """A store in memory, for tests and short-lived agents. It can be opened again after a close."""

    def __init__(self) -> None:
        self._rows: dict[bytes, bytes] = {}
        self._keys = _SortedKeys()
        self._unsorted: set[bytes] = set()  # new since the last scan; many are gone before the next

    def load(self, keys: Sequence[bytes]) -> list[Row]:
        return [(key, self._rows[key]) for key in keys if key in self._rows]

    def scan(self, scan: Scan) -> list[Row]:
        while self._unsorted:
            self._keys.add(self._unsorted.pop())
        keys = islice(self._keys.between(scan.start, scan.stop, scan.reverse), scan.limit)
        return up_to(scan.size, ((key, self._rows[key]) for key in keys))

    def transaction(self, sync: bool) -> AbstractContextManager[object]:
        return nullcontext()

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        for key, value in changes.items():
            if value is not None:
                if key not in self._rows:
                    self._unsorted.add(key)
                self._rows[key] = value
            elif key in self._unsorted:
                self._unsorted.remove(key)
                del self._rows[key]
            elif self._rows.pop(key, None) is not None:
                self._keys.remove(key)


class _SortedKeys:
    """A set of keys that can be read in order.

    They are kept in blocks, because adding to one long list takes time in proportion to its length.
    """

    def __init__(self) -> None:
        self._blocks: list[list[bytes]] = [[]]
        self._bounds: list[bytes] = []  # where each block after the first begins

    def add(self, key: bytes) -> None:
        at = bisect_right(self._bounds, key)
        insort(block := self._blocks[at], key)
        if len(block) == 2 * _BLOCK:
            self._blocks[at : at + 1] = block[:_BLOCK], block[_BLOCK:]
            self._bounds.insert(at, block[_BLOCK])

    def remove(self, key: bytes) -> None:
        at = bisect_right(self._bounds, key)
        block = self._blocks[at]
        del block[bisect_left(block, key)]
        if at and not block:
            del self._blocks[at], self._bounds[at - 1]

    def between(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[bytes]:
        step = -1 if reverse else 1
        places = range(bisect_right(self._bounds, start), bisect_right(self._bounds, stop) + 1)
        for at in places[::step]:
            block = self._blocks[at]
            yield from block[bisect_left(block, start) : bisect_left(block, stop)][::step]
