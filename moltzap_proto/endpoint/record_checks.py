"""Deciding whether a record continues the feed, and whether its post is genuine.

Nothing here reads a body. A record that contradicts the feed is the router's fault, and stops the
link. A bad post may be any member's, so it only stays unread, and the conversation goes on.
"""

from ..addresses import is_name
from ..kernel.kernel import Steps
from ..limits import MAX_MEMBERS
from ..mailbox.certified import Certified
from ..mailbox.conversations import Conversation
from ..mailbox.mailbox import Mailbox
from ..posts.identity import Card, Fault, conversation_id
from ..posts.post import Head, Post, parse_post
from ..posts.record import MAX_TIME, Record, next_head
from ..schema.endpoint import Bookmark


class BrokenFeed(Exception):
    """The router contradicts itself, so nothing that follows can be placed."""


def place_record(box: Mailbox, last: Bookmark, record: Record, id: bytes) -> Steps[Conversation]:
    """The conversation whose chain this record continues, or else `BrokenFeed`.

    `id` is the `post_id` of the record's post.
    """
    if not last.stamp <= record.stamp < MAX_TIME:
        raise BrokenFeed("time goes back")
    conversation = yield from box.conversations.find(record.conversation)
    head = conversation.window.head if conversation else Head()
    if next_head(head, record.stamp, id) != Head(record.sequence, record.hash):
        raise BrokenFeed(f"record {record.sequence} does not follow record {head.sequence}")
    if conversation and conversation.begun:
        return conversation
    return (yield from introduce(box, record.conversation, record.cards or []))


def introduce(box: Mailbox, id: bytes, encoded: list[bytes]) -> Steps[Conversation]:
    """Learn a conversation's members from its first record or a break, and pin their cards."""
    cards = [Card.stored(each) for each in encoded]
    names = tuple(card.name for card in cards)
    if not (
        2 <= len(names) <= MAX_MEMBERS
        and box.me in names
        and all(map(is_name, names))
        and list(names) == sorted(set(names))
        and conversation_id(cards) == id
    ):
        raise BrokenFeed("a conversation begins without its members' cards")
    return (yield from box.conversations.introduce(id, cards))


def post_of(record: Record, conversation: Conversation, id: bytes | None = None) -> Post:
    """A record's post, which must name this conversation and one of its members."""
    post = parse_post(record.post, id)
    if post.conversation != conversation.id or post.author not in conversation.members:
        raise Fault("post-unverified", "it belongs to another conversation")
    return post


def check_post(
    box: Mailbox, conversation: Conversation, record: Record, id: bytes
) -> Steps[Certified]:
    """Make sure that this is a member's post, in its conversation, for the first time."""
    if not conversation.trusted:
        raise Fault("post-unverified", "a member's card is invalid, or was not the pinned one")
    post = post_of(record, conversation, id)
    author = yield from box.conversations.card(conversation, post.author)
    ours = (yield from box.outbox.confirm(post)) if post.author == box.me else None
    if not ours:  # bytes that we find in our own outbox need no further proof
        post.verify(author)
        if (yield from box.conversations.is_replay(conversation, post)):
            raise Fault("post-replayed", f"{post.formatted_id} has been certified before")
    agrees = yield from box.conversations.agrees(conversation, post.seen)
    opened = ours.opened if ours else None
    forked, unchecked = agrees is False, agrees is None
    return Certified(
        conversation, record, post, author, forked, opened, bool(ours), unchecked=unchecked
    )
