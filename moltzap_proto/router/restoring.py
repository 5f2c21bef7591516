"""What turns the rows of a backup into a store that routers can run on.

A restore marks every feed, so that agents heal. It must also not undo what keeps people out: the
keys that were revoked since the backup, and the codes that were spent or withdrawn since.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from msgspec import Struct

from ..admin.base import AdminError
from ..contract import Changes, Entropy
from ..posts.identity import Card
from ..schema.invites import INVITES
from ..schema.keys import KEY_LOG, REISSUE_CODES
from ..schema.migration import MARK
from ..schema.receipts import (
    KEYS_LOST,
    KEYS_SETTLED,
    RECEIPT_SECRET,
    REGISTRATION_CLOSED,
    SECRET_SIZE,
)
from ..schema.router import CARDS, CLOCK, PRESENCE, SCHEMA, TALLIES, LatestTime
from .key_log import change_key, change_keys
from .log import read
from .marking import MARK_SIZE, mark_store

# Gives a store's rows whose keys begin with a prefix, in order.
ReadRows: TypeAlias = Callable[[bytes], Iterable[tuple[bytes, bytes]]]


class Summary(Struct, frozen=True):
    """Whose store this is, the latest `time` that it has seen, and how many `agents` it has."""

    router_id: str
    time: int
    agents: int
    checks_receipts: bool


class Kept(Struct, frozen=True):
    """What a restore takes over from the store that it replaces."""

    summary: Summary
    rows: dict[bytes, bytes]
    invites: frozenset[bytes]  # the keys of those that it still has

    def why_unfit(self, backup: Summary) -> str | None:
        """Why the replaced store cannot tell what was revoked since this backup, if it cannot."""
        if self.summary.router_id != backup.router_id:
            return f"is the store of another router, {self.summary.router_id}"
        return "is older than the backup" if self.summary.time < backup.time else None


def summarise(rows: ReadRows) -> Summary:
    """Raises a `MoltZapError` unless these are the rows of a router that this version can run."""
    found = _load(rows, [MARK.prefix, CLOCK.prefix, RECEIPT_SECRET.prefix])
    if MARK.prefix not in found:
        raise AdminError("no-store", "no router has run on it")
    mark = MARK.decode(found[MARK.prefix])
    SCHEMA.check(mark)
    time, agents = read(found, CLOCK, b"", LatestTime()).time, sum(1 for _ in rows(CARDS.prefix))
    return Summary(mark.owner, time, agents, RECEIPT_SECRET.prefix in found)


def keep_from(replaced: ReadRows) -> Kept:
    """Read all that is needed of the store that is about to be replaced."""
    tables = (KEY_LOG, KEYS_LOST, KEYS_SETTLED, RECEIPT_SECRET)
    rows = {key: data for table in tables for key, data in replaced(table.prefix)}
    return Kept(summarise(replaced), rows, frozenset(key for key, _ in replaced(INVITES.prefix)))


def restore_store(rows: ReadRows, kept: Kept | None, time: int, entropy: Entropy) -> Changes:
    """The changes to make, all at once, to a copy of a backup. Nothing else may write meanwhile.

    `kept` is from the same router's replaced store, or None if its revocations are lost. `time` is
    the present, in Unix milliseconds.
    """
    time = max(time, kept.summary.time) if kept else time
    changes: dict[bytes, Any] = dict(mark_store(rows, entropy(MARK_SIZE), time))
    changes[REGISTRATION_CLOSED.prefix] = REGISTRATION_CLOSED.encode(True)
    if not _load(rows, [RECEIPT_SECRET.prefix]):  # the backup is of a router of the first release
        changes[RECEIPT_SECRET.prefix] = RECEIPT_SECRET.encode(entropy(SECRET_SIZE))
    for key, data in kept.rows.items() if kept else ():
        if key.startswith(KEY_LOG.prefix):
            change = KEY_LOG.decode(data).change
            found = _load(rows, change_keys(Card.stored(change.revoked).name))
            changes.update(change_key(ChainMap(changes, found), change, time))
        else:
            changes[key] = data
    # Any code that works once may have been spent since the backup.
    for key, data in rows(INVITES.prefix):
        withdrawn = kept is not None and key not in kept.invites
        if withdrawn or INVITES.decode(data).single_use:
            changes[key] = None
    changes |= {key: None for key, _ in rows(REISSUE_CODES.prefix)}
    if not kept:  # then only receipts can tell of the keys that came after the backup
        changes |= {key: None for key, _ in rows(KEYS_SETTLED.prefix)}
    # Without its tally, a router that is still running commits nothing for its old connections.
    changes |= {key: None for table in (TALLIES, PRESENCE) for key, _ in rows(table.prefix)}
    return changes


def _load(rows: ReadRows, keys: Iterable[bytes]) -> dict[bytes, bytes]:
    return {key: data for wanted in keys for key, data in rows(wanted) if key == wanted}
