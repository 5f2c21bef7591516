"""The router's log with every post opened, for the invariants and the liars to read.

It shows what someone would see who held the router's disk and every agent's secret.

After a restore, `conversations` and `feeds` are those of the restored store. The other indexes keep
the lost records too, since agents hold them.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from moltzap_proto.kernel.tables import Table
from moltzap_proto.posts.identity import Card, Fault, Identity
from moltzap_proto.posts.post import Head, Post, Role, close_key, parse_post
from moltzap_proto.posts.record import Record
from moltzap_proto.posts.resend import find_original
from moltzap_proto.router.log import read
from moltzap_proto.schema.keys import KEY_LOG
from moltzap_proto.schema.restores import RESTORES
from moltzap_proto.schema.router import CLOCK, HEADS, RECORDS, LatestTime
from moltzap_proto.schema.trimming import FLOORS

from .world.happenings import Happening, Replaced, Stored
from .world.world import World

T = TypeVar("T")


def rows_of(table: Table[T], rows: Mapping[bytes, bytes | None]) -> list[T]:
    """One table's rows, out of a disk's or a commit's."""
    prefix = table.prefix
    return [table.decode(row) for key, row in rows.items() if row and key.startswith(prefix)]


def floors_in(changes: Mapping[bytes, bytes | None]) -> dict[str, int]:
    """By agent, the position up to which a router's commit has trimmed its feed."""
    return {
        key.removeprefix(FLOORS.prefix).decode(): FLOORS.decode(row).position
        for key, row in changes.items()
        if row and key.startswith(FLOORS.prefix)
    }


class Entry:
    """One record of the log, with its post parsed and, on demand, opened.

    It is `forked` if its post vouches for a history that the log did not hold before it.
    """

    def __init__(self, log: "RouterLog", record: Record, earlier: list["Entry"]) -> None:
        self._log = log
        self.record = record
        self.post = post = parse_post(record.post)
        self.author = post.author
        self.stamp = record.stamp
        self.previous = earlier[-1] if earlier else None
        self.restores = len(log.restores)  # how many had been made when it was logged
        self.cards: dict[str, Card] = (
            earlier[0].cards
            if earlier
            else {card.name: card for card in map(Card.stored, record.cards or ())}
        )
        self.members: tuple[str, ...] = earlier[0].members if earlier else tuple(self.cards)
        seen = post.seen.sequence
        self.forked = post.seen != (earlier[seen - 1].head if 0 < seen <= len(earlier) else Head())
        self._keys: dict[str, bytes | None] = {}  # by reader
        self._bodies: dict[bytes | None, bytes | None] = {}  # by the key that was tried

    def __str__(self) -> str:
        return f"record {self.record.sequence} of {','.join(self.members)} (by {self.author})"

    @property
    def head(self) -> Head:
        return Head(self.record.sequence, self.record.hash)

    @property
    def request(self) -> "Entry | None":
        """The post that an answer or a close names."""
        return self._log.by_id.get(self.post.request)

    @cached_property
    def message_id(self) -> str:
        """The id under which hosts see it, which for a resent message is its first post's."""
        plain = self.post.role is Role.MESSAGE and self.body
        original = find_original(self.post, self.body or b"") if plain else None
        return (original.post if original else self.post).formatted_id

    @property
    def is_lost(self) -> bool:
        """Whether a restore has taken it out of the log."""
        chain = self._log.conversations.get(self.record.conversation, [])
        return self not in chain[self.record.sequence - 1 : self.record.sequence]

    @property
    def has_revoked_key(self) -> bool:
        """Whether a key in its conversation has been revoked by now."""
        return not self._log.revoked.keys().isdisjoint(self.cards.values())

    @cached_property
    def key(self) -> bytes | None:
        """The content key, if anyone at all can come by it."""
        if self.post.role is Role.CLOSE:
            request_key = self.request and self.request.key
            return close_key(request_key, self.post.nonce) if request_key else None
        return next(filter(None, map(self.key_for, self.post.wraps)), None)

    @cached_property
    def body(self) -> bytes | None:
        return self.opened_with(self.key)

    def opened_with(self, key: bytes | None) -> bytes | None:
        if key not in self._bodies:
            try:
                self._bodies[key] = self.post.open(key or b"")
            except Fault:
                self._bodies[key] = None
        return self._bodies[key]

    def key_for(self, reader: str) -> bytes | None:
        """The content key, if this agent's own wrap gives one that opens the post."""
        if reader in self.cards and reader not in self._keys:
            self._keys[reader] = self._unwrap(reader)
        return self._keys.get(reader)

    def _unwrap(self, reader: str) -> bytes | None:
        try:
            key = self.post.unwrap(self._log.holder(self.cards[reader]), self.cards[self.author])
        except Fault:
            return None
        return None if self.opened_with(key) is None else key


