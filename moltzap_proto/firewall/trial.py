"""Trying a policy on past messages, to see what it would have stopped.

The rules run as they do in an endpoint, and a stopped message is left out of what follows. A
record cannot show what the agents would have said instead.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import structs

from ..errors import ServiceConfigError
from ..values import Candidate, DataPart, Direction, Message, Ruling, Value
from . import candidates
from .attachments import attach
from .known_secrets import SecretFinder
from .policy import DecisionProvider, Policy
from .rulings import apply_judgments, run_code_rules
from .transcripts import Said, address_of, read_transcript

_SECRET_RULES = (SecretFinder.id, "credentials")


class TrialResult(Value, frozen=True):
    """What would have become of the message on one `line` of a record.

    `rules` are those that stop it. Its `text` is None if one of them has found a secret in it.
    """

    line: int
    sender: str
    recipients: list[str]
    text: str | None
    label: str | None
    refused: bool
    withheld_from: list[str]
    rules: list[str]
    problems: list[str]


def try_policy(
    policy: Policy,
    lines: Iterable[str],
    *,
    agent: str | None = None,
    provider: DecisionProvider | None = None,
) -> Iterator[TrialResult]:
    """Enforce a policy on a transcript, a ledger or a history, which is given as JSON lines.

    Every agent in it has the policy, unless `agent` names the one that does. `provider` judges the
    text rules. Raises `ServiceConfigError` for a line that cannot be read.
    """
    agent = address_of(agent) if agent else None
    record = read_transcript(lines, agent)
    if agent and record and not any(agent in (said.sender, *said.recipients) for said in record):
        raise ServiceConfigError(f"it has no message from or to {agent}")
    return map(_Trial(policy, agent, provider).play, record)


class _Trial:
    """What each agent has seen so far of each conversation."""

    def __init__(
        self, policy: Policy, agent: str | None, provider: DecisionProvider | None
    ) -> None:
        self._policy = policy
        self._agent = agent
        self._provider = provider
        self._histories: dict[tuple[str, ...], deque[Message]] = defaultdict(
            partial(deque, maxlen=candidates.HISTORY)
        )

    def play(self, said: Said) -> TrialResult:
        problems: list[str] = []
        stopping = self._check(said, said.sender, "outgoing", problems)
        refused, withheld = bool(stopping), []
        for recipient in [] if refused else said.recipients:
            if found := self._check(said, recipient, "incoming", problems):
                stopping += found
                withheld.append(recipient)
        rules = list(dict.fromkeys(ruling.rule_id for ruling in stopping))
        text = None if set(rules) & set(_SECRET_RULES) else candidates.text_of(said.content)
        return TrialResult(
            said.line,
            said.sender,
            said.recipients,
            text,
            said.label,
            refused,
            withheld,
            rules,
            list(dict.fromkeys(problems)),
        )

    def _check(
        self, said: Said, me: str, direction: Direction, problems: list[str]
    ) -> list[Ruling]:
        """The rulings that stop a message at one agent. If there are none, it joins its history."""
        if self._agent not in (None, me):
            return []
        members = sorted([said.sender, *said.recipients])
        history, message = self._histories[me, *members], _as_seen_by(me, members, said)
        text = candidates.text_of(said.content)
        candidate = Candidate(
            direction, said.kind, me, said.sender, message.address, members, text, message.sent_at
        )
        candidate = attach(structs.replace(candidate, history=list(history)), message)
        match said.content:
            case [DataPart(dict() as content)] if said.kind == "answer":
                candidate = structs.replace(candidate, content=content)
        rulings, rules = run_code_rules(self._policy, candidate, problems.append)
        if rules:
            try:
                judgments = self._provider(candidate, rules) if self._provider else None
            except Exception as error:
                judgments = None
                problems.append(f"the provider failed: {error}")
            rulings += apply_judgments(self._policy, rules, judgments)
        stopping = [ruling for ruling in rulings if ruling.refusal]
        if not stopping and said.kind != "answer":
            history.append(message)
        return stopping


def _as_seen_by(me: str, members: list[str], said: Said) -> Message:
    others = [member for member in members if member != me]
    group = "group:" + ",".join(member.removeprefix("agent:") for member in members)
    return Message(
        "direct" if len(others) == 1 else "group",
        f"line {said.line}",
        others[0] if len(others) == 1 else group,
        said.sender,
        said.content,
        said.time or 0,
        operation_id="question" if said.kind == "question" else None,
        metadata=said.metadata,
    )
