"""The requester's side of a gather: a request to each member, and their answers as they come."""

from collections.abc import Mapping
from typing import Literal

from msgspec import structs

from .. import codec
from ..forms.form import Form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import Body, Terms
from ..posts.identity import Card
from ..posts.post import Draft
from ..schema.endpoint import AWAITED_ANSWERS, Answer, Operation, Receipt
from ..values import TextPart
from . import rules
from .operations import Operations


class Gathers:
    def __init__(self, mailbox: Mailbox, operations: Operations) -> None:
        self._box = mailbox
        self._operations = operations

    def start(
        self, to: str, cards: Mapping[str, Card], question: str, form: Form, deadline_at: int
    ) -> Steps[Receipt]:
        box = self._box
        asked = [name for name in cards if name != box.me]
        box.outbox.check_room(len(asked))
        nonce = box.kernel.entropy(rules.NONCE_SIZE)
        id = rules.gather_id(box.identity.card, nonce)
        terms = Terms("gather", deadline_at, form.schema, rules.answer_limit(len(asked)), nonce)
        body = codec.encode(Body([TextPart(question)], terms))
        posts = []
        for member in asked:
            pair = {name: cards[name] for name in sorted((box.me, member))}
            conversation = yield from box.conversations.among(pair)
            draft = Draft(conversation.id, conversation.window.head, list(pair.values()), body)
            sealed = box.outbox.add(draft)
            posts.append(sealed.id)
            box.journal.keep(AWAITED_ANSWERS, sealed.id + member.encode(), id)
        operation = Operation(id, to, box.me, asked, question, terms, posts)
        self._operations.begin(operation, form, deadline_at)
        return structs.replace(Receipt.of(to, draft, sealed, id), post_id=None)

    def on_answer(self, certified: Certified) -> Steps[None]:
        post, stamp = certified.post, certified.record.stamp
        awaited = post.request + post.author.encode()
        id = yield from self._box.journal.get(AWAITED_ANSWERS, awaited)
        found = (yield from self._operations.find(id)) if id else None
        if not found or stamp > found[0].terms.deadline_at:
            return
        operation, form = found
        self._box.journal.delete(AWAITED_ANSWERS, awaited)
        _, body = certified.open_answer(self._box)
        limit = operation.terms.answer_limit
        outcome = rules.UNREADABLE if body is None else rules.judge(body, form, limit)
        if (yield from self._operations.count(operation, post.author, Answer(outcome))):
            yield from self.finish(operation, stamp, "settled")

    def finish(
        self, operation: Operation, time: int, closed_by: Literal["settled", "deadline", "offline"]
    ) -> Steps[None]:
        answers = yield from self._operations.answers(operation)
        outcomes = {member: answer.outcome for member, answer in answers.items() if answer.outcome}
        self._stop_waiting(operation)
        yield from self._operations.succeed(operation, outcomes, time, closed_by)

    def fail(self, operation: Operation, error: str) -> Steps[None]:
        self._stop_waiting(operation)
        yield from self._operations.fail(operation, error)

    def _stop_waiting(self, operation: Operation) -> None:
        for post, member in zip(operation.posts, operation.asked, strict=True):
            self._box.journal.delete(AWAITED_ANSWERS, post + member.encode())
