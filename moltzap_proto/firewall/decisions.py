"""Decisions: what the rules found, what follows from it, and the log that keeps them."""

from collections.abc import Sequence

from msgspec import structs

from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..posts.hashing import digest, domain, format_id
from ..schema.endpoint import DECISION_COUNT, DECISION_NUMBERS, DECISIONS
from ..text.rendering import format_time
from ..values import (
    Candidate,
    Decision,
    Ruling,
)

_CHECK = domain("check")
_STRENGTH = {"allow": 0, "revise": 1, "hold": 2, "block": 3}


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
    return format_id("chk", digest(_CHECK, "\0".join(subject).encode())[:15])


def decide(id: str, candidate: Candidate, rulings: Sequence[Ruling], enforcing: bool) -> Decision:
    """The strongest ruling wins. It stops the candidate only if the policy is `enforcing`."""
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


class Decisions:
    """The log of decisions, which can be read in order or by check id."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find(self, id: str) -> Steps[Decision | None]:
        position = yield from self._journal.get(DECISION_NUMBERS, id.encode())
        return (
            None
            if position is None
            else (yield from self._journal.get(DECISIONS, number(position)))
        )

    def add(self, decision: Decision) -> Steps[None]:
        position = (yield from self._journal.get(DECISION_COUNT, b"")) or 0
        self._journal.keep(DECISION_COUNT, b"", position + 1)
        self._journal.keep(DECISIONS, number(position), decision)
        self._journal.keep(DECISION_NUMBERS, decision.check_id.encode(), position)

    def replace(self, decision: Decision) -> Steps[None]:
        """Put a decision in the place of the one with its check id."""
        position = yield from self._journal.require(DECISION_NUMBERS, decision.check_id.encode())
        self._journal.keep(DECISIONS, number(position), decision)

    def remove(self, id: str) -> Steps[bool]:
        """Take a decision out of the log. Returns whether it was there."""
        position = yield from self._journal.get(DECISION_NUMBERS, id.encode())
        if position is not None:
            self._journal.delete(DECISION_NUMBERS, id.encode())
            self._journal.delete(DECISIONS, number(position))
        return position is not None

    def mark_released(self, decision: Decision) -> Steps[Decision]:
        released = structs.replace(decision, released=True)
        yield from self.replace(released)
        self._journal.sync()
        return released
