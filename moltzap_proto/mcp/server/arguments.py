"""The arguments of each tool: reading what a model wrote, and turning it into a call.

The JSON Schema that a model is shown is made from the same classes, so the two cannot differ.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ... import calls
from ...text.parsing import parse_message_text
from ...values import Collective, CollectiveResponse, FailureDelivery, SendInput, Value
from ..protocol import Json
from . import wording

PAGE = 50
MAX_WAIT = 50.0  # some clients give up on a request after 60 s

Cursor = Annotated[str | None, Meta(description=wording.CURSOR)]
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
    enough: Annotated[int | None, Meta(description=wording.ENOUGH)] = None


class Response(Value, frozen=True, forbid_unknown_fields=True):
    """The `collectiveResponse` argument of `send_message`, which answers a request."""

    action: Literal["accept", "decline"]
    content: Annotated[dict[str, Any] | None, Meta(description=wording.CONTENT)] = None
    id: Annotated[str | None, Meta(description=wording.REQUEST_ID)] = None


class Status(Arguments, frozen=True):
    """The arguments of `status`, which takes none."""

    def request(self) -> object:
        return calls.ReadStatus()


class SendMessage(Arguments, frozen=True):
    """The arguments of `send_message`. A text that comes alone may itself state an operation."""

    to: Annotated[list[str] | str, Meta(description=wording.TO)]
    text: Annotated[str | None, Meta(description=wording.TEXT)] = None
    collective: Annotated[Question | None, Meta(description=wording.COLLECTIVE)] = None
    collective_response: Annotated[Response | None, Meta(description=wording.RESPONSE)] = None
    idempotency_key: Annotated[str | None, Meta(description=wording.KEY)] = None
    failure_delivery: Annotated[FailureDelivery, Meta(description=wording.FAILURE_DELIVERY)] = (
        "result"
    )
    data: Annotated[list[Any] | dict[str, Any] | None, Meta(description=wording.DATA)] = None
    reply_to: Annotated[str | None, Meta(description=wording.REPLY_TO)] = None
    metadata: Annotated[dict[str, Any] | None, Meta(description=wording.METADATA)] = None

    def request(self) -> object:
        asked, answer = self.collective, self.collective_response
        if self.text is not None and not asked and not answer:
            input = parse_message_text(self.to, self.text)
        else:
            input = SendInput(
                self.to,
                self.text or None,  # some models fill in every field
                Collective(asked.op, asked.deadline, asked.requested_schema, asked.enough)
                if asked
                else None,
                CollectiveResponse(answer.action, answer.content, answer.id) if answer else None,
            )
        input = msgspec.structs.replace(
            input,
            data=self.data or None,
            reply_to=self.reply_to or None,
            metadata=self.metadata or None,
        )
        return calls.Send(input, self.idempotency_key or None, self.failure_delivery)


class ReadInbox(Arguments, frozen=True):
    """The arguments of `read_inbox`."""

    cursor: Cursor = None
    wait_seconds: Seconds = 0

    def request(self) -> object:
        return calls.ReadInbox(_wait(self.wait_seconds), cursor=self.cursor or None, limit=PAGE)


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


class ReadProgress(Arguments, frozen=True):
    """The arguments of `read_progress`."""

    operation_id: Annotated[str, Meta(description=wording.OPERATION_ID)]

    def request(self) -> object:
        return calls.ReadProgress(self.operation_id)


class WithdrawQuestion(ReadProgress, frozen=True):
    """The arguments of `withdraw_question`."""

    def request(self) -> object:
        return calls.Withdraw(self.operation_id)


class ReadOpenRequests(Arguments, frozen=True):
    """The arguments of `read_open_requests`."""

    cursor: Cursor = None

    def request(self) -> object:
        return calls.ReadOpenRequests(cursor=self.cursor or None, limit=PAGE)


class SearchAgents(Arguments, frozen=True):
    """The arguments of `search_agents`."""

    query: Annotated[str, Meta(description=wording.AGENT_QUERY)] = ""
    cursor: Cursor = None
    tag: Annotated[str, Meta(description=wording.TAG)] = ""

    def request(self) -> object:
        return calls.SearchAgents(self.query, self.tag, self.cursor or None)


class SearchConversations(Arguments, frozen=True):
    """The arguments of `search_conversations`."""

    query: Query = ""
    cursor: Cursor = None

    def request(self) -> object:
        return calls.ReadConversations(self.query, cursor=self.cursor or None, limit=PAGE)


class ReadConversation(Arguments, frozen=True):
    """The arguments of `read_conversation`."""

    address: Annotated[str, Meta(description=wording.ADDRESS)]
    after: Annotated[str | None, Meta(description=wording.AFTER)] = None
    cursor: Cursor = None

    def request(self) -> object:
        cursor = self.cursor or self.after or None
        return calls.ReadTranscript(self.address, cursor=cursor, limit=PAGE)


class PolicyRead(Arguments, frozen=True):
    """The arguments of `policy_read`, which takes none."""

    def request(self) -> object:
        return calls.ReadPolicy()


class FirewallDecisions(Arguments, frozen=True):
    """The arguments of `firewall_decisions`."""

    cursor: Cursor = None

    def request(self) -> object:
        return calls.ReadDecisions(cursor=self.cursor or None, limit=PAGE, hide_senders=True)


def read_arguments(given: Json, shape: type[Arguments]) -> Arguments:
    """Models write null for absent and "30" for 30, and neither is ambiguous."""
    present = {name: value for name, value in given.items() if value is not None}
    return msgspec.convert(present, shape, strict=False)


def input_schema(shape: type[Arguments]) -> Json:
    """Without `$ref`, `anyOf` or null, each of which some host or model API refuses."""
    schema = msgspec.json.schema(shape)
    return _plain(schema, schema["$defs"])


def _plain(schema: Json, definitions: Json) -> Json:
    plain: Json = {}
    if "$ref" in schema:
        plain = _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for choice in schema.get("anyOf", ()):
        if choice != {"type": "null"}:
            plain = _plain(choice, definitions)
    for key, value in schema.items():
        if key == "properties":
            plain[key] = {name: _plain(field, definitions) for name, field in value.items()}
        elif key not in ("$ref", "$defs", "anyOf", "title", "default") and value != []:
            plain[key] = value
    return {"type": "string"} | plain  # msgspec gives an enum no type


def _wait(seconds: float) -> float:
    return min(seconds, MAX_WAIT) if seconds > 0 else 0