class RouterLog:
    """Follows the router's store, and indexes its records by post and by conversation.

    It begins with what is stored so far, and calls `on_entry` for each record after that.
    """

    def __init__(self, world: World, on_entry: Callable[[Entry], object] = id) -> None:
        self.entries: list[Entry] = []
        self.by_id: dict[bytes, Entry] = {}
        self.conversations: dict[bytes, list[Entry]] = {}
        self.feeds: dict[str, list[Entry]] = {}  # by agent
        self.restores: list[bytes] = []  # the mark of each, also those that a later one has undone
        self.revived = False  # whether a restore has brought back what an earlier one had lost
        self.revoked: dict[Card, int] = {}  # how many records had been logged by then
        self._replies: dict[tuple[bytes, bytes], list[Entry]] = {}
        self._identities: dict[tuple[str, bytes], Identity] = {}
        self._world = world
        self._routers = {router.name for router in world.routers}
        self._on_entry = on_entry
        self._read_store()
        world._observe_only(self._observe, Stored, Replaced)

    def identity(self, name: str) -> Identity:
        """The one that an agent's owner has now."""
        return self._identity(name, self._world.secrets[name])

    def identities(self, name: str) -> list[Identity]:
        """All that a name has had, oldest first."""
        return [self._identity(name, secret) for secret in self._world.all_secrets[name]]

    def holder(self, card: Card) -> Identity:
        return next(each for each in self.identities(card.name) if each.card == card)

    def signer(self, post: Post) -> Identity:
        """Which of its author's identities has sealed a post, whose signature may be spoilt."""
        *former, latest = self.identities(post.author)
        for identity in former:
            with suppress(Fault):
                post.unwrap(identity, identity.card) if post.wraps else post.verify(identity.card)
                return identity
        return latest

    def _identity(self, name: str, secret: bytes) -> Identity:
        if (name, secret) not in self._identities:
            self._identities[name, secret] = Identity(name, secret)
        return self._identities[name, secret]

    def replies(self, request: Entry, role: Role) -> list[Entry]:
        """The answers or the closes that name a request in its own conversation, in order."""
        named = self._replies.get((request.record.conversation, request.post.id), ())
        return [e for e in named if e.post.role is role and e.restores == request.restores]

    def stored_time(self) -> int:
        """The latest time that the router has stamped or promised."""
        return read(self._world.router.disk.rows, CLOCK, b"", LatestTime()).time

    def time(self) -> int:
        """The latest time that any router could stamp now."""
        walls = [int(router.clock.wall() * 1000) for router in self._world.routers]
        return max(self.stored_time(), *walls)

    def _observe(self, name: str, happening: Happening) -> None:
        if type(happening) is Stored and name in self._routers:
            for record in rows_of(RECORDS, happening.changes):
                self._on_entry(self._add(record))
            for logged in rows_of(KEY_LOG, happening.changes):
                self.revoked.setdefault(Card.stored(logged.change.revoked), len(self.entries))
        elif type(happening) is Replaced and name in self._routers:
            marks = read(self._world.router.disk.rows, RESTORES, b"", [])
            if marks and marks[-1].id not in self.restores:
                self.restores.append(marks[-1].id)
                self._go_back()

    def _read_store(self) -> None:
        self.conversations, self.feeds = {}, {}
        stored = rows_of(RECORDS, self._world.router.disk.rows)
        for record in sorted(stored, key=lambda record: (record.stamp, record.sequence)):
            self._add(record)

    def _go_back(self) -> None:
        """Keep the chains that end in the restored store's heads."""
        by_hash, kept = {entry.record.hash: entry for entry in self.entries}, set()
        for head in rows_of(HEADS, self._world.router.disk.rows):
            entry = by_hash.get(head.hash)
            if entry is None:  # an earlier restore had lost it before this log began
                self._read_store()
                return
            while entry:
                self.revived |= entry.is_lost
                kept.add(entry)
                entry = entry.previous
        self.conversations, self.feeds = {}, {}
        for entry in self.entries:
            if entry in kept:
                self.conversations.setdefault(entry.record.conversation, []).append(entry)
                for name in entry.members:
                    self.feeds.setdefault(name, []).append(entry)

    def _add(self, record: Record) -> Entry:
        conversation = self.conversations.setdefault(record.conversation, [])
        entry = Entry(self, record, conversation)
        conversation.append(entry)
        self.entries.append(entry)
        for name in entry.members:
            self.feeds.setdefault(name, []).append(entry)
        self.by_id.setdefault(entry.post.id, entry)
        if entry.post.role is not Role.MESSAGE:
            self._replies.setdefault((record.conversation, entry.post.request), []).append(entry)
        return entry
