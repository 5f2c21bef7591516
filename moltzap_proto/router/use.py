"""Each agent's *use*: the bytes of its posts that the router has stored.

The transaction that appends a post adds it to its author's use, and the one that deletes it takes
it off. A router of the first release counts nothing, but it gives itself away, because it drops the
field `counted_since` whenever it writes the clock's row. Counting then begins anew from that time,
and the records from before it are added a page at a time, by a *recount*.
"""

from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

from msgspec import structs

from ..posts.post import parse_post
from ..posts.record import Record
from ..schema.router import CLOCK, RECOUNT, USE, LatestTime, Recount, Use


def read_clock(found: Mapping[bytes, bytes]) -> LatestTime:
    """The clock's row, as a transaction must write it back. Change it with `structs.replace`."""
    if CLOCK.prefix not in found:
        return LatestTime(counted_since=0)
    clock = CLOCK.decode(found[CLOCK.prefix])
    if clock.counted_since is None:  # every record so far is stamped before this new time
        return structs.replace(clock, time=clock.time + 1, counted_since=clock.time + 1)
    return clock


class UseCounts:
    """Some agents' use, as one transaction finds it and changes it."""

    def __init__(self, found: Mapping[bytes, bytes], clock: LatestTime | None = None) -> None:
        self._found = found
        self.since = (clock or read_clock(found)).counted_since or 0
        self._changed: dict[str, int] = {}

    @staticmethod
    def keys(names: Iterable[str]) -> list[bytes]:
        """What a transaction must read to change the use of these agents."""
        return [CLOCK.prefix, RECOUNT.prefix, *(USE.prefix + name.encode() for name in names)]

    @property
    def recount(self) -> Recount:
        """How far the records from before `since` have been added."""
        data = self._found.get(RECOUNT.prefix)
        recount = RECOUNT.decode(data) if data else None
        if recount and recount.since == self.since:
            return recount
        return Recount(self.since, done=not self.since)

    def of(self, name: str) -> int:
        if name in self._changed:
            return self._changed[name]
        data = self._found.get(USE.prefix + name.encode())
        use = USE.decode(data) if data else None
        return use.size if use and use.since == self.since else 0

    def add(self, name: str, size: int) -> None:
        self._changed[name] = self.of(name) + size

    def remove(self, record: Record) -> None:
        """Take a record that is being deleted off its author's use, if it has been counted."""
        post, recount = parse_post(record.post), self.recount
        if record.stamp >= self.since or recount.done or post.id <= recount.last:
            self.add(post.author, -len(record.post))

    def write(self, changes: MutableMapping[bytes, Any]) -> None:
        for name, size in self._changed.items():
            changes[USE.prefix + name.encode()] = USE.encode(Use(self.since, size))
