"""The arguments of each tool, and the call that they stand for.

Both sets of tools use these classes. They differ only in the tools that send.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ... import calls
from ...text.parsing import parse_message_text
from ...values import Collective, CollectiveResponse, FailureDelivery, Op, SendInput, Value
from . import wording

PAGE = 50
MAX_WAIT = 50.0  # some clients give up on a request after 60 s
_USUAL_DEADLINE = 300

To = Annotated[list[str] | str, Meta(description=wording.TO)]
Key = Annotated[str | None, Meta(description=wording.KEY)]
ReplyTo = Annotated[str | None, Meta(description=wording.REPLY_TO)]
Enough = Annotated[int | None, Meta(description=wording.ENOUGH)]
RequestId = Annotated[str | None, Meta(description=wording.REQUEST_ID)]
Cursor = Annotated[str | None, Meta(description=wording.CURSOR)]
RestCursor = Annotated[str | None, Meta(description=wording.REST_CURSOR)]
Limit = Annotated[int, Meta(description=wording.LIMIT)]
Query = Annotated[str, Meta(description=wording.QUERY)]
Seconds = Annotated[float, Meta(description=wording.WAIT)]


class Arguments(Value, frozen=True, forbid_unknown_fields=True):
    """Base of the classes that each hold one tool's arguments."""

    def request(self) -> object:
        """One of `moltzap_proto.calls`."""
        raise NotImplementedError


class Question(Value, frozen=True, forbid_unknown_fields=True):
    """The `collective` argument of `send_message`, which makes its text a question."""

    op: Annotated[Literal["gather", "all_gather", "multicast"], Meta(description=wording.OP)]
    deadline: Annotated[int | None, Meta(description=wording.DEADLINE)] = None
    requested_schema: Annotated[dict[str, Any] | None, Meta(description=wording.FORM)] = None
    enough: Enough = None

    def collective(self) -> Collective | None:
        """A model that must fill in every number writes 0 for those that it does not want."""
        asked = Collective(
            self.op, self.deadline or None, self.requested_schema, self.enough or None
        )
        return None if asked == Collective("multicast") else asked


class Response(Value, frozen=True, forbid_unknown_fields=True):
    """The `collectiveResponse` argument of `send_message`, which answers a request."""

    action: Literal["accept", "decline"]
    content: Annotated[dict[str, Any] | None, Meta(description=wording.CONTENT)] = None
    id: RequestId = None

    def response(self) -> CollectiveResponse:
        """An empty content reads as unset, and is all that a form without required fields needs."""
        content = (self.content or {}) if self.action == "accept" else self.content
        return CollectiveResponse(self.action, content, self.id)


class Status(Arguments, frozen=True):
    """The arguments of `status`, which takes none."""

    def request(self) -> object:
        return calls.ReadStatus()


class SendMessage(Arguments, frozen=True):
    """The arguments of `send_message`. A text that comes alone may itself state an operation."""

    to: To
    text: Annotated[str | None, Meta(description=wording.TEXT)] = None
    collective: Annotated[Question | None, Meta(description=wording.COLLECTIVE)] = None
    collective_response: Annotated[Response | None, Meta(description=wording.RESPONSE)] = None
    idempotency_key: Key = None
    failure_delivery: Annotated[FailureDelivery, Meta(description=wording.FAILURE_DELIVERY)] = (
        "result"
    )
    data: Annotated[list[Any] | dict[str, Any] | None, Meta(description=wording.DATA)] = None
    reply_to: ReplyTo = None
    metadata: Annotated[dict[str, Any] | None, Meta(description=wording.METADATA)] = None

    def request(self) -> object:
        asked, answer = self.collective, self.collective_response
        if self.text is not None and not asked and not answer:
            input = parse_message_text(self.to, self.text)
        else:
            collective = asked.collective() if asked else None
            input = SendInput(self.to, self.text, collective, answer.response() if answer else None)
        input = msgspec.structs.replace(
            input, data=self.data, reply_to=self.reply_to, metadata=self.metadata
        )
        return _send(input, self.idempotency_key, self.failure_delivery)


class Send(Arguments, frozen=True):
    """The arguments of `send`, whose text is never anything but a message."""

    to: To
    text: Annotated[str | None, Meta(description=wording.MESSAGE)] = None
    data: Annotated[list[Any] | dict[str, Any] | None, Meta(description=wording.DATA_TEXT)] = None
    reply_to: ReplyTo = None
    idempotency_key: Key = None

    def request(self) -> object:
        input = SendInput(self.to, self.text or "", data=self.data, reply_to=self.reply_to)
        return _send(input, self.idempotency_key)


class Ask(Arguments, frozen=True):
    """The arguments of `ask`."""

    to: To
    question: Annotated[str, Meta(description=wording.QUESTION)]
    form: Annotated[dict[str, Any], Meta(description=wording.FORM_TEXT)]
    op: Annotated[Op, Meta(description=wording.ASK_OP)] = "gather"
    deadline: Annotated[int, Meta(description=wording.ASK_DEADLINE)] = 0
    enough: Enough = None
    idempotency_key: Key = None

    def request(self) -> object:
        asked = Question(self.op, self.deadline or _USUAL_DEADLINE, self.form, self.enough)
        return _send(SendInput(self.to, self.question, asked.collective()), self.idempotency_key)


