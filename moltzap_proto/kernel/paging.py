"""Reading a table for the host a page at a time, with a cursor that says where to go on."""

import re
from typing import TypeVar

from ..codec import excerpt
from ..errors import ReadError
from ..values import Page
from .journal import Journal
from .kernel import Steps
from .tables import END, Table

T = TypeVar("T")

_MAX_ROWS = 10_000  # a page is full at 1 MiB long before this
_CURSOR = re.compile(r"(?:[0-9a-f]{2}){8,64}")


def read_page(
    journal: Journal,
    table: Table[T],
    cursor: str | None,
    limit: int | None,
    *,
    within: bytes = b"",
    least: bytes = b"",
) -> Steps[tuple[Page[T], str | None]]:
    """The rows under the prefix `within` from the key `least` on, and the cursor of the last.

    The rest of each key must be 8 to 64 bytes long, as `read_cursor` takes no other.
    """
    if cursor is not None:
        least = max(least, read_cursor(cursor) + b"\0")
    limit = min(limit or _MAX_ROWS, _MAX_ROWS)
    rows, more = yield from journal.scan(table, within + least, within + END, limit=limit + 1)
    more, rows = more or len(rows) > limit, rows[:limit]
    last = rows[-1][0].removeprefix(within).hex() if rows else None
    return Page([row for _, row in rows], last if more else None), last


def read_cursor(cursor: str) -> bytes:
    """A cursor is the key of the last row given, in hexadecimal."""
    if not _CURSOR.fullmatch(cursor):
        raise bad_cursor(cursor)
    return bytes.fromhex(cursor)


def bad_cursor(cursor: str) -> ReadError:
    return ReadError("invalid-cursor", f"{excerpt(cursor)} is not a cursor from an earlier page")
