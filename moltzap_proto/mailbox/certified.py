"""A post that has passed every check that needs no key, on its way to being read."""

from msgspec import Struct

from ..posts.identity import Card, Fault, Identity
from ..posts.post import Post
from ..posts.record import Record
from ..posts.resend import Original
from .conversations import Conversation
from .mailbox import Mailbox


class Certified(Struct, frozen=True):
    """A genuine post, with its record, its conversation and its author's card.

    A `forked` post contradicts our history. It is its author's, but must not be read.
    If the record sends a message again, `post` is that message's first, from its `original`.
    """

    conversation: Conversation
    record: Record
    post: Post
    author: Card
    forked: bool
    opened: tuple[bytes, bytes] | None  # what `open` gives, if we have just sealed it ourselves
    from_outbox: bool = False  # whether it is one that we were waiting for
    original: Original | None = None
    repeat: bool = False  # whether that message has been certified before
    unchecked: bool = False  # whether its `seen` names a record that we have missed or forgotten

    def open(self, reader: Identity) -> tuple[bytes, bytes]:
        """The content key and the body. An older conversation is read with our key of the time."""
        self.check_history()
        if self.opened:
            return self.opened
        key = self.post.unwrap(self.conversation.identity or reader, self.author)
        return key, self.post.open(key)

    def open_answer(self, mailbox: Mailbox) -> tuple[bytes, bytes] | tuple[None, None]:
        """Like `open`, for a post that counts even if it cannot be read."""
        try:
            return self.open(mailbox.identity)
        except Fault as fault:
            if not self.forked:  # which is reported for every post anyway
                mailbox.problems.report(fault.kind, self.describe(fault))
            return None, None

    def describe(self, fault: Fault) -> str:
        return describe(self.conversation, self.record, fault)

    def check_history(self) -> None:
        if self.forked:
            seen = self.post.seen.sequence
            raise Fault("history-fork", f"its author saw a record {seen} that we do not hold")

    def report_if_unchecked(self, mailbox: Mailbox) -> None:
        if self.unchecked:
            seen = self.post.seen.sequence
            detail = f"its author saw record {seen}, which this agent lacks and so cannot compare"
            fault = Fault("seen-unchecked", detail)
            mailbox.problems.report(fault.kind, self.describe(fault))


def describe(conversation: Conversation, record: Record, fault: Fault) -> str:
    return f"record {record.sequence} of {conversation.address}: {fault.detail}"
