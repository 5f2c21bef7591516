"""A gather: one request to each member, whose answers only the requester sees.

Each request travels in the direct conversation of the requester and one member, so members know
nothing of each other. Only the requester has an operation. A member has just a request.

If a gather ends early, those who have not answered get a close, so that they can stop working on
it. A member that is too old to know such a close ignores it.
"""

from msgspec import structs

from .. import codec
from ..forms.form import Form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import Terms
from ..posts.identity import Fault, Identity
from ..posts.memo import hide_memo, read_memo
from ..posts.post import Draft, Post, Role
from ..schema.endpoint import AWAITED_ANSWERS, REJECTIONS, Answer, Receipt
from ..values import Answered, ClosedBy, CollectiveRequest, EarlyEnding, NoAnswer, Outcome
from . import rules
from .base import Asking, BaseOperation, Surroundings
from .operations import Ending

_NOT_ASKED = Answer(NoAnswer())  # stands in for a member whose request the router has rejected
_MEMO_CHECK = bytes(4)  # tells a memo from a nonce that is all random


class Gather(BaseOperation):
    """A gather that we have asked. Each answer is opened and judged as it comes."""

    blind = False

    @classmethod
    def ask(cls, surroundings: Surroundings, asking: Asking) -> Steps[Receipt]:
        box, cards, form = surroundings.mailbox, asking.cards, asking.form
        asked = asking.asked
        box.outbox.check_room(len(asked))
        nonce = _make_nonce(len(asked), asking.enough, box)
        id = rules.gather_id(box.identity.card, nonce)
        limit = rules.answer_limit(len(asked))
        terms = Terms("gather", asking.deadline_at, form.schema, limit, nonce)
        body = asking.body(terms)
        posts, places = [], []
        for member in asked:
            pair = {name: cards[name] for name in sorted((box.me, member))}
            conversation = yield from box.conversations.among(pair)
            draft = Draft(
                conversation.id,
                conversation.window.head,
                list(pair.values()),
                body,
                memo=asking.memo,
            )
            sealed = box.outbox.add(draft)
            posts.append(sealed.id)
            places.append(conversation.id)
            box.journal.keep(AWAITED_ANSWERS, sealed.id + member.encode(), id)
        row = structs.replace(asking.operation(id, terms, posts), conversations=places)
        surroundings.operations.begin(row, form, asking.deadline_at)
        return structs.replace(Receipt.of(asking.to, draft, sealed, id), post_id=None)

    @classmethod
    def identify(cls, request: Certified, terms: Terms) -> str | None:
        if not _is_direct(request) or terms.nonce is None or len(terms.nonce) != rules.NONCE_SIZE:
            return None
        return rules.gather_id(request.author, terms.nonce)

    @classmethod
    def join(
        cls,
        surroundings: Surroundings,
        request: Certified,
        key: bytes,
        item: CollectiveRequest,
        terms: Terms,
        form: Form,
    ) -> Steps[None]:
        if terms.enough is not None:
            raise Fault("collective-malformed", "a gather's terms have no enough")
        # The requester chooses the nonce that the id comes from, so it could use one twice.
        if (yield from surroundings.requests.find(item.id)):
            raise Fault("collective-repeated", f"{item.id} has been asked before")

    def on_own_request(self, request: Certified) -> Steps[None]:
        # A rejection is only the router's word, and this is proof that the member was asked.
        member = self._asked_by(request.post)
        if not member or not (yield from self._operations.standing(self.row)).answered:
            return  # Nobody has been given up, which is known without a read of the store.
        if (yield from self._operations.answer_of(self.row, member)) == _NOT_ASKED:
            yield from self._operations.uncount(self.row, member)

    def on_answer(self, answer: Certified) -> Steps[None]:
        post, stamp, terms = answer.post, answer.record.stamp, self.row.terms
        if stamp > terms.deadline_at or post.conversation != (yield from self._place(post.author)):
            return
        # Without this row the member's later posts find no operation, so only its first counts.
        self._box.journal.delete(AWAITED_ANSWERS, post.request + post.author.encode())
        _, body = answer.open_answer(self._box)
        limit = terms.answer_limit
        outcome = rules.UNREADABLE if body is None else rules.judge(body, self._form, limit)
        place = (yield from self._operations.standing(self.row)).answered
        standing = yield from self._operations.count(
            self.row, post.author, Answer(outcome, place), fits=isinstance(outcome, Answered)
        )
        if closed_by := self._ends_by(standing):
            yield from self.finish(stamp, closed_by)

    def on_close(self, close: Certified) -> Steps[None]:
        """No close has a say in a gather's result."""
        yield from ()

    def on_due(self, time: int) -> Steps[None]:
        return self.finish(time, "deadline")

    def on_rejected(self, post: Post, reason: str) -> Steps[None]:
        """Stop waiting for the one member who was not asked. If nobody was, the gather fails."""
        member = self._asked_by(post)
        if not member or (yield from self._operations.answer_of(self.row, member)):
            return
        standing = yield from self._operations.count(self.row, member, _NOT_ASKED)
        if standing.answered < len(self.row.asked):
            return
        answers = yield from self._operations.answers(self.row)
        if all(answer == _NOT_ASKED for answer in answers.values()):
            self._box.journal.put(REJECTIONS, self.row.id.encode(), reason)  # for its `SendResult`
            yield from self.fail(reason)
        else:
            yield from self.finish(self._box.clock.time(), "settled")

    def withdraw(self) -> Steps[None]:
        return self.finish(self._box.clock.time(), "withdrawn")

    def replies(self) -> Steps[dict[str, Outcome | None]]:
        answers = yield from self._operations.answers(self.row)
        # A member who was not asked may yet be, so it is awaited until the gather ends.
        return {member: each.outcome for member, each in answers.items() if each != _NOT_ASKED}

    def finish(self, time: int, closed_by: ClosedBy) -> Steps[None]:
        """End with the answers that have come."""
        answers = yield from self._operations.answers(self.row)
        outcomes = {member: answer.outcome for member, answer in answers.items() if answer.outcome}
        # In a rebuild this has all happened before, and the members were told then.
        if closed_by in ("enough", "withdrawn") and not self._box.rebuild.active:
            for member, request in zip(self.row.asked, self.row.posts, strict=True):
                if member not in outcomes:
                    yield from self._post_close(member, request, closed_by)
        yield from self._succeed(outcomes, time, closed_by)

    def _post_close(self, member: str, request: bytes, closed_by: EarlyEnding) -> Steps[None]:
        box = self._box
        pair = yield from box.contacts.known(sorted((box.me, member)))
        direct = yield from box.conversations.among(pair)
        if direct.id != (yield from self._place(member)) or (
            yield from box.contacts.obstacle(pair[member])
        ):
            return  # one of the two keys that the request was between has gone
        body = codec.encode(rules.GatherCloseBody(self.row.id, closed_by))
        readers = list(pair.values())
        box.outbox.add(Draft(direct.id, direct.window.head, readers, body, Role.CLOSE, request))

    def _end(self, item: Ending) -> Steps[None]:
        for post, member in zip(self.row.posts, self.row.asked, strict=True):
            self._box.journal.delete(AWAITED_ANSWERS, post + member.encode())
        return super()._end(item)

    def _place(self, member: str) -> Steps[bytes]:
        """The conversation in which a member was asked."""
        if self.row.conversations:
            return self.row.conversations[self.row.asked.index(member)]
        return (yield from self._box.conversations.at(sorted((self._box.me, member))))[0]

    def _asked_by(self, request: Post) -> str | None:
        """The member to whom one of our requests went."""
        posts = self.row.posts
        return self.row.asked[posts.index(request.id)] if request.id in posts else None


