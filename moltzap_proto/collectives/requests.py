"""The member's side: requests put to this agent, and its one answer to each."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from .. import codec
from ..errors import CollectiveError, SendError
from ..forms.form import travelled_form
from ..kernel.agenda import Agenda
from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..limits import describe_size
from ..mailbox.mailbox import Mailbox
from ..posts.body import Terms
from ..posts.hashing import digest
from ..posts.post import Draft, Post, Role
from ..schema.endpoint import (
    LATEST_REQUEST,
    OPEN_REQUESTS,
    OPEN_REQUESTS_AT,
    REQUESTS,
    Receipt,
    Request,
)
from ..values import CollectiveFailure, CollectiveRequest, CollectiveResponse, Guidance
from . import rules

_LISTED = 10  # requests named in an error


class PreparedAnswer(Struct, frozen=True):
    """An answer that is fit to send. A decline has no `content`."""

    id: str
    request: Request
    content: dict[str, Any] | None
    fingerprint: bytes
    body: bytes


class Requests:
    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._journal = mailbox.journal
        self._open = Agenda(mailbox.journal, OPEN_REQUESTS)

    def find(self, id: str) -> Steps[Request | None]:
        return self._journal.get(REQUESTS, id.encode())

    def remember(self, id: str, post: Post, terms: Terms) -> None:
        request = Request(post.conversation, post.author, post.id, terms)
        self._journal.keep(REQUESTS, id.encode(), request)

    def admit(
        self, item: CollectiveRequest, guidance: Guidance | None, *, show: bool
    ) -> Steps[None]:
        """Let the host know of a request, and show it unless it is no longer open."""
        now = self._box.clock.time()
        for expired in (yield from self._open.due(now - 1, 4)):
            yield from self.end(expired.id)
        request = yield from self._journal.require(REQUESTS, item.id.encode())
        ended = request.ended or not show
        self._journal.keep(
            REQUESTS, item.id.encode(), structs.replace(request, admitted=True, ended=ended)
        )
        self._journal.put(LATEST_REQUEST, request.conversation, item.id)
        if not ended and now <= item.deadline_at:
            self._open.add(item.deadline_at, item.id.encode(), item)
            self._journal.put(OPEN_REQUESTS_AT, _place(request, item.id), item.id)
            self._box.inbox.add(item.post_id, item, guidance)

    def end(self, id: str) -> Steps[None]:
        request = yield from self.find(id)
        if request and not request.answer:
            self._close(id, structs.replace(request, ended=True))

    def prepare(
        self, conversation: bytes | None, response: CollectiveResponse
    ) -> Steps[PreparedAnswer | Receipt]:
        """Check an answer, changing nothing. A repeat gives the first one's receipt."""
        id, request = yield from self._choose(conversation, response.id)
        terms, content = request.terms, response.content
        form = travelled_form(terms.requested_schema)
        content = None if content is None else form.coerce(content)
        fingerprint = digest(msgspec.json.encode(content, order="sorted"))
        if request.receipt and request.answer == fingerprint:
            return request.receipt
        if request.receipt:
            raise CollectiveError(id, CollectiveFailure("request-answered"))
        if request.ended or self._box.clock.time() > terms.deadline_at:
            raise CollectiveError(id, CollectiveFailure("request-expired"))
        if content is not None and (fields := form.problems(content)):
            raise CollectiveError(id, CollectiveFailure("answer-invalid", fields=fields))
        body = rules.encode_answer(content)
        if len(body) > terms.answer_limit:
            limit = describe_size(terms.answer_limit)
            detail = f"the answer is {len(body):,} bytes, and this request's limit is {limit}"
            raise SendError("content-invalid", detail)
        return PreparedAnswer(id, request, content, fingerprint, body)

    def recheck(self, reply: PreparedAnswer) -> Steps[None]:
        """After a wait, make sure that the request has not closed meanwhile."""
        request = yield from self._journal.require(REQUESTS, reply.id.encode())
        if request.ended or self._box.clock.time() > request.terms.deadline_at:
            raise CollectiveError(reply.id, CollectiveFailure("deadline-passed"))

    def post(self, reply: PreparedAnswer, guidance: Guidance | None) -> Steps[Receipt]:
        box, request, terms = self._box, reply.request, reply.request.terms
        box.outbox.check_room(1)
        conversation = yield from box.conversations.find(request.conversation)
        assert conversation
        readers = yield from box.contacts.known(sorted((box.me, request.requester)))
        draft = Draft(
            conversation.id,
            conversation.window.head,
            list(readers.values()),
            rules.pad(reply.body) if terms.op == "all_gather" else reply.body,
            Role.ANSWER,
            request.post,
        )
        receipt = Receipt.of(conversation.address, draft, box.outbox.add(draft), reply.id)
        receipt = structs.replace(receipt, late_after=terms.deadline_at, guidance=guidance)
        self._close(reply.id, structs.replace(request, answer=reply.fingerprint, receipt=receipt))
        self._journal.put(LATEST_REQUEST, conversation.id, reply.id)
        return receipt

    def _close(self, id: str, request: Request) -> None:
        self._journal.put(REQUESTS, id.encode(), request)
        self._journal.delete(OPEN_REQUESTS_AT, _place(request, id))
        self._open.remove(request.terms.deadline_at, id.encode())

    def _choose(self, conversation: bytes | None, id: str | None) -> Steps[tuple[str, Request]]:
        if conversation and id is None:
            id = yield from self._only_open(conversation)
        request = (yield from self.find(id)) if id else None
        if not (id and request and request.admitted and request.conversation == conversation):
            raise CollectiveError(id, CollectiveFailure("request-none"))
        return id, request

    def _only_open(self, conversation: bytes) -> Steps[str | None]:
        """The one open request here. With none, the latest, which explains the refusal."""
        start = conversation + number(self._box.clock.time())
        rows, more = yield from self._journal.scan(
            OPEN_REQUESTS_AT, start, conversation + END, limit=_LISTED + 1
        )
        if len(rows) < 2:
            return (
                rows[0][1] if rows else (yield from self._journal.get(LATEST_REQUEST, conversation))
            )
        choices = []
        for key, id in rows[:_LISTED]:
            item = yield from self._journal.require(OPEN_REQUESTS, key.removeprefix(conversation))
            choices.append(f"{id} asks {codec.excerpt(item.question)}")
        detail = "; ".join(choices) + ("; and more" if more else "")
        raise CollectiveError(None, CollectiveFailure("request-ambiguous", detail=detail))


def _place(request: Request, id: str) -> bytes:
    return request.conversation + number(request.terms.deadline_at) + id.encode()
