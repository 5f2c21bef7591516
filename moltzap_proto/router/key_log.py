"""The transaction that revokes or replaces a key, and adds that to the log that agents read.

Every change of a key goes through `ChangeKey`, whoever asks for it: the operator, an owner with a
reissue code, or a restore that carries over the changes of the store that it replaces.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ..contract import Changes
from ..kernel.tables import number
from ..posts.hashing import digest, domain
from ..posts.identity import Card
from ..posts.post import Head
from ..schema.keys import (
    KEY_LOG,
    KEY_LOG_END,
    REISSUE_CODES,
    REVOKED,
    KeyChange,
    LoggedChange,
    RevokedKeys,
)
from ..schema.router import CARDS, STATEMENTS
from .log import read

_CHANGE = domain("key-change")


def change_keys(name: str) -> list[bytes]:
    """The rows that `change_key` needs to have been read."""
    return [KEY_LOG_END.prefix, CARDS.prefix + name.encode(), REVOKED.prefix + name.encode()]


def change_key(found: Mapping[bytes, bytes], change: KeyChange, time: int) -> Changes:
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
    end = read(found, KEY_LOG_END, b"", Head())
    end = Head(end.sequence + 1, digest(_CHANGE, end.hash, old.encoded, change.replacement or b""))
    changes: dict[bytes, bytes | None] = {
        CARDS.prefix + name: CARDS.encode(holder.encoded),
        REVOKED.prefix + name: REVOKED.encode(RevokedKeys(revoked.cards, since)),
        KEY_LOG.prefix + number(end.sequence): KEY_LOG.encode(LoggedChange(change, end.hash)),
        KEY_LOG_END.prefix: KEY_LOG_END.encode(end),
    }
    if revoked.include(before):  # what it said of itself goes with it, and so does any code
        changes |= {table.prefix + name: None for table in (REISSUE_CODES, *STATEMENTS.values())}
    return changes


class ChangeKey(Struct, frozen=True):
    """Make a change at the router's `time`. Gives whether it was news."""

    change: KeyChange
    time: int

    def keys(self) -> Sequence[bytes]:
        return change_keys(Card.stored(self.change.revoked).name)

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool]:
        changes = change_key(found, self.change, self.time)
        return changes, bool(changes)