def _make_nonce(size: int, enough: int | None, box: Mailbox) -> bytes:
    """The nonce of a gather's terms. It hides what a rebuild needs and members must not learn."""
    return hide_memo(bytes([size, enough or 0]) + _MEMO_CHECK, box.identity, box.kernel.entropy)


def read_gather_nonce(terms: Terms, me: Identity) -> tuple[int | None, int | None]:
    """How many members a gather of ours asked, and its `enough`. Version 0.1 noted neither."""
    memo = read_memo(terms.nonce or b"", me)
    return (memo[0], memo[1] or None) if memo.endswith(_MEMO_CHECK) else (None, None)


def _is_direct(certified: Certified) -> bool:
    """Whether a post is where a gather's belong: in a conversation of its author and us alone."""
    return len(certified.conversation.members) == 2


def spare_member(surroundings: Surroundings, close: Certified) -> Steps[None]:
    """As a member, end the request that a gather's close names."""
    _, opened = close.open(surroundings.mailbox.identity)
    body, post = rules.decode_gather_close(opened), close.post
    request = (yield from surroundings.requests.find(body.id)) if body.id.isascii() else None
    if request is None:
        return
    # Every member knows the gather's id, so it must be the requester who says this.
    named = request.requester, request.conversation, request.post
    if named == (post.author, post.conversation, post.request):
        yield from surroundings.requests.end(body.id, body.closed_by)
