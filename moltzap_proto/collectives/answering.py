"""Answering a request: checking the host's answer against the form, and sealing it.

An answer is sent in two steps, `prepare` and `post`, because the outgoing firewall may take its
time in between.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from ..errors import CollectiveError, SendError
from ..forms.form import travelled_form
from ..kernel.kernel import Steps
from ..limits import describe_size
from ..mailbox.contacts import refusal_for
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import digest
from ..posts.post import Draft, Role
from ..schema.endpoint import REQUESTS, Receipt, Request, RequestState
from ..text.leaks import refuse_answers
from ..values import CollectiveFailure, CollectiveResponse, Guidance, Part
from . import rules
from .kinds import KINDS
from .requests import Requests

_CAUSES = {
    "enough": "the requester has enough answers",
    "withdrawn": "the requester has withdrawn it",
}


class PreparedAnswer(Struct, frozen=True):
    """An answer that is fit to send. A decline has no `content`."""

    id: str
    request: Request
    content: dict[str, Any] | None
    fingerprint: bytes
    body: bytes


def fingerprint_of(content: dict[str, Any] | None) -> bytes:
    """What tells a repeat of an answer from a different one."""
    return digest(msgspec.json.encode(content, order="sorted"))


class Answering:
    """Gives each request at most one answer of ours."""

    def __init__(self, mailbox: Mailbox, requests: Requests) -> None:
        self._box = mailbox
        self._requests = requests

    def prepare(
        self, conversations: Sequence[bytes], response: CollectiveResponse
    ) -> Steps[PreparedAnswer | Receipt]:
        """Check an answer, changing nothing. A repeat gives the first one's receipt."""
        id, request = yield from self._requests.choose(conversations, response.id)
        terms, content = request.terms, response.content
        form = travelled_form(terms.requested_schema)
        content = None if content is None else form.coerce(content)
        fingerprint = fingerprint_of(content)
        if request.receipt and request.answer == fingerprint:
            return request.receipt
        if request.receipt:
            raise CollectiveError(id, CollectiveFailure("request-answered"))
        if self._has_expired(request):
            raise _expired(id, request)
        if content is not None and not form.fits(content):
            fields = form.problems(content)
            raise CollectiveError(id, CollectiveFailure("answer-invalid", fields=fields))
        body = rules.encode_answer(content)
        if len(body) > terms.answer_limit:
            limit = describe_size(terms.answer_limit)
            detail = f"the answer is {len(body):,} bytes, and this request's limit is {limit}"
            raise SendError("content-invalid", detail)
        return PreparedAnswer(id, request, content, fingerprint, body)

    def refuse_in_chat(self, conversations: Sequence[bytes], content: list[Part]) -> Steps[None]:
        """Raise if a message would give away an answer to a request at its address."""
        found = []
        for conversation in conversations:
            found += yield from self._requests.unclosed(conversation)
        refuse_answers(
            content, [(id, each.terms.requested_schema, bool(each.receipt)) for id, each in found]
        )

    def recheck(self, reply: PreparedAnswer) -> Steps[None]:
        """After a wait, make sure that the request has not closed meanwhile."""
        request = yield from self._box.journal.require(REQUESTS, reply.id.encode())
        if request.cause or request.state is RequestState.FORGOTTEN:
            raise _expired(reply.id, request)
        if self._has_expired(request):
            raise CollectiveError(reply.id, CollectiveFailure("deadline-passed"))

    def post(
        self, reply: PreparedAnswer, guidance: Guidance | None, memo: bytes | None
    ) -> Steps[Receipt]:
        """Put the answer in the outbox, sealed so that only we and the requester can open it."""
        box, request, terms = self._box, reply.request, reply.request.terms
        box.outbox.check_room(1)
        conversation = yield from box.conversations.find(request.conversation)
        assert conversation
        requester = yield from box.conversations.card(conversation, request.requester)
        if box.contacts.any_changed and (obstacle := (yield from box.contacts.obstacle(requester))):
            if requester == (yield from box.contacts.pinned(requester.name)):
                raise refusal_for(requester.name, obstacle)
            detail = f"{requester.name} asked it with a key that has been replaced"
            raise CollectiveError(reply.id, CollectiveFailure("request-expired", detail=detail))
        readers = sorted((box.identity.card, requester), key=lambda card: card.name)
        draft = Draft(
            conversation.id,
            conversation.window.head,
            readers,
            rules.pad(reply.body) if KINDS[terms.op].blind else reply.body,
            Role.ANSWER,
            request.post,
            memo=memo,
        )
        receipt = Receipt.of(conversation.address, draft, box.outbox.add(draft), reply.id)
        receipt = structs.replace(receipt, late_after=terms.deadline_at, guidance=guidance)
        self._requests.record_answer(reply.id, request, reply.fingerprint, receipt)
        return receipt

    def _has_expired(self, request: Request) -> bool:
        ended = request.state is RequestState.ENDED
        return ended or self._box.clock.time() > request.terms.deadline_at


def _expired(id: str, request: Request) -> CollectiveError:
    detail = request.cause and _CAUSES[request.cause]
    return CollectiveError(id, CollectiveFailure("request-expired", detail=detail))
