"""A store that lives as long as its object."""

from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from moltzap_proto import Scan

from .base import Row, Store, up_to


class MemoryStore(Store):
    """For tests and short-lived agents. It can be opened again after a close, in one process."""

    def __init__(self) -> None:
        self._rows: dict[bytes, bytes] = {}
        self._keys: list[bytes] = []

    def load(self, keys: Sequence[bytes]) -> list[Row]:
        return [(key, self._rows[key]) for key in keys if key in self._rows]

    def scan(self, scan: Scan) -> list[Row]:
        places = range(bisect_left(self._keys, scan.start), bisect_left(self._keys, scan.stop))
        keys = (self._keys[place] for place in places[:: -1 if scan.reverse else 1][: scan.limit])
        return up_to(scan.size, ((key, self._rows[key]) for key in keys))

    def transaction(self, sync: bool) -> AbstractContextManager[object]:
        return nullcontext()

    def write(self, changes: Mapping[bytes, bytes | None]) -> None:
        for key, value in changes.items():
            if value is not None:
                if key not in self._rows:
                    insort(self._keys, key)
                self._rows[key] = value
            elif self._rows.pop(key, None) is not None:
                del self._keys[bisect_left(self._keys, key)]
