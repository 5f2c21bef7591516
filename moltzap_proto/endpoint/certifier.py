"""Taking in the feed, one record at a time.

Each record goes through four stages, which `Certifier._take` shows in order:

1. Verify: it must continue its conversation's chain, and its post must be a member's, and new.
2. Interpret: an answer or a close goes to its operation. A message or a request is opened.
3. Screen: a message by a key that the owner has yet to trust is held until then.
   If there is a firewall, the message joins its queue, and is delivered when it passes.
4. Deliver: the message enters the history, and the inbox unless it is our own.

A batch of records is one step, so it is stored together with the bookmark that says it was taken.
A break in the feed takes its turn among the batches, and is handed to `Breaks`.
"""

from functools import partial

from msgspec import structs

from ..collectives.collectives import Collectives
from ..errors import NotConnectedError
from ..firewall.incoming import IncomingFilter
from ..kernel.kernel import Steps
from ..limits import MIB
from ..link.messages import Break, Feed
from ..mailbox.certified import Certified, describe
from ..mailbox.contacts import Trust
from ..mailbox.mailbox import Mailbox
from ..posts.body import read_body
from ..posts.identity import Fault
from ..posts.post import Role, post_id
from ..posts.record import Record
from ..schema.endpoint import BOOKMARK, Bookmark, QueuedPost
from ..schema.healing import LAST_FOREIGN_POST
from ..values import CollectiveRequest, Message
from .breaks import Breaks
from .rebuilder import Rebuilder
from .record_checks import BrokenFeed, check_post, place_record
from .repeats import check_mark, is_back, take_resent

_MAX_BACKLOG = 2 * MIB  # of uncommitted records, past which we stop reading from the router


