"""Decisions: what the rules found, what follows from it, and the log that keeps them."""

from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from ..collectives.rendering import format_time
from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import Table, number
from ..posts.hashing import digest, domain, spell
from ..values import (
    Expectation,
    Feedback,
    Guidance,
    Instruction,
    NextAction,
    Refusal,
    Uncertainty,
    Value,
)
from .policy import Candidate, Direction, Verdict

_CHECK = domain("check")
_STRENGTH = {"allow": 0, "revise": 1, "hold": 2, "block": 3}
_NEXT_ACTIONS: dict[Refusal, NextAction] = {
    "prohibited": "stop",
    "check-unavailable": "wait",
    "unresolved-evidence": "seek-approval",
    "norm-violation": "revise",
}


class Ruling(Value, frozen=True):
    """What one rule found. It has a `refusal` unless its outcome is `allow`."""

    rule_id: str
    outcome: Verdict
    instruction: str
    refusal: Refusal | None = None
    next_action: NextAction | None = None
    expectation: Expectation | None = None
    uncertain: Uncertainty | None = None


class Decision(Value, frozen=True):
    """One check. It has a `refusal` if it refused a send or withheld text, and never that text."""

    check_id: str
    direction: Direction
    kind: Literal["message", "question", "answer"]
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


def render_decision(decision: Decision) -> str:
    """One line: what was checked, what came of it, and by which rules."""
    if decision.direction == "incoming":
        what, stopped = f"from {decision.sender} at {decision.address}", "withheld"
    else:
        what, stopped = f"to {decision.address}", "refused"
    effect = f"{stopped} ({decision.refusal})" if decision.refusal else "passed"
    rules = ", ".join(f"{ruling.rule_id}: {ruling.outcome}" for ruling in decision.rulings)
    return (
        f"{format_time(decision.time)} {decision.check_id} {decision.kind} {what} {effect}"
        + (", released" if decision.released else "")
        + (f" [{rules}]" if rules else "")
    )


def check_id(*subject: str) -> str:
    """Derived from what is checked, so that a check which is resumed finds its decision."""
    return spell("chk", digest(_CHECK, "\0".join(subject).encode())[:15])


def decide(id: str, candidate: Candidate, rulings: Sequence[Ruling], enforcing: bool) -> Decision:
    strongest = max(rulings, key=lambda ruling: _STRENGTH[ruling.outcome], default=None)
    return Decision(
        id,
        candidate.direction,
        candidate.kind,
        candidate.sender,
        candidate.address,
        candidate.time,
        strongest.outcome if strongest else "allow",
        list(rulings),
        strongest.refusal if strongest and enforcing else None,
    )


LOG = Table("decision", Decision, json=True)  # by number
_NUMBERS = Table("decision-number", int)  # by check id
_COUNT = Table("decision-count", int)


class Decisions:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find(self, id: str) -> Steps[Decision | None]:
        position = yield from self._journal.get(_NUMBERS, id.encode())
        return None if position is None else (yield from self._journal.get(LOG, number(position)))

    def add(self, decision: Decision) -> Steps[None]:
        position = (yield from self._journal.get(_COUNT, b"")) or 0
        self._journal.keep(_COUNT, b"", position + 1)
        self._journal.keep(LOG, number(position), decision)
        self._journal.keep(_NUMBERS, decision.check_id.encode(), position)

    def mark_released(self, decision: Decision) -> Steps[Decision]:
        position = yield from self._journal.require(_NUMBERS, decision.check_id.encode())
        released = structs.replace(decision, released=True)
        self._journal.put(LOG, number(position), released)
        self._journal.sync()
        return released
