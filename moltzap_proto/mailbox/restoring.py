"""The rules for a profile's backup: when a new one may replace it, and how it becomes a store."""

from collections.abc import Callable, Iterable
from itertools import groupby

from ..contract import Changes
from ..schema.endpoint import INBOX_COUNTS, REBUILDING, RECORDS, SCHEMA, InboxCounts, Rebuilding
from ..schema.forgetting import TRACES
from ..schema.migration import MARK

_Rows = Callable[[bytes], Iterable[tuple[bytes, bytes]]]  # those whose keys begin so, in order
_ID_SIZE = 32  # of the conversation's id, with which a record's key begins


def lacks_history(rows: _Rows, backup: _Rows) -> bool:
    """Whether a store lacks a record of its earlier backup, and not because it has forgotten it.

    A store that began again does, unless the router still had everything. Traces are dropped from
    the oldest on and the last one stays, so that one shows how far forgetting has come.
    """
    keys = (key.removeprefix(RECORDS.prefix) for key, _ in backup(RECORDS.prefix))
    for id, wanted in groupby(keys, lambda key: key[:_ID_SIZE]):
        traces = (key.removeprefix(TRACES.prefix) for key, _ in rows(TRACES.prefix + id))
        forgotten = max(traces, default=b"")
        kept = (key.removeprefix(RECORDS.prefix) for key, _ in rows(RECORDS.prefix + id))
        # Both are in order, so each search goes on from where the last one ended.
        if not all(key <= forgotten or key in kept for key in wanted):
            return True
    return False


def catch_up_first(rows: _Rows) -> Changes:
    """The changes that make a store offer and send nothing until it has caught up with its feed.

    Until then it cannot know what the agent has sent and answered since the backup; see
    `mailbox.rebuild`.
    """
    found = {key: data for table in (MARK, INBOX_COUNTS) for key, data in rows(table.prefix)}
    if MARK.prefix not in found:
        return {}  # an empty store begins that way by itself
    SCHEMA.check(MARK.decode(found[MARK.prefix]))
    if any(rows(REBUILDING.prefix)):
        return {}
    data = found.get(INBOX_COUNTS.prefix)
    counts = INBOX_COUNTS.decode(data) if data else InboxCounts()
    return {REBUILDING.prefix: REBUILDING.encode(Rebuilding(first_item=counts.added))}
