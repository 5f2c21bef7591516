"""The way into the collectives, for our own questions and for every post that concerns one.

This module only finds the operation that something is about, and hands it over. What happens then
is for that operation's kind to say.
"""

from ..addresses import agent_address
from ..errors import CollectiveError
from ..forms.form import Form, copy_schema, travelled_form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import Body, Terms
from ..posts.identity import Fault
from ..posts.post import Post, Role
from ..schema.endpoint import AWAITED_ANSWERS, Receipt
from ..values import CollectiveRequest, Op, Part, TextPart
from . import rules
from .answering import Answering
from .base import Asking, BaseOperation, Screen, Surroundings
from .deadlines import Deadlines
from .gather import spare_member
from .kinds import KINDS
from .operations import Operations
from .requests import Requests

_TOO_FAR = "its deadline is over 31 days after the router's time"


class Collectives:
    """An endpoint's gathers and all_gathers. Each ending passes `screen` to reach the host."""

    def __init__(
        self, mailbox: Mailbox, operations: Operations, requests: Requests, screen: Screen
    ) -> None:
        self._box = mailbox
        self.surroundings = Surroundings(mailbox, operations, requests, screen)
        self.operations = operations
        self.requests = requests
        self.answering = Answering(mailbox, requests)

    def start(self) -> None:
        """Begin to watch the deadlines."""
        Deadlines(self._box, self.operations, self.find).start()

    def find(self, id: str) -> Steps[BaseOperation | None]:
        """The operation with this id, unless it has ended or never began."""
        found = yield from self.operations.find(id)
        return KINDS[found[0].terms.op](self.surroundings, *found) if found else None

    def ask(self, op: Op, asking: Asking) -> Steps[Receipt]:
        """Begin an operation of our own."""
        return KINDS[op].ask(self.surroundings, asking)

    def on_request(
        self, certified: Certified, key: bytes, body: Body
    ) -> Steps[tuple[str, CollectiveRequest | None]]:
        """The operation's id, and a peer's request as an item. Raises a `Fault` to drop it."""
        terms: Terms = body.collective
        kind, post = KINDS[terms.op], certified.post
        id = kind.identify(certified, terms)
        if id is None:
            raise Fault("collective-malformed", f"this is no place or no nonce for a {terms.op}")
        if terms.deadline_at < 0:  # in our own too, which a rebuild would try to schedule
            raise Fault("collective-malformed", "its deadline is out of range")
        ours = post.author == self._box.me
        operation = (yield from self.find(id)) if ours else None
        # Members would have to remember such a request for as long as its author likes.
        if terms.deadline_at > certified.record.stamp + rules.MAX_LEAD:
            if operation:
                yield from operation.fail(f"the request was dropped: {_TOO_FAR}")
            raise Fault("collective-malformed", _TOO_FAR)
        if ours:
            if operation:
                yield from operation.on_own_request(certified)
            return id, None
        question, form = _read_request(body.content, terms, len(certified.conversation.members))
        item = CollectiveRequest(
            id,
            terms.op,
            post.formatted_id,
            agent_address(post.author),
            certified.conversation.address,
            question,
            copy_schema(form.schema),
            terms.deadline_at,
            body.metadata,
        )
        yield from kind.join(self.surroundings, certified, key, item, terms, form)
        self.requests.remember(id, post, terms)
        return id, item

    def on_answer(self, certified: Certified) -> Steps[None]:
        post = certified.post
        if post.author == self._box.me and len(certified.conversation.members) == 2:
            return  # It answers a gather, and only the requester of a gather has an operation.
        if operation := (yield from self._begun_by(post.request, post.author)):
            yield from operation.on_answer(certified)

    def on_close(self, certified: Certified) -> Steps[None]:
        post = certified.post
        if operation := (yield from self._begun_by(post.request, post.author)):
            yield from operation.on_close(certified)
        elif post.author != self._box.me and self._box.me in post.wraps:
            yield from spare_member(self.surroundings, certified)  # only a gather's has wraps

    def on_refused(self, certified: Certified, reason: str) -> Steps[None]:
        """An answer or a close is not read here. Other members may count it, so we cannot go on."""
        post = certified.post
        if post.role is not Role.MESSAGE:
            operation = yield from self._begun_by(post.request, post.author)
            if operation and post.conversation in operation.row.places:
                yield from operation.fail(reason)

    def on_rejected(self, post: Post, reason: str) -> Steps[bool]:
        """The router will not take a post of ours. `reason` is the error for the host.

        Returns whether it was a close, or the request of an open operation. If so the host needs no
        other item, because the operation's ending tells it how things stand.
        """
        if post.role is Role.ANSWER:
            return False
        request = post.request if post.role is Role.CLOSE else post.id
        reader = next((name for name in post.wraps if name != self._box.me), "")
        operation = yield from self._begun_by(request, reader)
        if operation:
            yield from operation.on_rejected(post, reason)
        return operation is not None or post.role is Role.CLOSE

    def _begun_by(self, request: bytes, member: str) -> Steps[BaseOperation | None]:
        """The operation in which the post `request` asks `member`.

        An all_gather's id comes from its request's. A gather has a request for each member, so
        those that still wait for an answer are listed.
        """
        id = yield from self._box.journal.get(AWAITED_ANSWERS, request + member.encode())
        return (yield from self.find(id or rules.all_gather_id(request)))


def _read_request(content: list[Part], terms: Terms, members: int) -> tuple[str, Form]:
    """A peer's question and its form. Raises a `Fault` if the terms break a limit."""
    if not 0 < terms.answer_limit <= rules.answer_limit(members - 1):
        raise Fault("collective-malformed", "its answer limit is out of range")
    if len(content) != 1 or not isinstance(content[0], TextPart):
        raise Fault("collective-malformed", "its question is not one text")
    try:
        return content[0].text, travelled_form(terms.requested_schema)
    except CollectiveError:
        raise Fault("collective-malformed", "its form is invalid") from None