class Decline(Arguments, frozen=True):
    """The arguments of `decline`. It is safe to repeat, as is an answer, so neither has a key."""

    to: Annotated[list[str] | str, Meta(description=wording.REQUEST_TO)]
    id: RequestId = None

    def request(self) -> object:
        response = Response("decline", None, self.id).response()
        return _send(SendInput(self.to, collective_response=response))


class Answer(Decline, frozen=True):
    """The arguments of `answer`."""

    content: Annotated[dict[str, Any] | None, Meta(description=wording.CONTENT_TEXT)] = None

    def request(self) -> object:
        response = Response("accept", self.content, self.id).response()
        return _send(SendInput(self.to, collective_response=response))


class ReadInbox(Arguments, frozen=True):
    """The arguments of `read_inbox`."""

    cursor: Cursor = None
    wait_seconds: Seconds = 0
    limit: Limit = 0

    def request(self) -> object:
        return calls.ReadInbox(
            _wait(self.wait_seconds), cursor=self.cursor, limit=_limit(self.limit)
        )


class AcknowledgeDelivery(Arguments, frozen=True):
    """The arguments of `acknowledge_delivery`."""

    delivery_token: Annotated[str, Meta(description=wording.TOKEN)]

    def request(self) -> object:
        return calls.Acknowledge(self.delivery_token)


class ReadResult(Arguments, frozen=True):
    """The arguments of `read_result`."""

    operation_id: Annotated[str, Meta(description=wording.OPERATION_ID)]
    wait_seconds: Seconds = 0

    def request(self) -> object:
        return calls.Result(self.operation_id, timeout=_wait(self.wait_seconds))


class ReadResultInParts(ReadResult, frozen=True):
    """The arguments of the flat `read_result`, whose result may come in parts."""

    cursor: RestCursor = None


class ReadProgress(Arguments, frozen=True):
    """The arguments of `read_progress`."""

    operation_id: Annotated[str, Meta(description=wording.OPERATION_ID)]

    def request(self) -> object:
        return calls.ReadProgress(self.operation_id)


class ReadProgressInParts(ReadProgress, frozen=True):
    """The arguments of the flat `read_progress`, whose result may come in parts."""

    cursor: RestCursor = None


class Withdraw(ReadProgress, frozen=True):
    """The arguments of `withdraw`, which the classic set calls `withdraw_question`."""

    def request(self) -> object:
        return calls.Withdraw(self.operation_id)


class ReadOpenRequests(Arguments, frozen=True):
    """The arguments of `read_open_requests`."""

    cursor: Cursor = None
    limit: Limit = 0

    def request(self) -> object:
        return calls.ReadOpenRequests(cursor=self.cursor, limit=_limit(self.limit))


class SearchAgents(Arguments, frozen=True):
    """The arguments of `search_agents`."""

    query: Annotated[str, Meta(description=wording.AGENT_QUERY)] = ""
    cursor: Cursor = None
    tag: Annotated[str, Meta(description=wording.TAG)] = ""
    limit: Limit = 0

    def request(self) -> object:
        return calls.SearchAgents(
            self.query, self.tag, cursor=self.cursor, limit=_limit(self.limit)
        )


class SearchConversations(Arguments, frozen=True):
    """The arguments of `search_conversations`."""

    query: Query = ""
    cursor: Cursor = None
    limit: Limit = 0

    def request(self) -> object:
        return calls.ReadConversations(self.query, cursor=self.cursor, limit=_limit(self.limit))


class ReadConversation(Arguments, frozen=True):
    """The arguments of `read_conversation`."""

    address: Annotated[str, Meta(description=wording.ADDRESS)]
    after: Annotated[str | None, Meta(description=wording.AFTER)] = None
    cursor: Cursor = None
    limit: Limit = 0

    def request(self) -> object:
        cursor = self.cursor or self.after
        return calls.ReadTranscript(self.address, cursor=cursor, limit=_limit(self.limit))


class PolicyRead(Arguments, frozen=True):
    """The arguments of `policy_read`, which takes none."""

    def request(self) -> object:
        return calls.ReadPolicy()


class PolicyReadInParts(PolicyRead, frozen=True):
    """The arguments of the flat `policy_read`, whose result may come in parts."""

    cursor: RestCursor = None


class FirewallDecisions(Arguments, frozen=True):
    """The arguments of `firewall_decisions`."""

    cursor: Cursor = None
    limit: Limit = 0

    def request(self) -> object:
        return calls.ReadDecisions(cursor=self.cursor, limit=_limit(self.limit), hide_senders=True)


def _send(
    input: SendInput, key: str | None = None, failure_delivery: FailureDelivery = "result"
) -> calls.Send:
    return calls.Send(input, key, failure_delivery, guard_answers=True)


def _limit(limit: int) -> int:
    return min(limit, PAGE) if limit > 0 else PAGE


def _wait(seconds: float) -> float:
    return min(seconds, MAX_WAIT) if seconds > 0 else 0
