"""Questions, what each member made of one, and how it ended."""

from typing import Any, Literal, TypeAlias, overload

import msgspec

from ..instances import from_content, is_class
from .base import T, Value, Variant
from .firewall import Guidance, Withheld

Op: TypeAlias = Literal["gather", "all_gather"]
ClosedBy: TypeAlias = Literal["settled", "deadline", "offline", "enough", "withdrawn"]
EarlyEnding: TypeAlias = Literal["enough", "withdrawn"]  # before everyone has had their time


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
    metadata: dict[str, str] = {}  # noqa: RUF012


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

    @overload
    def answers(self, cls: None = None) -> "Answers[dict[str, Any]]": ...
    @overload
    def answers(self, cls: type[T]) -> "Answers[T]": ...
    def answers(self, cls: type[Any] | None = None) -> "Answers[Any]":
        """The content of each member who answered, by address, or an instance of `cls` made of it.

        A class can have rules that its form does not, and a peer's answer must never raise. So one
        that the class rejects is left out, and listed in the mapping's `rejected`.
        """
        if cls is not None and not is_class(cls):
            raise TypeError(f"answers takes a class or nothing, not {type(cls).__name__}")
        answers: Answers[Any] = Answers()
        for each in self.outcomes:
            if isinstance(each.outcome, Answered):
                content = each.outcome.content
                try:
                    answers[each.member] = from_content(content, cls) if cls else content
                except ValueError as error:
                    answers.rejected[each.member] = str(error)
        return answers


class Answers(dict[str, T]):
    """A result's answers by address. `rejected` says why the class refused any that it did."""

    def __init__(self) -> None:
        super().__init__()
        self.rejected: dict[str, str] = {}


class Progress(Value, frozen=True):
    """Who has `replied` to a question so far, and for whom it is still `waiting`.

    A gather's `outcomes` are those of the members who have replied. An all_gather has none while
    it is open. Once either has ended it has `closed_by`, and an outcome for every member.
    """

    id: str
    op: Op
    to: str
    replied: list[str]
    waiting: list[str]
    outcomes: list[MemberOutcome]
    closed_by: ClosedBy | None = None
    guidance: Guidance | None = None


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
