"""The router's rows, and the transactions that assign time, sequence numbers and positions.

All three come from rows read inside the transaction and never from a router's memory, so any
number of routers can share one store.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from ..contract import Changes
from ..kernel.tables import Table, damaged
from ..posts.identity import Card
from ..posts.post import Head, Post
from ..posts.record import Record, next_head
from ..schema.migration import MARK
from ..schema.router import (
    CARDS,
    CLOCK,
    FEEDS,
    HEADS,
    LOGINS,
    MEMBERS,
    NO_SERIAL,
    POSITIONS,
    RECORDS,
    ROUND,
    SCHEMA,
    Clock,
    FeedEntry,
    Serial,
    feed_key,
)

T = TypeVar("T")


def read(found: Mapping[bytes, bytes], table: Table[T], key: bytes, default: T) -> T:
    data = found.get(table.prefix + key)
    return default if data is None else table.decode(data)


class Open(Struct, frozen=True):
    """Mark a new store as this router's. Gives the store's router id and its time."""

    router_id: str

    def keys(self) -> Sequence[bytes]:
        return [MARK.prefix, CLOCK.prefix]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, tuple[str, int]]:
        if found and MARK.prefix not in found:
            raise damaged("the router's id is missing")
        mark = read(found, MARK, b"", SCHEMA.new_mark(self.router_id))
        SCHEMA.check(mark)
        changes = {} if MARK.prefix in found else {MARK.prefix: MARK.encode(mark)}
        return changes, (mark.owner, read(found, CLOCK, b"", Clock()).time)


class RegisterName(Struct, frozen=True):
    """Give a free name to a card. Gives whether the name is now that card's."""

    card: Card

    def keys(self) -> Sequence[bytes]:
        return [CARDS.prefix + self.card.name.encode()]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool]:
        (key,) = self.keys()
        if key in found:
            return {}, CARDS.decode(found[key]) == self.card.encoded
        return {key: CARDS.encode(self.card.encoded)}, True


class Checked(Struct, frozen=True):
    """A post whose size, signature and membership are right."""

    post: Post
    members: Mapping[str, Card]


class Advanced(Struct, frozen=True):
    """`records` are the new ones in each agent's feed, and `positions` where those feeds end."""

    time: int
    appended: int
    records: dict[str, list[Record]]
    positions: dict[str, int]
    round: int
    logins: dict[str, Serial]


class Advance(Struct, frozen=True):
    """Append the posts that are new, and then promise the time to the agents who `sync`.

    On a shared store it also opens a round of challenges, and seats the agents who are `joining`.
    """

    posts: Sequence[Checked]
    syncing: Sequence[str]
    wall_time: int
    challenging: bool = False
    joining: Sequence[tuple[str, Serial]] = ()

    def keys(self) -> Sequence[bytes]:
        keys = [CLOCK.prefix, *(POSITIONS.prefix + name.encode() for name in self._agents())]
        for checked in self.posts:
            keys += (RECORDS.prefix + checked.post.id, HEADS.prefix + checked.post.conversation)
        if self.challenging:
            keys.append(ROUND.prefix)
        keys += (LOGINS.prefix + name.encode() for name, _ in self.joining)
        return list(dict.fromkeys(keys))

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Advanced]:
        clock = read(found, CLOCK, b"", Clock())
        time = max(self.wall_time, clock.time + (clock.promised and bool(self.posts)))
        positions = {name: read(found, POSITIONS, name.encode(), 0) for name in self._agents()}
        heads: dict[bytes, Head] = {}
        records: dict[str, list[Record]] = {}
        changes: dict[bytes, bytes] = {}
        appended = 0
        for checked in self.posts:
            post, key = checked.post, RECORDS.prefix + checked.post.id
            if key in found or key in changes:
                continue
            appended += 1
            conversation = post.conversation
            previous = heads.get(conversation) or read(found, HEADS, conversation, Head())
            head = heads[conversation] = next_head(previous, time, post.id)
            cards = None
            if head.sequence == 1:
                cards = [card.encoded for card in checked.members.values()]
                changes[MEMBERS.prefix + conversation] = MEMBERS.encode(cards)
            record = Record(conversation, head.sequence, time, head.hash, post.encoded, cards)
            changes[key] = RECORDS.encode(record)
            entry = FEEDS.encode(FeedEntry(post.id, head.hash, record.size))
            for name in checked.members:
                positions[name] += 1
                changes[feed_key(name, positions[name])] = entry
                records.setdefault(name, []).append(record)
        for conversation, head in heads.items():
            changes[HEADS.prefix + conversation] = HEADS.encode(head)
        for name in records:
            changes[POSITIONS.prefix + name.encode()] = POSITIONS.encode(positions[name])
        promised = bool(self.syncing) or (clock.promised and time == clock.time)
        changes[CLOCK.prefix] = CLOCK.encode(Clock(time, promised))
        return changes, Advanced(time, appended, records, positions, *self._log_in(found, changes))

    def _log_in(
        self, found: Mapping[bytes, bytes], changes: dict[bytes, bytes]
    ) -> tuple[int, dict[str, Serial]]:
        round = 0
        if self.challenging:
            round = read(found, ROUND, b"", 0) + 1
            changes[ROUND.prefix] = ROUND.encode(round)
        logins: dict[str, Serial] = {}
        for name, serial in self.joining:
            held = logins.get(name) or read(found, LOGINS, name.encode(), NO_SERIAL)
            logins[name] = max(held, serial)
            changes[LOGINS.prefix + name.encode()] = LOGINS.encode(logins[name])
        return round, logins

    def _agents(self) -> Sequence[str]:
        names = dict.fromkeys(self.syncing)
        for members in {
            checked.post.conversation: checked.members for checked in self.posts
        }.values():
            names.update(dict.fromkeys(members))
        return list(names)
