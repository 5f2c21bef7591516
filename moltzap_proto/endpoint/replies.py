"""Checking that what a message of ours replies to is a post at the same address."""

from base64 import urlsafe_b64decode
from collections.abc import Mapping

from ..errors import SendError
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import format_id
from ..posts.identity import Card, conversation_id
from ..posts.post import parse_post
from ..schema.endpoint import OUTBOX, STAMPS

_PAGE = 256


def check_reply_to(box: Mailbox, cards: Mapping[str, Card], reply_to: str) -> Steps[None]:
    """Raise `SendError` unless a conversation of these members holds that post, or we have sent it.

    Nearly every reply is to a recent post, so a search from the newest costs less than an index of
    all posts would.
    """
    ids = [conversation_id(cards.values()), *reversed((yield from box.conversations.at(cards)))]
    for conversation in dict.fromkeys(ids):
        if (yield from _search(box, conversation, reply_to)):
            return
    detail = f"reply_to is {reply_to}, which is no message at this address"
    raise SendError("content-invalid", detail)


def _search(box: Mailbox, conversation: bytes, id: str) -> Steps[bool]:
    found, stop = yield from _search_page(box, conversation, conversation + END, id)
    # The outbox comes before any wait, during which a post could move from there to the first page.
    found = found or (yield from _is_in_outbox(box, conversation, id))
    while stop and not found:
        yield from box.kernel.sleep(0)
        found, stop = yield from _search_page(box, conversation, stop, id)
    return found


def _search_page(
    box: Mailbox, conversation: bytes, stop: bytes, id: str
) -> Steps[tuple[bool, bytes | None]]:
    """Whether the page of posts before `stop` has this one, and where any next page stops."""
    rows, more = yield from box.journal.scan(STAMPS, conversation, stop, limit=_PAGE, reverse=True)
    found = any(format_id("pst", key[-32:]) == id for key, _ in rows)
    return found, rows[-1][0] if more else None


def _is_in_outbox(box: Mailbox, conversation: bytes, id: str) -> Steps[bool]:
    """A restore moves the outbox's messages into the line of those to be sent again."""
    if resend := (yield from box.resends.find(urlsafe_b64decode(id.removeprefix("pst_") + "="))):
        return resend.conversation == conversation and format_id("pst", resend.first) == id
    stop, more = END, True
    while more:
        rows, more = yield from box.journal.scan(OUTBOX, b"", stop, limit=_PAGE, reverse=True)
        for stop, encoded in rows:  # noqa: B007 - the last key is where the next page stops
            if (post := parse_post(encoded)).formatted_id == id:
                return post.conversation == conversation
    return False
