"""A stored to-do list in order of time, such as the deadlines of open operations."""

import math
from typing import Generic, TypeVar

from .journal import Journal
from .kernel import Steps
from .tables import Table, number

T = TypeVar("T")


class Agenda(Generic[T]):
    """Rows that each fall due at some time.

    There may be very many, so they stay in the store. Memory holds only `earliest`, a time before
    which none is due, so that asking what is due usually costs no read.
    """

    def __init__(self, journal: Journal, table: Table[T]) -> None:
        self._journal = journal
        self._table = table
        self.earliest: float = 0  # nothing is due before this; the first look corrects it

    def add(self, time: int, key: bytes, row: T) -> bool:
        """Schedule a row. Returns whether it is the earliest, so that a sleeper must be woken."""
        self._journal.put(self._table, number(time) + key, row)
        sooner = time < self.earliest
        self.earliest = min(self.earliest, time)
        return sooner

    def remove(self, time: int, key: bytes) -> None:
        self._journal.delete(self._table, number(time) + key)

    def due(self, time: int, limit: int) -> Steps[list[T]]:
        """The first rows whose time is `time` or earlier. They stay until they are removed."""
        if time < self.earliest:
            return []
        rows, _ = yield from self._journal.scan(self._table, limit=limit)
        self.earliest = int.from_bytes(rows[0][0][:8]) if rows else math.inf
        return [row for key, row in rows if int.from_bytes(key[:8]) <= time]
