"""Which of the agents in the directory are online.

A lone router just looks at its connections. Routers that share a store cannot see each other's, so
each keeps one row there that lists its connected agents who have an entry. It renews the row every
few seconds, and a row that has not been renewed is a dead router's, and counts for nothing.
"""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from ..contract import Changes, Load, Loaded, Scan, Transact
from ..errors import StoreError
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import END
from ..limits import MAX_PAGE
from ..schema.router import PRESENCE, STATEMENTS, Present

RENEW_EVERY = 5.0
DEAD_AFTER = 15.0
_SHORTEST_GAP = 0.25  # seconds between two writes or two reads, however fast agents come and go
_ROWS_AT_ONCE = 64


class Presence:
    """Knows who is `connected` to this router, and once it is `run`, who is to the others."""

    def __init__(self, kernel: Kernel, connected: Container[str], time: Callable[[], int]) -> None:
        self._kernel = kernel
        self._connected = connected
        self._time = time
        self._key: bytes | None = None  # of our row, if the store is shared
        self._listed: set[str] = set()  # the names in that row
        self._changed: dict[str, None] = {}  # the names that may have to enter it or leave it
        self._elsewhere: set[str] = set()
        self._read_at = -math.inf
        self._dead: list[bytes] = []

    def reconsider(self, name: str) -> None:
        """This agent has connected, left, or published an entry."""
        if self._key:
            self._changed[name] = None
            self._kernel.wake(self)

    def among(self, names: Sequence[str]) -> Steps[set[str]]:
        """Those of these agents who are connected to any router."""
        if self._key and names and self._kernel.now >= self._read_at + _SHORTEST_GAP:
            yield from self._read_others()
        return {name for name in names if name in self._connected or name in self._elsewhere}

    def run(self) -> Steps[None]:
        """Keep our row true. While no agent here has an entry, there is no row and no write."""
        kernel = self._kernel
        self._key = PRESENCE.prefix + kernel.entropy(8)
        renew_at = math.inf
        while True:
            yield from kernel.until(
                lambda: self._changed, self, kernel.after(renew_at - kernel.now)
            )
            # The sequencer reports a failing store. What has changed stays noted for the next try.
            with suppress(StoreError):
                if (yield from self._take_changes()) or kernel.now >= renew_at:
                    renew_at = kernel.now + RENEW_EVERY
                    yield from self._write()
                    renew_at = renew_at if self._listed else math.inf
            yield from kernel.sleep(_SHORTEST_GAP)

    def _take_changes(self) -> Steps[bool]:
        prefix, before = STATEMENTS["entry"].prefix, set(self._listed)
        here = [prefix + name.encode() for name in self._changed if name in self._connected]
        loaded: Loaded = (yield Load(here)) if here else Loaded([])
        found = {key.removeprefix(prefix).decode() for key, _ in loaded.rows}
        # A connection may have come or gone during the read. Its name then stays noted.
        asked = set(here)
        for name in list(self._changed):
            if (prefix + name.encode() in asked) == (name in self._connected):
                del self._changed[name]
                self._listed.add(name) if name in found else self._listed.discard(name)
        return self._listed != before

    def _write(self) -> Steps[None]:
        assert self._key
        yield from self._read_others()  # so that dead routers' rows are cleared away
        row = PRESENCE.encode(Present(self._time(), sorted(self._listed))) if self._listed else None
        changes: dict[bytes, bytes | None] = dict.fromkeys(self._dead)
        self._kernel.store(Transact(_BlindWrite(changes | {self._key: row}), False), lambda _: None)

    def _read_others(self) -> Steps[None]:
        alive_since = self._time() - DEAD_AFTER * 1000
        elsewhere, dead, start = set(), [], PRESENCE.prefix
        while rows := (yield Scan(start, PRESENCE.prefix + END, _ROWS_AT_ONCE, MAX_PAGE)).rows:
            for key, data in rows:
                present = PRESENCE.decode(data)
                if present.time < alive_since:
                    dead.append(key)
                elif key != self._key:
                    elsewhere.update(present.names)
            start = rows[-1][0] + b"\0"
        self._elsewhere, self._dead, self._read_at = elsewhere, dead, self._kernel.now


class _BlindWrite(Struct, frozen=True):
    """A transaction that reads nothing. If it is lost, the next renewal makes up for it."""

    changes: Changes

    def keys(self) -> Sequence[bytes]:
        return []

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, None]:
        return self.changes, None
