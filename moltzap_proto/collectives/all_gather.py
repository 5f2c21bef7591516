"""An all_gather, as its requester and its members all follow it in the log."""

from collections.abc import Mapping

from .. import codec
from ..forms.form import Form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import Body, Terms
from ..posts.identity import Card, Fault
from ..posts.post import Draft, Head, Role, close_key, parse_post
from ..schema.endpoint import Answer, Operation, Receipt
from ..values import CollectiveRequest, Outcome, TextPart
from . import rules
from .operations import Operations
from .requests import Requests

NO_CLOSE = "the requester did not close the all_gather within 24 hours of its deadline"
EARLY_CLOSE = "the requester closed the all_gather before its deadline, with answers outstanding"
UNREADABLE_CLOSE = "the requester's close of the all_gather cannot be read"


class AllGathers:
    def __init__(self, mailbox: Mailbox, operations: Operations, requests: Requests) -> None:
        self._box = mailbox
        self._operations = operations
        self._requests = requests

    def start(
        self, to: str, cards: Mapping[str, Card], question: str, form: Form, deadline_at: int
    ) -> Steps[Receipt]:
        box = self._box
        box.outbox.check_room(1)
        asked = [name for name in cards if name != box.me]
        terms = Terms("all_gather", deadline_at, form.schema, rules.answer_limit(len(asked)))
        conversation = yield from box.conversations.among(cards)
        body = codec.encode(Body([TextPart(question)], terms))
        draft = Draft(conversation.id, conversation.window.head, list(cards.values()), body)
        sealed = box.outbox.add(draft)
        id = rules.all_gather_id(sealed.id)
        operation = Operation(
            id, to, box.me, asked, question, terms, [sealed.id], conversation.id, sealed.key
        )
        self._operations.begin(operation, form, deadline_at)
        return Receipt.of(to, draft, sealed, id)

    def follow(
        self, certified: Certified, key: bytes, item: CollectiveRequest, terms: Terms, form: Form
    ) -> None:
        """Begin to follow a peer's all_gather, also one that has expired."""
        post = certified.post
        asked = [name for name in certified.conversation.members if name != post.author]
        operation = Operation(
            item.id,
            item.to,
            post.author,
            asked,
            item.question,
            terms,
            [post.id],
            post.conversation,
            key,
        )
        self._operations.begin(operation, form, terms.deadline_at + rules.CLOSE_GRACE)

    def on_answer(self, certified: Certified) -> Steps[None]:
        found = yield from self._find(certified)
        if not found:
            return
        operation, member = found[0], certified.post.author
        if (
            member == operation.requester
            or certified.record.stamp > operation.terms.deadline_at
            or (yield from self._operations.has_answer(operation, member))
        ):
            return
        ours = operation.requester == self._box.me
        key, _ = certified.open_answer(self._box) if ours else (None, None)
        outcome = rules.UNREADABLE if certified.forked else None
        answer = Answer(outcome, certified.record.sequence, key)
        if (yield from self._operations.count(operation, member, answer)) and ours:
            yield from self._close(operation)

    def on_close(self, certified: Certified) -> Steps[None]:
        found = yield from self._find(certified)
        if not found or certified.post.author != found[0].requester:
            return
        operation, form = found
        post, stamp, terms = certified.post, certified.record.stamp, operation.terms
        if stamp > terms.deadline_at + rules.CLOSE_GRACE:
            yield from self.fail(operation, NO_CLOSE)
            return
        try:
            certified.check_history()
            close = rules.decode_close(
                post.open(close_key(operation.request_key or b"", post.nonce))
            )
        except Fault:
            yield from self.fail(operation, UNREADABLE_CLOSE)
            raise
        answers = yield from self._operations.answers(operation)
        settled = len(answers) == len(operation.asked)
        if not settled and stamp <= terms.deadline_at:
            yield from self.fail(operation, EARLY_CLOSE)
            return
        outcomes: dict[str, Outcome] = {}
        for member, answer in answers.items():
            record = yield from self._box.conversations.record(post.conversation, answer.sequence)
            outcomes[member] = answer.outcome or rules.judge_revealed(
                parse_post(record.post), close.keys.get(member), form, terms.answer_limit
            )
        yield from self._requests.end(operation.id)
        yield from self._operations.succeed(
            operation, outcomes, stamp, "settled" if settled else "deadline", post.formatted_id
        )

    def on_due(self, operation: Operation, time: int) -> Steps[None]:
        """The router has promised `time`, which is at or past what the operation waited for."""
        if time >= operation.terms.deadline_at + rules.CLOSE_GRACE:
            yield from self.fail(operation, NO_CLOSE)
        else:
            yield from self._close(operation)

    def fail(self, operation: Operation, error: str) -> Steps[None]:
        yield from self._requests.end(operation.id)
        yield from self._operations.fail(operation, error)

    def _find(self, certified: Certified) -> Steps[tuple[Operation, Form] | None]:
        found = yield from self._operations.find(rules.all_gather_id(certified.post.request))
        return found if found and found[0].conversation == certified.post.conversation else None

    def _close(self, operation: Operation) -> Steps[None]:
        assert operation.conversation
        if (yield from self._operations.progress(operation)).closing:
            return
        answers = yield from self._operations.answers(operation)
        close = rules.CloseBody(
            {member: answer.key for member, answer in answers.items() if answer.key}
        )
        conversation = yield from self._box.conversations.find(operation.conversation)
        self._box.outbox.add(
            Draft(
                operation.conversation,
                conversation.window.head if conversation else Head(),
                (),
                codec.encode(close),
                Role.CLOSE,
                operation.posts[0],
                operation.request_key,
            )
        )
        yield from self._operations.await_close(
            operation, operation.terms.deadline_at + rules.CLOSE_GRACE
        )
