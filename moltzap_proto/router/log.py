"""The transactions with which a router writes to its store.

Each one names the keys that it reads, and then turns the rows found there into changes. Time,
sequence numbers and feed positions all come from those rows and never from a router's memory, so
any number of routers can share one store.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct, structs

from ..contract import Changes
from ..kernel.tables import Table, damaged
from ..link.keys import KEY_REVOKED
from ..link.messages import Refusal
from ..posts.identity import Card
from ..posts.post import Head, Post
from ..posts.record import Record, next_head
from ..posts.statement import Statement
from ..schema.keys import REVOKED, RevokedKeys
from ..schema.migration import MARK
from ..schema.receipts import RECEIPT_SECRET, REGISTRATION_CLOSED
from ..schema.router import (
    CARDS,
    CLOCK,
    FEEDS,
    HEADS,
    LAST_LOGINS,
    LOGINS,
    MEMBERS,
    NO_SERIAL,
    POSITIONS,
    RECORDS,
    RECOUNT,
    ROUND,
    SCHEMA,
    STATEMENTS,
    USE,
    FeedEntry,
    LastLogin,
    LatestTime,
    Serial,
    feed_key,
)
from .invites import ShownInvite
from .quota import QUOTA_EXCEEDED, QuotaCheck, quota_keys
from .tally import Tally
from .use import UseCounts, read_clock

T = TypeVar("T")


def read(found: Mapping[bytes, bytes], table: Table[T], key: bytes, default: T) -> T:
    """The row under `key` among those that were `found`, or `default` if there is none."""
    data = found.get(table.prefix + key)
    return default if data is None else table.decode(data)


def _statement_key(statement: Statement) -> bytes:
    return STATEMENTS[statement.kind].prefix + statement.name.encode()


class Open(Struct, frozen=True):
    """Mark a new store as this router's. Gives the store's router id and its time.

    A store that has no secret for its registration receipts is given `secret`.
    """

    router_id: str
    secret: bytes

    def keys(self) -> Sequence[bytes]:
        return [MARK.prefix, CLOCK.prefix, RECEIPT_SECRET.prefix]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, tuple[str, int]]:
        if found and MARK.prefix not in found:
            raise damaged("the router's id is missing")
        mark = read(found, MARK, b"", SCHEMA.new_mark(self.router_id))
        SCHEMA.check(mark)
        changes = {} if MARK.prefix in found else {MARK.prefix: MARK.encode(mark)}
        if RECEIPT_SECRET.prefix not in found:
            changes[RECEIPT_SECRET.prefix] = RECEIPT_SECRET.encode(self.secret)
        return changes, (mark.owner, read(found, CLOCK, b"", LatestTime()).time)


def closed_refusal(found: Mapping[bytes, bytes]) -> Refusal | None:
    """The refusal of a new name, if a restore has closed registration."""
    if not read(found, REGISTRATION_CLOSED, b"", False):
        return None
    detail = (
        "this router was restored from a backup, and takes no new names until the old ones have "
        "come back; ask its operator to run: moltzap admin reopen"
    )
    return Refusal("registration-closed", detail)


class RegisterName(Struct, frozen=True):
    """Give a free name to a card. Gives whether the name is now that card's.

    If the `invite` has been used meanwhile, at this router or another, it gives the refusal.
    """

    card: Card
    capabilities: Statement | None = None
    invite: ShownInvite | None = None

    def keys(self) -> Sequence[bytes]:
        keys = [CARDS.prefix + self.card.name.encode(), REGISTRATION_CLOSED.prefix]
        return keys + ([self.invite.key] if self.invite else [])

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool | Refusal]:
        key = CARDS.prefix + self.card.name.encode()
        if key in found:
            return {}, CARDS.decode(found[key]) == self.card.encoded
        if refusal := closed_refusal(found):
            return {}, refusal
        changes = {key: CARDS.encode(self.card.encoded)}
        if self.invite:
            if refusal := self.invite.refusal(found):
                return {}, refusal
            self.invite.spend(found, changes)
        if statement := self.capabilities:
            changes[_statement_key(statement)] = STATEMENTS[statement.kind].encode(statement)
        return changes, True


class Checked(Struct, frozen=True):
    """A post whose size, signature and membership are right.

    Its `version` is that of the link which brought it. In version 1 no post can be rejected.
    """

    post: Post
    members: Mapping[str, Card]
    version: int = 2
    follows: bytes | None = None  # the id of a post without which this one is left out

    def is_barred(self, revoked: Mapping[str, RevokedKeys]) -> bool:
        """Whether its author's key is revoked, or that of its one peer, if it can be rejected."""
        direct = len(self.members) == 2 and self.version >= 2
        names = self.members if direct else (self.post.author,)
        return any(name in revoked and revoked[name].include(self.members[name]) for name in names)


