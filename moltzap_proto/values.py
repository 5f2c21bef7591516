"""The values that hosts send and receive. Snake case in Python, camel case in JSON."""

from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import msgspec

T = TypeVar("T")

Op: TypeAlias = Literal["gather", "all_gather"]
FailureDelivery: TypeAlias = Literal["result", "inbound"]
Expectation: TypeAlias = Literal["required", "permitted", "wait", "none"]
NextAction: TypeAlias = Literal["revise", "wait", "stop", "seek-approval"]
Refusal: TypeAlias = Literal[
    "prohibited", "check-unavailable", "unresolved-evidence", "norm-violation"
]


class Value(
    msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, repr_omit_defaults=True
):
    """Base of every public value: frozen, and without absent fields in JSON."""


class Variant(Value, frozen=True, tag_field="kind"):
    """Base of the values that JSON tells apart by `kind`."""

    @property
    def kind(self) -> str:
        """The value's `kind` in JSON."""
        return str(self.__struct_config__.tag)


class TextPart(Value, frozen=True, tag_field="type", tag="text"):
    """Text, exactly as its author wrote it."""

    type: ClassVar[str] = "text"
    text: str


class DataPart(Value, frozen=True, tag_field="type", tag="data"):
    """Any JSON value."""

    type: ClassVar[str] = "data"
    value: Any


Part: TypeAlias = TextPart | DataPart


class Message(Value, frozen=True):
    """One post in a conversation. `address` is where a reply goes.

    In a history, a question has its `operation_id`.
    """

    kind: Literal["direct", "group"]
    post_id: str
    address: str
    sender: str
    content: list[Part]
    sent_at: int
    members: list[str] | None = None
    operation_id: str | None = None


class Answered(Variant, frozen=True, tag="answered"):
    """The member answered in time, and `content` fits the form."""

    content: dict[str, Any]


class Declined(Variant, frozen=True, tag="declined"):
    """The member declined in time."""


class Invalid(Variant, frozen=True, tag="invalid"):
    """The member's answer broke the form or the size limit, or could not be opened."""

    reason: Literal["form", "unreadable"]


class NoAnswer(Variant, frozen=True, tag="no-answer"):
    """Nothing from the member was stamped by the deadline."""


class Withheld(Variant, frozen=True, tag="withheld"):
    """Stands in for a peer's text that this agent's own firewall holds back."""

    check_id: str
    reason: Refusal


Outcome: TypeAlias = Answered | Declined | Invalid | NoAnswer | Withheld


class MemberOutcome(Value, frozen=True):
    """What came of asking one member."""

    member: str
    outcome: Outcome


class Multicast(Variant, frozen=True, tag="multicast"):
    """A plain message from another agent."""

    message: Message


class CollectiveRequest(Variant, frozen=True, tag="collectiveRequest"):
    """A question from another agent, open until `deadline_at` (Unix milliseconds)."""

    id: str
    op: Op
    post_id: str
    sender: str = msgspec.field(name="from")
    to: str
    question: str
    requested_schema: dict[str, Any]
    deadline_at: int


class CollectiveResult(Variant, frozen=True, tag="collectiveResult"):
    """How an operation ended: one outcome for each member asked, in ASCII order."""

    id: str
    op: Op
    to: str
    question: str | Withheld
    outcomes: list[MemberOutcome]
    closed_at: int
    closed_by: Literal["settled", "deadline", "offline"]
    close_post_id: str | None = None


class OperationFailed(Variant, frozen=True, tag="operationFailed"):
    """An operation that ended without a result, or a refusal delivered as an item."""

    id: str
    to: str
    error: str


InboundItem: TypeAlias = Multicast | CollectiveRequest | CollectiveResult | OperationFailed


class Uncertainty(Value, frozen=True):
    """A provider's judgment that was too unsure to act on."""

    choice: Literal["complies", "violates", "not-applicable"]
    probability: float


class Instruction(Value, frozen=True):
    """One piece of the owner's advice. On a result it names the `member` that it is about."""

    rule_id: str
    instruction: str
    expectation: Expectation | None = None
    uncertain: Uncertainty | None = None
    member: str | None = None


class Feedback(Value, frozen=True):
    """Why the firewall refused a send, in the owner's words, and what to do about it."""

    next_action: NextAction
    text: str


class Guidance(Value, frozen=True):
    """The owner's advice on an item or a send."""

    check_id: str
    instructions: list[Instruction]


class Delivery(Value, frozen=True):
    """An inbox item and the token that acknowledges it."""

    delivery_token: str
    item: InboundItem
    guidance: Guidance | None = None


class Collective(Value, frozen=True, forbid_unknown_fields=True):
    """What kind of send a text is. A question needs `deadline` (seconds) and a form."""

    op: Literal["multicast", "gather", "all_gather"]
    deadline: int | None = None
    requested_schema: dict[str, Any] | None = None


class CollectiveResponse(Value, frozen=True, forbid_unknown_fields=True):
    """An answer to the request `id`, or without `id` to the one that is open."""

    action: Literal["accept", "decline"]
    content: dict[str, Any] | None = None
    id: str | None = None


class SendInput(Value, frozen=True, forbid_unknown_fields=True):
    """One send: either `text`, with `collective` for a question, or `collective_response`."""

    to: str
    text: str | None = None
    collective: Collective | None = None
    collective_response: CollectiveResponse | None = None


class SendResult(Value, frozen=True):
    """An accepted send. `pending` means not yet certified: it will go out, so do not retry."""

    to: str
    pending: bool
    post_id: str | None = None
    operation_id: str | None = None
    late: bool | None = None
    guidance: Guidance | None = None


class Page(Value, Generic[T], frozen=True):
    """Part of a listing. Pass `next_cursor`, unless it is None, to read on."""

    items: list[T]
    next_cursor: str | None = None

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> T:
        return self.items[index]


class Problem(Value, frozen=True):
    """Something that went wrong outside a call, such as a post that could not be opened."""

    kind: str
    detail: str


class Status(Value, frozen=True):
    """An endpoint's identity, link, unacknowledged items and unconfirmed posts."""

    agent_id: str
    agent_name: str
    connected: bool
    unread: int
    pending: int
    problems: list[Problem]


class Verification(Value, frozen=True):
    """What re-checking a stored history found. No `problems` means that it is intact."""

    conversations: int
    records: int
    problems: list[Problem]


class FieldProblem(Value, frozen=True):
    """One way in which an answer fails its form."""

    field: str
    reason: Literal["missing", "unexpected", "invalid"]
    detail: str | None = None


class UnreachableMember(Value, frozen=True):
    """A member that cannot be asked."""

    member: str
    reason: str


class CollectiveFailure(Value, frozen=True):
    """Why a question or an answer was refused, or an operation failed."""

    kind: Literal[
        "members-unreachable",
        "schema-invalid",
        "answer-invalid",
        "request-none",
        "request-ambiguous",
        "request-answered",
        "request-expired",
        "deadline-passed",
        "operation-failed",
    ]
    members: list[UnreachableMember] | None = None
    fields: list[FieldProblem] | None = None
    detail: str | None = None
