"""What a router stores about restores. Its other tables are in `schema.router`.

A restore puts a *mark* into every feed, at the place where the backup ends. The mark is no row of
`FEEDS`, because agents in link version 1 could not take it. The router sends it as a break instead.
"""

from msgspec import Struct

from ..kernel.tables import Table
from ..posts.identity import pack_name
from ..posts.post import NO_HASH, Head


class Restore(Struct, frozen=True, array_like=True):
    """One restore: the random `id` of its mark, the backup's latest `stamp`, and its own `time`."""

    id: bytes
    stamp: int
    time: int


class FeedEnd(Struct, frozen=True, array_like=True):
    """The last record that a backup had in one feed. An absent row means an empty feed."""

    position: int = 0
    hash: bytes = NO_HASH


RESTORES = Table("restores", list[Restore])  # all that this store has been through, oldest first
MARKED_ENDS = Table("marked-end", FeedEnd)  # by mark and padded name
MARKED_HEADS = Table("marked-head", Head)  # by mark, padded name and conversation


def marked_key(mark: bytes, name: str) -> bytes:
    """An agent's key in `MARKED_ENDS`, which is also how its keys in `MARKED_HEADS` begin."""
    return mark + pack_name(name)
