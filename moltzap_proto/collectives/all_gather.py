"""An all_gather: one request to a group, whose answers everyone sees at the same moment.

Each answer is sealed for the requester alone, so that no member is swayed by another. The
requester ends the operation with a close that holds the answers' keys. Everyone, the requester too,
then derives the result from that close and the log, by the same rules, and so they all agree.
"""

from collections.abc import Mapping

import msgspec

from .. import codec
from ..forms.form import Form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..posts.body import Terms
from ..posts.identity import Card, Fault
from ..posts.post import Draft, Head, Post, Role, close_key, parse_post
from ..schema.endpoint import Answer, Operation, OperationState, Receipt
from ..values import (
    Answered,
    ClosedBy,
    CollectiveRequest,
    CollectiveResult,
    NoAnswer,
    Outcome,
)
from . import rules
from .base import Asking, BaseOperation, Surroundings
from .operations import Ending

NO_CLOSE = "the requester did not close the all_gather within 24 hours of its deadline"
EARLY_CLOSE = "the requester closed the all_gather before its deadline, with answers outstanding"
UNREADABLE_CLOSE = "the requester's close of the all_gather cannot be read"
FORMER_KEY = "it was asked with a former key of this agent, which cannot close it"
UNCHECKED = "an answer or the close names a record that this agent has missed or deleted"


