"""What turns the rows of a profile's backup into a store that its agent can run on."""

from collections.abc import Callable, Iterable

from ..contract import Changes
from ..schema.endpoint import INBOX_COUNTS, REBUILDING, SCHEMA, InboxCounts, Rebuilding
from ..schema.migration import MARK


def catch_up_first(rows: Callable[[bytes], Iterable[tuple[bytes, bytes]]]) -> Changes:
    """The changes that make a store offer and send nothing until it has caught up with its feed.

    Until then it cannot know what the agent has sent and answered since the backup; see
    `mailbox.rebuild`. `rows(prefix)` gives the store's rows whose keys begin so.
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
