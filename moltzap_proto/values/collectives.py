"""Questions, what each member made of one, and how it ended."""

from typing import Any, Literal, TypeAlias

import msgspec

from .base import Value, Variant
from .firewall import Withheld

Op: TypeAlias = Literal["gather", "all_gather"]
ClosedBy: TypeAlias = Literal["settled", "deadline", "offline"]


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


Outcome: TypeAlias = Answered | Declined | Invalid | NoAnswer | Withheld


class MemberOutcome(Value, frozen=True):
    """What came of asking one member."""

    member: str
    outcome: Outcome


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
    closed_by: ClosedBy
    close_post_id: str | None = None


class OperationFailed(Variant, frozen=True, tag="operationFailed"):
    """An operation that ended without a result, or a refusal delivered as an item."""

    id: str
    to: str
    error: str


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
