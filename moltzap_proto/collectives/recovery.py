"""Recovering our operations and answers from the log, while a lost store is rebuilt.

Normally an operation is stored when the host asks, and an answer when the host gives it. In a
rebuild only their posts come, so this module stores the same rows from those. The operations then
follow the rest of the log as they did the first time.

A gather is the hard case, because each of its requests names one member only. Its requests were
sent one after another, so they are collected until their number is reached. Version 0.1 did not
note that number. Its gathers are known to be whole only once another post of ours follows them.
"""

from msgspec import structs

from ..addresses import format_address
from ..forms.form import travelled_form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..posts.body import Terms
from ..posts.hashing import format_id
from ..posts.post import parse_post
from ..schema.endpoint import (
    AWAITED_ANSWERS,
    REQUEST_IDS,
    Operation,
    PartialGather,
    Receipt,
    post_key,
)
from . import rules
from .answering import fingerprint_of
from .base import Surroundings
from .gather import Gather, read_gather_nonce

INCOMPLETE = (
    "this agent's store was rebuilt, and the router's log does not show that every member of this "
    "gather was asked; ask again if the answers still matter"
)
WITHDRAWN = (
    "this gather was withdrawn before this agent's store was rebuilt, and the router's log does "
    "not show which answers had come by then"
)


class Recovery:
    """Makes operations and answered requests out of our own posts."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._box = surroundings.mailbox
        self._operations = surroundings.operations

    def on_peer_answer(self, answer: Certified) -> None:
        """Keep an answer for later if it belongs to the gather that is being collected."""
        partial, post = self._partial, answer.post
        if partial and partial.members.get(post.author) == post.request:
            first = {post.author: (post.conversation, answer.record.sequence, answer.forked)}
            self._partial = structs.replace(
                partial, answers=partial.answers | first | partial.answers
            )

    def on_own_request(
        self, id: str, request: Certified, key: bytes, question: str, terms: Terms
    ) -> Steps[Receipt | None]:
        """Begin the operation again, and give the receipt that asking it gave."""
        if (yield from self._operations.exists(id)):
            return None  # a store that was only behind may have asked it itself
        me, post, group = self._box.me, request.post, request.conversation
        asked = [name for name in group.members if name != me]
        form = travelled_form(terms.requested_schema)  # raises before anything is stored
        if terms.op == "all_gather":
            row = Operation(
                id,
                group.address,
                me,
                asked,
                question,
                terms,
                [post.id],
                group.id,
                key,
                terms.enough,
            )
            self._operations.begin(row, form, terms.deadline_at)
            return receipt_of(request, id)
        if self._partial and self._partial.id != id:
            yield from self.end_collecting(followed=True)
        partial = self._partial or PartialGather(id, question, terms, {}, {})
        partial = self._partial = structs.replace(
            partial,
            members=partial.members | {asked[0]: post.id},
            conversations=partial.conversations | {asked[0]: group.id},
        )
        if (
            len(partial.members)
            == read_gather_nonce(terms, group.identity or self._box.identity)[0]
        ):
            yield from self.end_collecting(followed=True)
        return structs.replace(receipt_of(request, id), to=self._address(partial), post_id=None)

    def on_own_answer(self, answer: Certified) -> Steps[Receipt | None]:
        """Mark the request as answered, and give the receipt that answering it gave."""
        id = yield from self._box.journal.get(REQUEST_IDS, answer.post.request)
        request = (yield from self._surroundings.requests.find(id)) if id else None
        if not id or not request or request.receipt:
            return None
        _, body = answer.open(self._box.identity)
        receipt = structs.replace(receipt_of(answer, id), late_after=request.terms.deadline_at)
        fingerprint = fingerprint_of(rules.decode_own_answer(body))
        yield from self._surroundings.requests.restore_answer(id, request, fingerprint, receipt)
        return receipt

    def on_own_close(self, close: Certified) -> Steps[None]:
        """A gather that is still open at its own close did not reach `enough`: it was withdrawn."""
        if not close.post.wraps:
            return  # an all_gather's, which the operation reads for itself
        id = rules.decode_gather_close(close.open(self._box.identity)[1]).id
        if found := (yield from self._operations.find(id)):
            yield from Gather(self._surroundings, *found).fail(WITHDRAWN)

    def end_collecting(self, *, followed: bool) -> Steps[None]:
        """Begin the gather that was being collected, or fail it if a request may be missing.

        `followed` says that the log goes on with other posts of ours, and so holds all that we had.
        """
        box, partial = self._box, self._partial
        if partial is None:
            return
        self._partial = None
        # The key that asked it can read its nonce, and may be a former one.
        memos = [
            read_gather_nonce(partial.terms, me) for me in (box.identity, *box.identity.former)
        ]
        size, enough = next((memo for memo in memos if memo[0]), memos[0])
        row = Operation(
            partial.id,
            self._address(partial),
            box.me,
            list(partial.members),
            partial.question,
            partial.terms,
            list(partial.members.values()),
            enough=enough,
            conversations=list(partial.conversations.values()),
        )
        form = travelled_form(row.terms.requested_schema)
        self._operations.begin(row, form, row.terms.deadline_at)
        gather = Gather(self._surroundings, row, form)
        if not (followed if size is None else size == len(row.asked)):
            yield from gather.fail(INCOMPLETE)
            return
        for member, request in partial.members.items():
            box.journal.keep(AWAITED_ANSWERS, request + member.encode(), row.id)
        for member, place in partial.answers.items():
            if (yield from self._operations.find(row.id)):
                yield from gather.on_answer((yield from self._stored(member, *place)))

    @property
    def _partial(self) -> PartialGather | None:
        state = self._box.rebuild.state
        return state.gather if state else None

    @_partial.setter
    def _partial(self, gather: PartialGather | None) -> None:
        assert self._box.rebuild.state
        self._box.rebuild.update(structs.replace(self._box.rebuild.state, gather=gather))

    def _address(self, gather: PartialGather) -> str:
        return format_address(tuple(sorted((self._box.me, *gather.members))), self._box.me)

    def _stored(self, author: str, id: bytes, sequence: int, forked: bool) -> Steps[Certified]:
        """A post that was certified earlier in this rebuild."""
        conversation = yield from self._box.conversations.find(id)
        assert conversation
        record = yield from self._box.conversations.record(id, sequence)
        card = yield from self._box.conversations.card(conversation, author)
        return Certified(conversation, record, parse_post(record.post), card, forked, None)


def receipt_of(own: Certified, operation_id: str | None = None) -> Receipt:
    """The receipt of a send whose last post this is."""
    post = own.post
    key = post_key(post.conversation, post.seen, post.id)
    return Receipt(own.conversation.address, key, format_id("pst", post.id), operation_id)