class Stated(Struct, frozen=True):
    """A statement, and the card whose key has signed it."""

    statement: Statement
    card: Card


class Login(Struct, frozen=True):
    """An agent's `hello`. Only a router that shares its store gives the challenge's `serial`."""

    name: str
    version: int
    serial: Serial | None


class Advanced(Struct, frozen=True):
    """What an `Advance` did.

    `records` are the new ones in each agent's feed, and `positions` say where those feeds end.
    `logins` has the latest challenge that each joining agent has answered, at any router.
    `held` has those of the `doubtful` post ids that are in the log. `left_out` says, by their
    ids, why some of the posts were not appended. `uncounted` says that a quota needs a recount.
    `revoked` has the revoked keys of the agents concerned, if they have any.
    """

    time: int
    appended: int
    records: dict[str, list[Record]]
    positions: dict[str, int]
    round: int
    logins: dict[str, Serial]
    held: set[bytes]
    tally: Tally
    left_out: dict[bytes, str]
    uncounted: bool
    revoked: dict[str, RevokedKeys]


class Advance(Struct, frozen=True):
    """Append the posts that are new, and then promise the time to the agents who `sync`.

    It also keeps the `statements` that are newer than the stored ones, and notes the logins of the
    agents who are `joining`. On a shared store it can open a round of challenges.
    """

    posts: Sequence[Checked]
    syncing: Sequence[str]
    wall_time: int
    challenging: bool = False
    joining: Sequence[Login] = ()
    statements: Sequence[Stated] = ()
    doubtful: Sequence[bytes] = ()  # the ids of posts that will be rejected unless they are held
    tally: Tally = Tally()
    quota: int | None = None
    notes: Mapping[bytes, bytes] = {}  # rows to write as they are

    def keys(self) -> Sequence[bytes]:
        keys = [CLOCK.prefix, self.tally.key]
        for agent in map(str.encode, self._agents()):
            keys += (POSITIONS.prefix + agent, REVOKED.prefix + agent)
        for checked in self.posts:
            post = checked.post
            keys += (RECORDS.prefix + post.id, HEADS.prefix + post.conversation)
            keys.append(USE.prefix + post.author.encode())
            if checked.follows:
                keys.append(RECORDS.prefix + checked.follows)
        if self.quota:
            keys.append(RECOUNT.prefix)
            keys += quota_keys((checked.post, checked.version < 2) for checked in self.posts)
        if self.challenging:
            keys.append(ROUND.prefix)
        for login in self.joining:
            keys.append(LOGINS.prefix + login.name.encode())
        for stated in self.statements:
            keys += (_statement_key(stated.statement), REVOKED.prefix + stated.card.name.encode())
        for id in self.doubtful:
            keys.append(RECORDS.prefix + id)
        return list(dict.fromkeys(keys))

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Advanced]:
        clock = read_clock(found)
        use = UseCounts(found, clock)
        # A time that a sync has promised is closed, so a new record needs a later one.
        time = max(self.wall_time, clock.time + (clock.promised and bool(self.posts)))
        positions, revoked = self._read_agents(found)
        heads: dict[bytes, Head] = {}
        records: dict[str, list[Record]] = {}
        changes = dict(self.notes)
        tally = self.tally.next(found, changes)
        quota = QuotaCheck(self.quota, time, use, found, changes) if self.quota else None
        left_out: dict[bytes, str] = {}
        appended = 0
        for checked in self.posts:
            post, key = checked.post, RECORDS.prefix + checked.post.id
            if key in found or key in changes:
                continue
            if revoked and checked.is_barred(revoked):
                left_out[post.id] = KEY_REVOKED
                continue
            earlier = checked.follows and RECORDS.prefix + checked.follows
            if earlier and earlier not in found and earlier not in changes:
                left_out[post.id] = "out-of-order"
                continue
            if quota and not quota.admits(post, trickles=checked.version < 2):
                left_out[post.id] = QUOTA_EXCEEDED
                continue
            appended += 1
            left_out.pop(post.id, None)  # another connection may have brought it too, in vain
            use.add(post.author, len(post.encoded))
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
        changes[CLOCK.prefix] = CLOCK.encode(structs.replace(clock, time=time, promised=promised))
        use.write(changes)
        self._keep_statements(found, changes)
        round, logins = self._log_in(found, changes)
        held = set()
        for id in self.doubtful:
            if (key := RECORDS.prefix + id) in found or key in changes:
                held.add(id)
        uncounted = bool(quota and self.posts and not use.recount.done)
        return changes, Advanced(
            time,
            appended,
            records,
            positions,
            round,
            logins,
            held,
            tally,
            left_out,
            uncounted,
            revoked,
        )

    def _keep_statements(self, found: Mapping[bytes, bytes], changes: dict[bytes, bytes]) -> None:
        for stated in self.statements:
            statement = stated.statement
            if read(found, REVOKED, statement.name.encode(), RevokedKeys()).include(stated.card):
                continue  # or it could outrank all that the name's next key will say
            table, key = STATEMENTS[statement.kind], _statement_key(statement)
            held = changes.get(key) or found.get(key)
            if held is None or table.decode(held).version < statement.version:
                changes[key] = table.encode(statement)

    def _log_in(
        self, found: Mapping[bytes, bytes], changes: dict[bytes, bytes]
    ) -> tuple[int, dict[str, Serial]]:
        round = 0
        if self.challenging:
            round = read(found, ROUND, b"", 0) + 1
            changes[ROUND.prefix] = ROUND.encode(round)
        logins: dict[str, Serial] = {}
        for login in self.joining:
            key = login.name.encode()
            latest = logins.get(login.name) or read(found, LOGINS, key, NO_SERIAL)
            if login.serial and login.serial > latest:
                latest = login.serial
                changes[LOGINS.prefix + key] = LOGINS.encode(latest)
            if login.serial in (None, latest):  # otherwise it is stale, and will be refused
                last = LastLogin(login.version, latest)
                changes[LAST_LOGINS.prefix + key] = LAST_LOGINS.encode(last)
            logins[login.name] = latest
        return round, logins

    def _read_agents(
        self, found: Mapping[bytes, bytes]
    ) -> tuple[dict[str, int], dict[str, RevokedKeys]]:
        """Where each agent's feed ends, and the revoked keys of those who have any."""
        positions, revoked = {}, {}
        for name in self._agents():
            key = name.encode()
            positions[name] = read(found, POSITIONS, key, 0)
            if data := found.get(REVOKED.prefix + key):
                revoked[name] = REVOKED.decode(data)
        return positions, revoked

    def _agents(self) -> Iterable[str]:
        """Everyone whose feed this concerns, once each."""
        names: dict[str, object] = dict.fromkeys(self.syncing)
        for checked in self.posts:
            names.update(checked.members)
        return names
