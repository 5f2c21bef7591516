"""What the owner's firewall is shown, what it decides, and what it tells the agent."""

from typing import Any, Literal, TypeAlias

from .base import Value, Variant
from .messages import Message, Part

Expectation: TypeAlias = Literal["required", "permitted", "wait", "none"]

NextAction: TypeAlias = Literal["revise", "wait", "stop", "seek-approval"]

Refusal: TypeAlias = Literal[
    "prohibited", "check-unavailable", "unresolved-evidence", "norm-violation"
]


class Withheld(Variant, frozen=True, tag="withheld"):
    """Stands in for a peer's text that this agent's own firewall holds back."""

    check_id: str
    reason: Refusal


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


Direction: TypeAlias = Literal["incoming", "outgoing"]

Verdict: TypeAlias = Literal["allow", "revise", "hold", "block"]


class Candidate(Value, frozen=True):
    """Something about to be sent or shown, with its verified participants.

    `text` is all that it says: a message, a question and then every name and text in its `form`,
    or each field of an answer's `content` as `name: value`. `history` is the conversation's last
    admitted messages, oldest first. `asking` says that a question of ours is open at `address`.

    A directory `entry` has its description and then its tags as `text`, and no history.

    `text` also holds a message's data and `metadata`, which `parts` and `metadata` give apart.
    """

    direction: Direction
    kind: Literal["message", "question", "answer", "entry"]
    agent: str
    sender: str
    address: str
    participants: list[str]
    text: str
    time: int
    history: list[Message] = []  # noqa: RUF012
    form: dict[str, Any] | None = None
    content: dict[str, Any] | None = None
    asking: bool = False
    parts: list[Part] = []  # noqa: RUF012
    reply_to: str | None = None
    metadata: dict[str, str] = {}  # noqa: RUF012


class TextRule(Value, frozen=True, forbid_unknown_fields=True):
    """A rule in plain language. The agent reads `guidance`, or without that `text`."""

    id: str
    kind: Literal["safety", "norm"]
    text: str
    guidance: str | None = None
    direction: Direction | None = None  # both


_NEXT_ACTIONS: dict[Refusal, NextAction] = {
    "prohibited": "stop",
    "check-unavailable": "wait",
    "unresolved-evidence": "seek-approval",
    "norm-violation": "revise",
}


class Ruling(Value, frozen=True):
    """What one rule found. It has a `refusal` unless its outcome is `allow`.

    `secret` says that the text holds something which must not be recorded.
    """

    rule_id: str
    outcome: Verdict
    instruction: str
    refusal: Refusal | None = None
    next_action: NextAction | None = None
    expectation: Expectation | None = None
    uncertain: Uncertainty | None = None
    secret: bool = False


class Decision(Value, frozen=True):
    """One check. It has a `refusal` if it refused a send or withheld text, and never that text."""

    check_id: str
    direction: Direction
    kind: Literal["message", "question", "answer", "entry"]
    sender: str
    address: str
    time: int
    outcome: Verdict
    rulings: list[Ruling]
    refusal: Refusal | None = None
    released: bool = False

    @property
    def stops(self) -> bool:
        return self.refusal is not None and not self.released

    def instructions(self, member: str | None = None) -> list[Instruction]:
        """Once the owner has released something, the objections to it no longer stand."""
        return [
            Instruction(r.rule_id, r.instruction, r.expectation, r.uncertain, member)
            for r in self.rulings
            if not (self.released and r.refusal)
        ]

    def guidance(self) -> Guidance | None:
        instructions = self.instructions()
        return Guidance(self.check_id, instructions) if instructions else None

    def feedback(self) -> list[Feedback]:
        return [
            Feedback(ruling.next_action or _NEXT_ACTIONS[ruling.refusal], ruling.instruction)
            for ruling in self.rulings
            if ruling.refusal
        ]


class PolicySummary(Value, frozen=True):
    """The rules in force, without the provider. `mode` is `none` if there is no policy."""

    mode: str
    incoming: list[dict[str, object]]
    outgoing: list[dict[str, object]]
    text_rules: list[TextRule]