class AllGather(BaseOperation):
    """An all_gather that we have asked or been asked. Both sides follow it in the log."""

    blind = True

    @classmethod
    def ask(cls, surroundings: Surroundings, asking: Asking) -> Steps[Receipt]:
        box, cards, form = surroundings.mailbox, asking.cards, asking.form
        box.outbox.check_room(1)
        limit = rules.answer_limit(len(asking.asked))
        terms = Terms("all_gather", asking.deadline_at, form.schema, limit, enough=asking.enough)
        group = yield from box.conversations.among(cards)
        body = asking.body(terms)
        draft = Draft(group.id, group.window.head, list(cards.values()), body, memo=asking.memo)
        sealed = box.outbox.add(draft)
        id = rules.all_gather_id(sealed.id)
        row = asking.operation(id, terms, [sealed.id])
        row = msgspec.structs.replace(row, conversation=group.id, request_key=sealed.key)
        surroundings.operations.begin(row, form, asking.deadline_at)
        return Receipt.of(asking.to, draft, sealed, id)

    @classmethod
    def identify(cls, request: Certified, terms: Terms) -> str | None:
        if len(request.conversation.members) == 2 or terms.nonce is not None:
            return None
        return rules.all_gather_id(request.post.id)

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
        """A member gets the result even if it never sees the request, so it always follows."""
        yield from ()
        post, group = request.post, request.conversation
        asked = [name for name in group.members if name != post.author]
        if terms.enough is not None and not 1 <= terms.enough <= len(asked):
            raise Fault("collective-malformed", "its enough is out of range")
        row = Operation(
            item.id,
            item.to,
            post.author,
            asked,
            item.question,
            terms,
            [post.id],
            group.id,
            key,
            terms.enough,
        )
        surroundings.operations.begin(row, form, terms.deadline_at + rules.CLOSE_GRACE)

    def on_own_request(self, request: Certified) -> Steps[None]:
        yield from ()

    def on_answer(self, answer: Certified) -> Steps[None]:
        row, member = self.row, answer.post.author
        if (
            not self._is_here(answer)
            or member == row.requester
            or answer.record.stamp > row.terms.deadline_at
            or (yield from self._operations.answer_of(row, member))
        ):
            return
        # A rebuild puts off our close, which must still reveal nothing past the last that counts.
        opens = self.ours and (yield from self._operations.standing(row)).fitting != row.enough
        # Other members may see a fork where we cannot check. Without its key, none can count it.
        opens = opens and not answer.unchecked
        key, body = answer.open_answer(self._box) if opens else (None, None)
        fits = False
        if row.enough and body is not None:
            fits = isinstance(rules.judge(body, self._form, row.terms.answer_limit), Answered)
        outcome = rules.UNREADABLE if answer.forked else None
        counted = Answer(outcome, answer.record.sequence, key, answer.unchecked)
        standing = yield from self._operations.count(row, member, counted, fits=fits)
        if self.ours and self._ends_by(standing):
            yield from self._post_close()

    def on_close(self, close: Certified) -> Steps[None]:
        row, post, stamp = self.row, close.post, close.record.stamp
        if not self._is_here(close) or post.author != row.requester:
            return
        if stamp > self._last_chance:
            yield from self.fail(NO_CLOSE)
            return
        try:
            close.check_history()
            body = rules.decode_close(post.open(close_key(row.request_key or b"", post.nonce)))
        except Fault:
            yield from self.fail(UNREADABLE_CLOSE)
            raise
        if close.unchecked:
            yield from self.fail(UNCHECKED)
            return
        if body.keys is msgspec.UNSET:
            yield from self._conclude(close, {}, "withdrawn")
            return
        outcomes, enough = yield from self._open_answers(close, body.keys)
        answers = yield from self._operations.answers(row)
        if any(answers[member].unchecked and member in body.keys for member in outcomes):
            yield from self.fail(UNCHECKED)  # the members who can check it may have seen a fork
        elif enough:
            yield from self._conclude(close, outcomes, "enough")
        elif len(outcomes) == len(row.asked):
            yield from self._conclude(close, outcomes, "settled")
        elif stamp > row.terms.deadline_at:
            yield from self._conclude(close, outcomes, "deadline")
        else:  # or a requester could shut out a member whose answer it does not want
            yield from self.fail(EARLY_CLOSE)

    def on_due(self, time: int) -> Steps[None]:
        """The requester closes at the deadline, and everyone gives up on a close a day later."""
        return self.fail(NO_CLOSE) if time >= self._last_chance else self._post_close()

    def on_rejected(self, post: Post, reason: str) -> Steps[None]:
        """Without its one request or its one close, an all_gather can have no result."""
        return self.fail(reason)

    def withdraw(self) -> Steps[None]:
        return self._post_close(reveal=False)

    def replies(self) -> Steps[dict[str, Outcome | None]]:
        """The requester could open the answers, but its host sees them when the members do."""
        return dict.fromkeys((yield from self._operations.answers(self.row)))

    @property
    def _last_chance(self) -> int:
        """The last stamp at which a close counts."""
        return self.row.terms.deadline_at + rules.CLOSE_GRACE

    def _is_here(self, certified: Certified) -> bool:
        """A post in another conversation is not in every member's log, so it cannot count."""
        return certified.post.conversation == self.row.conversation

    def _open_answers(
        self, close: Certified, keys: Mapping[str, bytes]
    ) -> Steps[tuple[dict[str, Outcome], bool]]:
        """The outcomes of the answers that count, and whether they are enough.

        They count in the log's order, up to the one that is enough. Keys for later ones are
        ignored, so that the requester cannot choose how many it takes.
        """
        outcomes: dict[str, Outcome] = {}
        fitting, limit = 0, self.row.terms.answer_limit
        for member, answer in (yield from self._operations.answers(self.row)).items():
            record = yield from self._box.conversations.record(
                close.post.conversation, answer.sequence
            )
            outcomes[member] = answer.outcome or rules.judge_revealed(
                parse_post(record.post), keys.get(member), self._form, limit
            )
            fitting += isinstance(outcomes[member], Answered)
            if fitting == self.row.enough:
                return outcomes, True
        return outcomes, False

    def _conclude(
        self, close: Certified, outcomes: Mapping[str, Outcome], closed_by: ClosedBy
    ) -> Steps[None]:
        if closed_by in ("enough", "withdrawn"):
            yield from self._requests.end(self.row.id, closed_by)
        yield from self._succeed(outcomes, close.record.stamp, closed_by, close.post.formatted_id)

    def _post_close(self, *, reveal: bool = True) -> Steps[None]:
        """Put our one close in the outbox. It may already be with the router, so it stands."""
        row = self.row
        assert row.conversation
        if (yield from self._operations.standing(row)).state is OperationState.CLOSING:
            return
        if self._box.rebuild.active:  # the rest of the log may hold the close that we posted then
            yield from self._operations.make_due(row)
            return
        answers = yield from self._operations.answers(row)
        keys = {member: answer.key for member, answer in answers.items() if answer.key}
        body = codec.encode(rules.CloseBody(keys) if reveal else rules.CloseBody())
        conversation = yield from self._box.conversations.find(row.conversation)
        if conversation and conversation.identity is not self._box.identity:
            yield from self.fail(FORMER_KEY)
            return
        seen = conversation.window.head if conversation else Head()
        self._box.outbox.add(
            Draft(row.conversation, seen, (), body, Role.CLOSE, row.posts[0], row.request_key)
        )
        yield from self._operations.await_close(row, self._last_chance)

    def _authors(self, item: Ending) -> Steps[list[Card]]:
        row, conversations = self.row, self._box.conversations
        group = yield from conversations.find(row.conversation or b"")
        if not (group and group.begun):
            return []
        cards = yield from conversations.cards(group)
        outcomes = item.outcomes if isinstance(item, CollectiveResult) else []
        replied = [each.member for each in outcomes if not isinstance(each.outcome, NoAnswer)]
        return [cards[name.removeprefix("agent:")] for name in (row.requester, *replied)]

    def _end(self, item: Ending) -> Steps[None]:
        yield from self._requests.end(self.row.id)
        yield from super()._end(item)
