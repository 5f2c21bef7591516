"""Taking in the feed: checking each record, storing it, and handing its post on."""

from functools import partial

from msgspec import structs

from ..addresses import is_name
from ..collectives.collectives import Collectives
from ..errors import NotConnectedError
from ..firewall.incoming import IncomingFilter
from ..kernel.kernel import Steps
from ..limits import MAX_MEMBERS, MIB
from ..link.messages import Feed
from ..mailbox.certified import Certified, describe
from ..mailbox.conversations import Conversation
from ..mailbox.mailbox import Mailbox
from ..posts.body import decode_body
from ..posts.identity import Card, Fault, conversation_id
from ..posts.post import Head, Role, parse_post, post_id
from ..posts.record import MAX_TIME, Record, next_head
from ..schema.endpoint import BOOKMARK, Bookmark, Membership

_MAX_BACKLOG = 2 * MIB


class BrokenFeed(Exception):
    """The router contradicts itself, so nothing that follows can be placed."""


class Certifier:
    def __init__(
        self, mailbox: Mailbox, collectives: Collectives, incoming: IncomingFilter
    ) -> None:
        self._box = mailbox
        self._collectives = collectives
        self._incoming = incoming
        self._last = Bookmark()
        self._backlog = 0  # bytes received and not yet committed
        self._broken = False

    def load(self) -> Steps[None]:
        self._last = (yield from self._box.journal.get(BOOKMARK, b"")) or Bookmark()

    def bookmark(self) -> tuple[int, bytes]:
        return self._last.position, self._last.hash

    def on_feed(self, feed: Feed) -> None:
        size = 256 + sum(record.size for record in feed.records)
        self._add_backlog(size)
        self._box.kernel.spawn(self._take_batch(feed, size))

    def _add_backlog(self, size: int) -> None:
        self._backlog += size
        self._box.uplink.pause(self._backlog > _MAX_BACKLOG)

    def _take_batch(self, feed: Feed, size: int) -> Steps[None]:
        if self._broken:
            return
        try:
            if feed.after != self._last.position:
                raise BrokenFeed(f"it goes on from position {feed.after}")
            for record in feed.records:
                yield from self._take(record)
        except BrokenFeed as error:
            self._broken = True
            detail = f"the router's feed breaks after position {self._last.position}: {error}"
            self._box.uplink.stop(NotConnectedError("feed-mismatch", detail))
        self._box.journal.put(BOOKMARK, b"", self._last)
        self._box.journal.after_commit(partial(self._add_backlog, -size))

    def _take(self, record: Record) -> Steps[None]:
        box = self._box
        conversation = yield from self._place(record)
        self._last = Bookmark(self._last.position + 1, record.hash, record.stamp)
        box.clock.observe(record.stamp)
        try:
            certified = yield from self._check(conversation, record)
        except Fault as fault:
            box.conversations.extend(conversation, record, None)
            box.problems.report(fault.kind, describe(conversation, record, fault))
            return
        box.conversations.extend(conversation, record, certified.post)
        try:
            yield from self._hand_on(certified)
            certified.check_history()  # also of an answer or a close that nobody waited for
        except Fault as fault:
            box.problems.report(fault.kind, certified.describe(fault))

    def _place(self, record: Record) -> Steps[Conversation]:
        """The conversation whose chain this record continues."""
        if not self._last.stamp <= record.stamp < MAX_TIME:
            raise BrokenFeed("time goes back")
        conversation = yield from self._box.conversations.find(record.conversation)
        head = conversation.window.head if conversation else Head()
        if next_head(head, record.stamp, post_id(record.post)) != Head(
            record.sequence, record.hash
        ):
            raise BrokenFeed(f"record {record.sequence} does not follow record {head.sequence}")
        if conversation and record.sequence > 1:
            return conversation
        return (yield from self._introduce(record))

    def _introduce(self, record: Record) -> Steps[Conversation]:
        box = self._box
        cards = [Card.stored(encoded) for encoded in record.cards or ()]
        names = tuple(card.name for card in cards)
        if not (
            2 <= len(names) <= MAX_MEMBERS
            and box.me in names
            and all(map(is_name, names))
            and list(names) == sorted(set(names))
            and conversation_id(cards) == record.conversation
        ):
            raise BrokenFeed("a conversation begins without its members' cards")
        trusted = True
        for card in cards:
            try:
                yield from box.contacts.pin(card.encoded)
            except Fault as fault:
                trusted = False
                box.problems.report(fault.kind, fault.detail)
        return box.conversations.introduce(record.conversation, Membership(names, trusted))

    def _check(self, conversation: Conversation, record: Record) -> Steps[Certified]:
        """Make sure that this is a member's post, in its conversation, for the first time."""
        box = self._box
        if not conversation.trusted:
            raise Fault("post-unverified", "a member's card is not the one that is pinned")
        post = parse_post(record.post)
        if post.conversation != conversation.id or post.author not in conversation.members:
            raise Fault("post-unverified", "it belongs to another conversation")
        author = yield from box.contacts.require(post.author)
        ours = (yield from box.outbox.confirm(post)) if post.author == box.me else None
        if not ours:
            post.verify(author)
            if (yield from box.conversations.is_replay(conversation, post)):
                raise Fault("post-replayed", f"{post.formatted_id} has been certified before")
        agrees = yield from box.conversations.agrees(conversation, post.seen)
        return Certified(
            conversation, record, post, author, not agrees, ours.opened if ours else None
        )

    def _hand_on(self, certified: Certified) -> Steps[None]:
        post = certified.post
        if post.role is Role.ANSWER:
            yield from self._collectives.on_answer(certified)
        elif post.role is Role.CLOSE:
            yield from self._collectives.all_gathers.on_close(certified)
        else:
            key, body = certified.open(self._box.identity)
            content, terms = decode_body(body)
            message = certified.conversation.message(certified.record, post, content)
            request = None
            if terms:
                id, request = yield from self._collectives.on_request(
                    certified, key, content, terms
                )
                message = structs.replace(message, operation_id=id)
            yield from self._incoming.on_message(certified.record, message, request)
