"""The transactions that revoke or replace a key, and add that to the log that agents read.

Every change of a key goes through `change_key`, whoever asks for it: the operator, an owner with a
reissue code, or a restore that carries over the changes of the store that it replaces.
"""

import hmac
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ..contract import Changes
from ..kernel.tables import number
from ..posts.hashing import digest, domain
from ..posts.identity import Card
from ..posts.key_change import KeyChange
from ..posts.post import Head
from ..posts.statement import Statement
from ..schema.keys import (
    KEY_LOG,
    KEY_LOG_END,
    REISSUE_CODES,
    REVOKED,
    LoggedChange,
    ReissueCode,
    RevokedKeys,
)
from ..schema.receipts import KEYS_SETTLED
from ..schema.router import CARDS, LAST_LOGINS, LOGINS, ROUND, STATEMENTS, LastLogin
from .formats import FORMAT_KEYS, raise_format
from .log import read
from .registry import last_link_version

_CODE = domain("reissue")


def hash_code(code: str) -> bytes:
    return digest(_CODE, code.strip().encode())


def change_keys(name: str) -> list[bytes]:
    """The rows that `change_key` needs to have been read."""
    tables = CARDS, REVOKED, LOGINS, LAST_LOGINS
    return [KEY_LOG_END.prefix, ROUND.prefix, *(table.prefix + name.encode() for table in tables)]


def change_key(
    found: Mapping[bytes, bytes], change: KeyChange, time: int
) -> dict[bytes, bytes | None]:
    """The rows to write for a change. There are none if it has been made already.

    A revoked card goes on holding its name, so that nobody else can register that. A replacement
    takes the name only from a revoked card, and only if it is not revoked itself.
    """
    old = Card.stored(change.revoked)
    name = old.name.encode()
    was = read(found, REVOKED, name, RevokedKeys())
    revoked = was if was.include(old) else RevokedKeys((*was.cards, old.encoded))
    holder = before = Card.stored(read(found, CARDS, name, old.encoded))
    new = Card.stored(change.replacement) if change.replacement else None
    if new and revoked.include(holder) and not revoked.include(new):
        holder = new
    if revoked is was and holder is before:
        return {}
    since = (was.since or time) if revoked.include(holder) else None
    end = change.after(read(found, KEY_LOG_END, b"", Head()))
    changes: dict[bytes, bytes | None] = {
        CARDS.prefix + name: CARDS.encode(holder.encoded),
        REVOKED.prefix + name: REVOKED.encode(RevokedKeys(revoked.cards, since)),
        KEY_LOG.prefix + number(end.sequence): KEY_LOG.encode(LoggedChange(change, end.hash)),
        KEY_LOG_END.prefix: KEY_LOG_END.encode(end),
    }
    if revoked.include(before):  # what it said of itself goes with it, and so does any code
        changes[REISSUE_CODES.prefix + name] = None
        changes |= {table.prefix + name: None for table in STATEMENTS.values()}
        changes |= _log_out(found, name)
    return changes


def _log_out(found: Mapping[bytes, bytes], name: bytes) -> dict[bytes, bytes]:
    """Note a login later than any so far, at which even a router of the first release hangs up."""
    serial = read(found, ROUND, b"", 0) + 1, 0
    last = LastLogin(last_link_version(found, name), serial)
    return {
        ROUND.prefix: ROUND.encode(serial[0]),
        LOGINS.prefix + name: LOGINS.encode(serial),
        LAST_LOGINS.prefix + name: LAST_LOGINS.encode(last),
    }


class ChangeKey(Struct, frozen=True):
    """Make a change at the router's `time`. Gives whether it was news."""

    change: KeyChange
    time: int

    def keys(self) -> Sequence[bytes]:
        return [*FORMAT_KEYS, *change_keys(Card.stored(self.change.revoked).name)]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool]:
        if changes := change_key(found, self.change, self.time):
            raise_format(found, changes)
        return changes, bool(changes)


class RevokeName(Struct, frozen=True):
    """Revoke whichever key has a name. Gives its card and whether that was news, if it has one."""

    name: str
    time: int

    def keys(self) -> Sequence[bytes]:
        return [*FORMAT_KEYS, *change_keys(self.name)]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, tuple[Card, bool] | None]:
        key = self.name.encode()
        if not (card := read(found, CARDS, key, b"")):
            return {}, None
        changes, news = ChangeKey(KeyChange(card), self.time).apply(found)
        changes = {**changes, REISSUE_CODES.prefix + key: None, **_settle(key)}
        return changes, (Card.stored(card), news)


class KeepCode(Struct, frozen=True):
    """Store a name's reissue code. Gives whether its key is revoked, or None if it has none."""

    name: str
    code: ReissueCode

    def keys(self) -> Sequence[bytes]:
        return [table.prefix + self.name.encode() for table in (CARDS, REVOKED)]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool | None]:
        key = self.name.encode()
        if CARDS.prefix + key not in found:
            return {}, None
        revoked = read(found, REVOKED, key, RevokedKeys()).since is not None
        return {REISSUE_CODES.prefix + key: REISSUE_CODES.encode(self.code)}, revoked


Claimed = Literal["claimed", "key-revoked", "reissue-invalid"]


class ClaimName(Struct, frozen=True):
    """Spend a reissue code: give its name to `card`, and revoke the key that had the name."""

    card: Card
    code: bytes  # its hash
    capabilities: Statement | None
    time: int

    def keys(self) -> Sequence[bytes]:
        name = self.card.name
        return [*FORMAT_KEYS, *change_keys(name), REISSUE_CODES.prefix + name.encode()]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Claimed]:
        card, key = self.card, self.card.name.encode()
        holder = read(found, CARDS, key, b"")
        if read(found, REVOKED, key, RevokedKeys()).include(card):
            return {}, "key-revoked"
        if holder == card.encoded:
            return {}, "claimed"  # a repeat, after a reply that was lost
        code = read(found, REISSUE_CODES, key, ReissueCode(b"", 0))
        if not (holder and hmac.compare_digest(code.hash, self.code) and self.time <= code.expires):
            return {}, "reissue-invalid"
        if Card.stored(holder).signing_key == card.signing_key:
            return {}, "key-revoked"  # it would be, by this very claim
        changes = change_key(found, KeyChange(holder, card.encoded), self.time)
        if self.capabilities:
            table, serial = STATEMENTS["capabilities"], (read(found, ROUND, b"", 0) + 1, 0)
            changes[table.prefix + key] = table.encode(self.capabilities)
            changes[LAST_LOGINS.prefix + key] = LAST_LOGINS.encode(LastLogin(2, serial))
        raise_format(found, changes)
        return changes | _settle(key), "claimed"


def _settle(name: bytes) -> dict[bytes, bytes | None]:
    return {KEYS_SETTLED.prefix + name: KEYS_SETTLED.encode(True)}
