"""Marking a store that has gone back to an earlier state, so that its agents can heal."""

from collections.abc import Callable, Iterable

from msgspec import structs

from ..kernel.tables import damaged
from ..posts.identity import Card
from ..schema.restores import MARKED_ENDS, MARKED_HEADS, RESTORES, FeedEnd, Restore, marked_key
from ..schema.router import CLOCK, FEEDS, HEADS, MEMBERS, POSITIONS, feed_key
from .formats import FORMAT_KEYS, raise_format
from .use import read_clock

MARK_SIZE = 16


def mark_store(
    rows: Callable[[bytes], Iterable[tuple[bytes, bytes]]], id: bytes, time: int
) -> dict[bytes, bytes]:
    """The rows to write, all at once, to put a mark at the end of every feed.

    `rows(prefix)` gives the store's rows whose keys begin so, and nothing else may write meanwhile.
    `id` is `MARK_SIZE` random bytes. `time` is in Unix milliseconds: the present, or the latest
    time of the store that is replaced if that is later.
    """

    def row(key: bytes) -> bytes:
        if (data := dict(rows(key)).get(key)) is None:
            raise damaged(f"a row of {key.partition(b'/')[0].decode()} is missing")
        return data

    found = {key: data for prefix in (*FORMAT_KEYS, RESTORES.prefix) for key, data in rows(prefix)}
    changes: dict[bytes, bytes] = {}
    for key, data in list(rows(POSITIONS.prefix)):
        name, position = key.removeprefix(POSITIONS.prefix).decode(), POSITIONS.decode(data)
        end = FeedEnd(position, FEEDS.decode(row(feed_key(name, position))).hash)
        changes[MARKED_ENDS.prefix + marked_key(id, name)] = MARKED_ENDS.encode(end)
    heads = {key.removeprefix(HEADS.prefix): data for key, data in rows(HEADS.prefix)}
    for key, data in rows(MEMBERS.prefix):
        conversation = key.removeprefix(MEMBERS.prefix)
        for card in MEMBERS.decode(data):
            place = marked_key(id, Card.stored(card).name) + conversation
            changes[MARKED_HEADS.prefix + place] = heads[conversation]
    clock = read_clock(found)
    restore = Restore(id, clock.time, max(time, clock.time))
    earlier = RESTORES.decode(found[RESTORES.prefix]) if RESTORES.prefix in found else []
    changes[RESTORES.prefix] = RESTORES.encode([*earlier, restore])
    changes[CLOCK.prefix] = CLOCK.encode(structs.replace(clock, time=restore.time, promised=True))
    raise_format(found, changes)
    return changes
