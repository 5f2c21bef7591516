"""Reading the messages of all of an address's conversations as one history.

Members do not all trust a new key at the same moment, so an old conversation and a new one can be
in use side by side. Their messages are merged by the router's stamps.
"""

import heapq
import re
from collections.abc import Sequence
from typing import NamedTuple

from .. import codec
from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.paging import bad_cursor
from ..kernel.tables import END, number
from ..limits import MAX_PAGE
from ..schema.endpoint import MESSAGES
from ..values import Message, Transcript

_MAX_ROWS = 10_000  # a page is full at 1 MiB long before this
_CURSOR = re.compile(r"(?:[0-9a-f]{16})+")


class Found(NamedTuple):
    """A message, which of the conversations has it, and its key in `MESSAGES`."""

    source: int
    key: bytes
    message: Message


def read_joined(
    journal: Journal, spans: Sequence[tuple[bytes, bytes]], limit: int, *, reverse: bool = False
) -> Steps[tuple[list[Found], bool]]:
    """A page of the messages in these spans of keys, one for each conversation, and if more follow.

    It holds at most two pages at a time, however many conversations there are.
    """
    page: list[Found] = []
    more = False
    for source, (start, stop) in enumerate(spans):
        rows, cut = yield from journal.scan(MESSAGES, start, stop, limit=limit + 1, reverse=reverse)
        found = [Found(source, key, message) for key, message in rows]
        # Past the last row of a read that was cut short, that conversation's rows would be missing.
        ends = [each[-1].key for each, short in ((page, more), (found, cut)) if each and short]
        merged = list(heapq.merge(page, found, key=_stamp, reverse=reverse))
        length = next((n for n, each in enumerate(merged, 1) if each.key in ends), len(merged))
        if page and found:
            length = min(length, _fitting(merged))
        page = merged[: min(length, limit)]
        more = more or cut or len(page) < len(merged)
    return page, more


def read_transcript(
    journal: Journal, ids: Sequence[bytes], cursor: str | None, limit: int | None
) -> Steps[Transcript]:
    """The messages after a cursor, which holds the place of the last one in each conversation."""
    if cursor is not None and not _CURSOR.fullmatch(cursor):
        raise bad_cursor(cursor)
    given = bytes.fromhex(cursor or "")
    places = [given[8 * n : 8 * n + 8] or number(0) for n in range(len(ids))]
    spans = [(id + place + b"\0", id + END) for id, place in zip(ids, places, strict=True)]
    page, more = yield from read_joined(journal, spans, min(limit or _MAX_ROWS, _MAX_ROWS))
    for each in page:
        places[each.source] = each.key[-8:]
    last = b"".join(places).hex() if page else cursor or number(0).hex()
    return Transcript([each.message for each in page], last, last if more else None)


def _stamp(found: Found) -> int:
    return found.message.sent_at


def _fitting(messages: list[Found]) -> int:
    """How many of these fill a page."""
    size = 0
    for count, each in enumerate(messages, 1):
        size += len(codec.encode(each.message))
        if size >= MAX_PAGE:
            return count
    return len(messages)
