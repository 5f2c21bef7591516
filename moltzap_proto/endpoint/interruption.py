"""Ending what cannot go on across a break in the feed, or across a change of our key.

Members agree on an operation's result because they read the same log. Where the log breaks they no
longer do, so the operation fails, and its requests, answers and closes are never sent again.
"""

from collections.abc import Callable, Container
from contextlib import suppress
from typing import TypeVar

from ..addresses import format_address
from ..collectives.collectives import Collectives
from ..kernel.kernel import Steps
from ..kernel.tables import Table
from ..mailbox.mailbox import Mailbox
from ..posts.body import read_body
from ..posts.identity import Fault
from ..posts.post import Post, Role, parse_post
from ..posts.resend import Original, find_original
from ..schema.endpoint import (
    CHECK_QUEUE,
    OPEN_REQUESTS_AT,
    OPERATIONS,
    REJECTIONS,
    WITHHELD_ENTRIES,
    Operation,
    QueuedEnding,
    QueuedPost,
)
from ..schema.healing import Resend
from ..schema.keys import HELD_ITEMS
from ..values import OperationFailed

T = TypeVar("T")

_PAGE = 256


def each_row(
    box: Mailbox, table: Table[T], visit: Callable[[bytes, T], Steps[None]]
) -> Steps[None]:
    """Visit every row of a table, all in one step."""
    start, more = b"", True
    while more:
        rows, more = yield from box.journal.scan(table, start, limit=_PAGE)
        for key, row in rows:
            yield from visit(key, row)
            start = key + b"\0"


def open_own(box: Mailbox, post: Post, stamp: int = 0) -> Original | None:
    """A message of ours as it was first sealed, or None if the post is not a plain message.

    Raises a `Fault` unless one of our keys has signed it.
    """
    if post.role is not Role.MESSAGE:
        return None
    for identity in (box.identity, *box.identity.former):
        with suppress(Fault):
            post.verify(identity.card)
            break
    else:
        raise Fault("post-unverified", "it is not ours")
    key = post.unwrap(identity, identity.card)
    body = post.open(key)
    if read_body(body).collective:
        return None
    return find_original(post, body) or Original(post, key, body, stamp)


class Interruption:
    """Fails operations, ends requests and clears the outbox, each within the caller's step."""

    def __init__(self, mailbox: Mailbox, collectives: Collectives) -> None:
        self._box = mailbox
        self._collectives = collectives

    def everything(self, why: str, among: Container[bytes] | None = None) -> Steps[None]:
        """End all that is open, and have the outbox's messages sealed anew after the next sync.

        With `among`, only in those conversations.
        """
        self._box.resends.begin_round()
        yield from self._end_operations(why, among)
        yield from self._clear_outbox(why, among)

    def _end_operations(self, why: str, among: Container[bytes] | None) -> Steps[None]:
        """Fail the operations and end the requests."""
        box, collectives = self._box, self._collectives

        def fail(_: bytes, row: Operation) -> Steps[None]:
            if among is None or any(id in among for id in (yield from self._conversations(row))):
                operation = yield from collectives.find(row.id)
                assert operation
                yield from operation.fail(why)

        def end(key: bytes, id: str) -> Steps[None]:
            if among is None or key[:32] in among:
                yield from collectives.requests.end(id)

        def end_unscreened(_: bytes, entry: QueuedPost | QueuedEnding) -> Steps[None]:
            if isinstance(entry, QueuedPost) and entry.request:
                yield from end(entry.conversation, entry.request.id)

        yield from each_row(box, OPERATIONS, fail)
        yield from each_row(box, OPEN_REQUESTS_AT, end)
        for table in (CHECK_QUEUE, WITHHELD_ENTRIES):
            yield from each_row(box, table, end_unscreened)
        yield from each_row(box, HELD_ITEMS, lambda key, held: end_unscreened(key, held.entry))

    def _clear_outbox(self, why: str, among: Container[bytes] | None) -> Steps[None]:
        """Drop the requests, answers and closes, and put the messages in the line of `Resends`.

        After a gap a message cannot simply stay. Its record may be among those that we missed, and
        a router that still holds that for another member would never bring it back to us.
        """
        box = self._box

        def leaves(position: int, encoded: bytes) -> Steps[bool]:
            try:
                post = parse_post(encoded)
                if among is not None and post.conversation not in among:
                    return False
                original = open_own(box, post)
            except Fault:  # it was damaged in our store, and the router will say so
                return False
            if original is None:
                yield from self._dropped(post, why)
            else:
                resend = Resend(post.id, post.conversation, tuple(post.wraps), post=encoded)
                yield from box.resends.add_waiting(resend, position)
            return True

        yield from box.outbox.take_out(leaves)

    def _dropped(self, post: Post, why: str) -> Steps[None]:
        """The failure of its operation tells the host of a request or a close."""
        box = self._box
        box.journal.put(REJECTIONS, post.id, "interrupted")
        if post.role is Role.ANSWER:
            conversation = yield from box.conversations.find(post.conversation)
            to = conversation.address if conversation else format_address(tuple(post.wraps), box.me)
            id, error = post.formatted_id, f"the answer to {to} was dropped: {why}"
            box.inbox.add(f"{id}/rejected", OperationFailed(id, to, error))

    def _conversations(self, operation: Operation) -> Steps[list[bytes]]:
        """Where an operation's requests and answers are."""
        if operation.conversation:
            return [operation.conversation]
        ids = []
        for member in operation.asked:
            ids += yield from self._box.conversations.at(sorted((self._box.me, member)))
        return ids
