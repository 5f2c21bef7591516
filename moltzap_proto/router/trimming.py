"""The transactions that delete old posts, and those that note how far each agent has come.

A record is stored once, and each of its members' feeds has an entry for it. Every feed is trimmed
by itself, from its beginning, and a record is deleted when the last of them has let go of it.
Several routers may trim one store at once, so each transaction decides anew from what it reads.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ..contract import Changes
from ..posts.post import Head, parse_post
from ..posts.record import Record
from ..schema.keys import REVOKED, RevokedKeys
from ..schema.router import (
    EXEMPTED,
    FEEDS,
    LAST_LOGINS,
    LOGINS,
    RECORDS,
    STATEMENTS,
    FeedEntry,
    feed_key,
)
from ..schema.trimming import (
    DELETION_CLOCK,
    FLOORS,
    TAKEN,
    TRIMMED,
    Floor,
    Taken,
    floor_key,
    floor_of,
    trimmed_key,
)
from .formats import FORMAT_KEYS, raise_format
from .log import read
from .registry import last_link_version
from .use import UseCounts

SETTLED_AFTER = 3_600_000  # milliseconds, by when a computer has written what it held in memory
_CAPABILITIES = STATEMENTS["capabilities"]


class Cutoffs(Struct, frozen=True):
    """The stamps before which a post goes if it has been `taken`, and before which it `expired`.

    If the router `serves_version_1`, nothing expires that an agent of that version has not taken.
    """

    taken: int
    expired: int
    serves_version_1: bool


class Reader(Struct, frozen=True):
    """What decides how much of one agent's feed may be trimmed."""

    floor: Floor
    taken: int
    crosses_gaps: bool  # an agent of the first release would be stuck at one for good
    revoked_at: int | None  # since when its name has no key

    @staticmethod
    def keys(name: str) -> list[bytes]:
        tables = FLOORS, TAKEN, REVOKED, _CAPABILITIES, LAST_LOGINS, LOGINS
        return [table.prefix + name.encode() for table in tables]

    @classmethod
    def of(cls, name: str, found: Mapping[bytes, bytes]) -> "Reader":
        key = name.encode()
        upgraded = _CAPABILITIES.prefix + key in found and last_link_version(found, key) >= 2
        taken = read(found, TAKEN, key, Taken()).position
        revoked_at = read(found, REVOKED, key, RevokedKeys()).since
        return cls(floor_of(name, found), taken, upgraded or revoked_at is not None, revoked_at)

    def can_spare(self, position: int, stamp: int, cutoffs: Cutoffs) -> bool:
        # A name without a key takes nothing, and would keep its groups' posts for ever.
        abandoned = self.revoked_at is not None and self.revoked_at < cutoffs.taken
        if position <= self.taken or abandoned:
            return stamp < cutoffs.taken
        return (self.crosses_gaps or not cutoffs.serves_version_1) and stamp < cutoffs.expired


class Trim(Struct, frozen=True):
    """Trim from a feed as many as may go of `entries`, which follow the position `after`.

    `members` has the names in each of their conversations. It gives how many entries have gone,
    and how many records with them.
    """

    name: str
    after: int
    entries: Sequence[tuple[FeedEntry, Record]]
    members: Mapping[bytes, Sequence[str]]
    cutoffs: Cutoffs

    def keys(self) -> Sequence[bytes]:
        authors = dict.fromkeys(parse_post(record.post).author for _, record in self.entries)
        keys = [
            DELETION_CLOCK.prefix,
            self._last_key,
            *FORMAT_KEYS,
            *UseCounts.keys(authors),
            *Reader.keys(self.name),
            *(trimmed_key(name, id) for id, names in self.members.items() for name in names),
        ]
        return list(dict.fromkeys(keys))

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, tuple[int, int]]:
        reader = Reader.of(self.name, found)
        if not self._still_holds(reader, found):
            return {}, (0, 0)
        let_go = {id: self._trimmed_by_others(id, found) for id in self.members}
        changes: dict[bytes, bytes | None] = {}
        use, trimmed, deleted = UseCounts(found), 0, 0
        for position, (entry, record) in enumerate(self.entries, self.after + 1):
            if not reader.can_spare(position, record.stamp, self.cutoffs):
                break
            trimmed += 1
            if position > 1:
                changes[feed_key(self.name, position - 1)] = None
            floor = Floor(position, record.hash, record.stamp)
            changes[floor_key(self.name)] = FLOORS.encode(floor)
            head = Head(record.sequence, record.hash)
            changes[trimmed_key(self.name, record.conversation)] = TRIMMED.encode(head)
            if record.sequence <= let_go[record.conversation]:
                changes |= {table.prefix + entry.post_id: None for table in (RECORDS, EXEMPTED)}
                use.remove(record)
                deleted += 1
        if trimmed:
            use.write(changes)
            raise_format(found, changes)  # a router of the first release would see only damage
        return changes, (trimmed, deleted)

    @property
    def _last_key(self) -> bytes:
        return feed_key(self.name, self.after + len(self.entries))

    def _still_holds(self, reader: Reader, found: Mapping[bytes, bytes]) -> bool:
        """Whether nobody has trimmed, restored or halted since the entries were read."""
        last, clock = found.get(self._last_key), found.get(DELETION_CLOCK.prefix)
        return (
            reader.floor.position == self.after
            and last is not None
            and FEEDS.decode(last) == self.entries[-1][0]
            and clock is not None
            and not DELETION_CLOCK.decode(clock).unconfirmed
        )

    def _trimmed_by_others(self, conversation: bytes, found: Mapping[bytes, bytes]) -> int:
        """The sequence number up to which no other member's feed has this conversation."""
        keys = (
            trimmed_key(name, conversation)
            for name in self.members[conversation]
            if name != self.name
        )
        return min(TRIMMED.decode(found[key]).sequence if key in found else 0 for key in keys)


class Progress(Struct, frozen=True):
    """How far an agent says that it has come. Only a `taken` call says that this is `durable`."""

    position: int
    hash: bytes
    durable: bool


class NoteProgress(Struct, frozen=True):
    """Store how far some agents have come, by name. A place that is not in the feed is ignored."""

    progress: Mapping[str, Progress]
    time: int

    def keys(self) -> Sequence[bytes]:
        return [
            key
            for name, progress in self.progress.items()
            for key in (TAKEN.prefix + name.encode(), feed_key(name, progress.position))
        ]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, None]:
        changes = {}
        for name, progress in self.progress.items():
            entry = found.get(feed_key(name, progress.position))
            if progress.position and not (entry and FEEDS.decode(entry).hash == progress.hash):
                continue
            was = read(found, TAKEN, name.encode(), Taken())
            if (taken := self._next(was, progress)) != was:
                changes[TAKEN.prefix + name.encode()] = TAKEN.encode(taken)
        return changes, None

    def _next(self, was: Taken, progress: Progress) -> Taken:
        """A claim counts once a much later `hello` shows that no crash has taken it back."""
        position = progress.position
        if progress.durable:
            return Taken(max(position, was.position))
        if position < max(was.position, was.claimed):
            return Taken(min(position, was.position), position, self.time)
        if was.claimed <= was.position:
            return Taken(was.position, position, self.time)
        if self.time - was.claimed_at >= SETTLED_AFTER:
            return Taken(was.claimed, position, self.time)
        return was
