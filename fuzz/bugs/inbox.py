"""Bugs in which item a receiver gets next, and in what becomes of it."""

from ..planting import Bug

FUZZER = "inbox"

BUGS = [
    Bug("unparked-item-keeps-its-attempts", "mailbox.inbox:Inbox.unpark", "attempt=1, ", ""),
    Bug(
        "stale-retry-counts",
        "endpoint.retries:Retries.retry",
        " or request.attempt not in (None, found[1].attempt)",
        "",
    ),
    Bug("park-not-synced", "mailbox.inbox:Inbox.park", "self._journal.sync()", "pass"),
    Bug(
        "workers-get-no-reunion",
        "endpoint.offers:Offers._examine",
        "box.kernel.now < self._reunion_ends",
        "False",
    ),
]
