"""Rebuilding a lost store from the router's log.

Messages, requests and results come back by themselves, as the feed is certified again. What would
be missing is all that the endpoint knew of its own sends: their idempotency keys, the operations
that it had asked, and the requests that it had answered. Those are recovered here, from its own
posts. `mailbox.rebuild` says why the endpoint waits until that is done.
"""

from msgspec import structs

from ..collectives.collectives import Collectives
from ..collectives.recovery import Recovery, receipt_of
from ..contract import Report
from ..errors import CollectiveError
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import decode_body
from ..posts.identity import Fault
from ..posts.post import Post, Role
from ..schema.endpoint import DELIVERIES, REJECTIONS, Receipt
from ..values import Message, Problem, TextPart
from .keys import IdempotencyKeys

_PAGE = 256
_BEHIND = (
    "the router's log has posts of this agent that this store did not make, as after a restore "
    "from a backup or the use of a copy of the profile; the store takes them in by itself, but "
    "what it sent before it met them may have been sent twice. Use only one copy of a profile"
)


class Rebuilder:
    """Watches the feed while a rebuild lasts, and ends the rebuild once the feed has caught up."""

    def __init__(self, mailbox: Mailbox, collectives: Collectives, keys: IdempotencyKeys) -> None:
        self._box = mailbox
        self._keys = keys
        self._recovery = Recovery(collectives.surroundings)

    def start(self) -> None:
        if self._box.rebuild.active:
            self._box.kernel.spawn(self._catch_up())

    def begin_if_behind(self, post: Post) -> Steps[None]:
        """A post of ours has come that the outbox lacks. Rebuild, unless this store made it."""
        box = self._box
        if box.rebuild.active:
            return
        if (yield from box.journal.get(REJECTIONS, post.id)) is None:  # else it left our outbox
            box.problems.report("store-behind", _BEHIND)
            box.rebuild.begin(box.inbox.next_position)
            self.start()

    def on_break(self) -> Steps[None]:
        """A gather's requests do not go on across a break."""
        return self._recovery.end_collecting(followed=False)

    def on_answer(self, answer: Certified) -> None:
        """An answer may come before its gather's last request. It counts even if it is forked."""
        self._recovery.on_peer_answer(answer)

    def recover(self, certified: Certified, message: Message | None) -> Steps[None]:
        """During a rebuild, take note of a post of ours, and of its message if it has one."""
        rebuild, post = self._box.rebuild, certified.post
        assert rebuild.state
        if post.author == self._box.me:
            rebuild.update(structs.replace(rebuild.state, posts=rebuild.state.posts + 1))
            if receipt := (yield from self._recover_own(certified, message)):
                # A message that is sent again may first have been sealed by a former key.
                for author in (self._box.identity, *self._box.identity.former):
                    self._keys.restore(post.nonce, author, receipt)

    def _recover_own(self, own: Certified, message: Message | None) -> Steps[Receipt | None]:
        """Store what sending this post had stored, and give the send's receipt if it had one."""
        recovery = self._recovery
        if message and message.operation_id:
            key, body = own.open(self._box.identity)
            (question, *_), terms = decode_body(body)
            assert terms
            try:
                text = question.text if isinstance(question, TextPart) else ""
                id = message.operation_id
                return (yield from recovery.on_own_request(id, own, key, text, terms))
            except CollectiveError:  # a later version of this agent may have asked it
                raise Fault("collective-malformed", "its form is invalid") from None
        yield from recovery.end_collecting(followed=True)
        if own.post.role is Role.ANSWER:
            return (yield from recovery.on_own_answer(own))
        if own.post.role is Role.CLOSE:
            yield from recovery.on_own_close(own)
            return None
        return receipt_of(own)

    def _catch_up(self) -> Steps[None]:
        box = self._box
        time = yield from box.uplink.sync_some_day()  # its reply comes after the whole feed so far
        yield from self._recovery.end_collecting(followed=False)
        yield from self._tell_observers()
        assert box.rebuild.state
        if posts := box.rebuild.state.posts:
            detail = f"the store was rebuilt from the router's log, with {posts:,} posts of ours"
            box.kernel.emit(Report(Problem("store-rebuilt", detail)))
        box.rebuild.finish(time)

    def _tell_observers(self) -> Steps[None]:
        """Give the notices that the inbox has held back, for the items that are still in it.

        How far we have come is stored before they go, so that no crash can repeat one.
        """
        box, rebuild, more = self._box, self._box.rebuild, True
        while more:
            assert rebuild.state
            start = number(rebuild.state.first_item)
            rows, more = yield from box.journal.scan(DELIVERIES, start, limit=_PAGE)
            if rows:
                following = int.from_bytes(rows[-1][0]) + 1
                rebuild.update(structs.replace(rebuild.state, first_item=following))
                box.journal.sync()
            for _, delivery in rows:
                box.notify("delivery", delivery)
            if more:
                yield from box.kernel.sleep(0)