class Certifier:
    """Checks and stores each record that the router sends, and passes on what its post says."""

    def __init__(
        self,
        mailbox: Mailbox,
        collectives: Collectives,
        incoming: IncomingFilter,
        rebuilder: Rebuilder,
        breaks: Breaks,
    ) -> None:
        self._breaks = breaks
        self._box = mailbox
        self._collectives = collectives
        self._incoming = incoming
        self._rebuilder = rebuilder
        self._last = Bookmark()
        self._backlog = 0  # bytes received and not yet committed
        self._broken = False

    def load(self) -> Steps[None]:
        self._last = (yield from self._box.journal.get(BOOKMARK, b"")) or Bookmark()
        self._box.clock.observe_stamp(self._last.stamp)  # in case our wall clock was set back

    def bookmark(self) -> tuple[int, bytes]:
        return self._last.position, self._last.hash

    def on_feed(self, feed: Feed) -> None:
        size = 256 + sum(record.size for record in feed.records)
        self._add_backlog(size)
        self._box.kernel.spawn(self._advance(self._take_batch(feed), size))

    def on_break(self, page: Break) -> None:
        size = 256 + sum(head.size for head in page.heads)
        self._add_backlog(size)
        self._box.kernel.spawn(self._advance(self._take_break(page), size))

    def _add_backlog(self, size: int) -> None:
        self._backlog += size
        self._box.uplink.pause(self._backlog > _MAX_BACKLOG)

    def _advance(self, taking: Steps[None], size: int) -> Steps[None]:
        if self._broken:
            return
        try:
            yield from taking
        except BrokenFeed as error:
            self._broken = True
            detail = f"the router's feed breaks after position {self._last.position}: {error}"
            self._box.uplink.stop(NotConnectedError("feed-mismatch", detail))
        self._box.journal.put(BOOKMARK, b"", self._last)
        self._box.journal.after_commit(partial(self._add_backlog, -size))
        self._box.taken.reconsider()

    def _take_batch(self, feed: Feed) -> Steps[None]:
        if feed.after != self._last.position:
            raise BrokenFeed(f"it goes on from position {feed.after}")
        for record in feed.records:
            yield from self._take(record)

    def _take_break(self, page: Break) -> Steps[None]:
        yield from self._breaks.stage(page)
        if not page.more:
            yield from self._rebuilder.on_break()
            self._last = yield from self._breaks.apply(page, self._last)
            self._box.uplink.pass_break()

    def _take(self, record: Record) -> Steps[None]:
        certified = yield from self._verify(record)
        if certified is None:
            return
        certified.report_if_unchecked(self._box)
        if (yield from self._is_refused(certified)):
            try:
                certified.check_history()  # a fork is the router's doing, whoever shows it
            except Fault as fault:
                self._box.problems.report(fault.kind, certified.describe(fault))
            return
        if not certified.from_outbox and certified.post.role is Role.MESSAGE:
            certified = yield from take_resent(self._box, certified)
        if not certified.from_outbox and certified.post.author == self._box.me:
            self._box.journal.put(LAST_FOREIGN_POST, b"", record.stamp)
            yield from self._rebuilder.begin_if_behind(certified.post)
        try:
            message, request = yield from self._interpret(certified)
            if self._box.rebuild.active:
                yield from self._rebuilder.recover(certified, message)
            if not message:
                return
            if request and certified.conversation.identity is not self._box.identity:
                yield from self._collectives.requests.end(request.id)
                self._report_former_key(certified, "is a question that cannot be answered")
            place = certified.conversation.place(record.sequence)
            entry = QueuedPost(False, record.conversation, place, message, request)
            if not (yield from self._box.held.keep(entry, [certified.author])):
                yield from self._incoming.take(entry)
        except Fault as fault:
            former = certified.conversation.identity is not self._box.identity
            if former and fault.kind == "post-unreadable":
                self._box.conversations.note_unread(certified.post)
                self._report_former_key(certified, "cannot be read")
            else:
                self._box.problems.report(fault.kind, certified.describe(fault))

    def _is_refused(self, certified: Certified) -> Steps[bool]:
        """Whether a genuine post stays unread because of its author's key, or of ours."""
        box, author = self._box, certified.author
        if certified.conversation.identity is None:
            box.conversations.note_unread(certified.post)
            self._report_former_key(certified, "cannot be read")
            return True
        if (
            not box.contacts.any_changed
            or (yield from box.contacts.trust_in(author)) is not Trust.RETIRED
        ):
            return False
        fault = Fault("key-retired", f"it is by a key of {author.name} that has been replaced")
        box.problems.report(fault.kind, certified.describe(fault))
        yield from self._collectives.on_refused(
            certified, f"one of its posts is refused: {fault.detail}"
        )
        return True

    def _report_former_key(self, certified: Certified, outcome: str) -> None:
        """A rebuild goes through all that came before our present key, which is no news."""
        if not self._box.rebuild.active:
            fault = Fault("former-key", f"it {outcome}, since its author does not use our new key")
            self._box.problems.report(fault.kind, certified.describe(fault))

    def _verify(self, record: Record) -> Steps[Certified | None]:
        """Add the record to its chain. A bad post is kept there too, reported, and not returned."""
        box, id = self._box, post_id(record.post)
        conversation = yield from place_record(box, self._last, record, id)
        self._last = Bookmark(self._last.position + 1, record.hash, record.stamp)
        box.clock.observe_stamp(record.stamp)
        try:
            certified = yield from check_post(box, conversation, record, id)
        except Fault as fault:
            box.conversations.extend(conversation, record, None)
            if not (yield from is_back(box, record, fault)):
                box.problems.report(fault.kind, describe(conversation, record, fault))
            return None
        # A lost message that the router shows out of place must not count against its resend.
        astray = certified.forked and certified.post.role is Role.MESSAGE and box.marks.latest
        box.conversations.extend(conversation, record, None if astray else certified.post)
        return certified

    def _interpret(
        self, certified: Certified
    ) -> Steps[tuple[Message | None, CollectiveRequest | None]]:
        """The message that a post holds, if any, and the request if it is a peer's question."""
        post = certified.post
        if post.role is not Role.MESSAGE:
            if post.role is Role.ANSWER:
                yield from self._collectives.on_answer(certified)
                self._rebuilder.on_answer(certified)
            else:
                yield from self._collectives.on_close(certified)
            certified.check_history()  # a fork is reported even if nobody waited for the post
            return None, None
        if certified.repeat:
            return None, None
        key, plaintext = certified.open(self._box.identity)
        body = read_body(plaintext)
        if not certified.original:
            check_mark(self._box, certified, body.restore)
        message = certified.conversation.message(certified.record, post, body)
        if not body.collective:
            return message, None
        id, request = yield from self._collectives.on_request(certified, key, body)
        return structs.replace(message, operation_id=id), request
