"""`moltzap firewall test`, which shows what a policy would have stopped."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from moltzap_proto import ServiceConfigError, TrialResult, try_policy

from ..models.provider import provider_for
from ..profiles.policies import load_policy
from .console import CommandError, show, show_json, warn
from .session import JsonOption, ProfileOption, acting_as, every

_EXCERPT = 70  # characters


def test(
    file: Annotated[Path, typer.Argument(metavar="POLICY", help="A .toml or .json policy.")],
    transcript: Annotated[
        Path | None,
        typer.Argument(
            help="JSON lines with sender, recipient and text, or a ledger's folder."
            " Without it, the profile's own history is used."
        ),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(help="Give the policy to this agent only, not to all.")
    ] = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Show what a policy would have stopped. It sends nothing, and lists messages and totals."""
    policy = load_policy(file)
    if transcript is None:
        agent, lines = _own_history(profile)
    else:
        lines = _lines_of(transcript)
    try:
        results = try_policy(policy, lines, agent=agent, provider=provider_for(policy))
    except ServiceConfigError as error:
        raise CommandError(f"{transcript or 'the history'}: {error}") from None
    if policy.mode != "enforcement":
        warn("This policy is in guidance mode. This is what it would stop in enforcement mode.")
    totals = _Totals()
    for result in results:
        totals.add(result)
        show_json(result) if json else show(_describe(result))
        for problem in result.problems:
            warn(f"warning: line {result.line}: {problem}")
    show_json({"total": totals}) if json else show(totals.describe())


class _Totals(msgspec.Struct, rename="camel"):
    """How many messages there were and how many were stopped, also by rule and by label."""

    messages: int = 0
    refused: int = 0
    withheld: int = 0
    by_rule: Counter[str] = msgspec.field(default_factory=Counter)
    by_label: dict[str, dict[str, int]] = msgspec.field(default_factory=dict)

    def add(self, result: TrialResult) -> None:
        self.messages += 1
        self.refused += result.refused
        self.withheld += bool(result.withheld_from)
        self.by_rule.update(result.rules)
        if result.label:
            counts = self.by_label.setdefault(result.label, {"messages": 0, "stopped": 0})
            counts["messages"] += 1
            counts["stopped"] += bool(result.rules)

    def describe(self) -> str:
        lines = [f"{self.messages} messages: {self.refused} refused, {self.withheld} withheld."]
        lines += [f"  {rule} stopped {count}" for rule, count in self.by_rule.most_common()]
        lines += [
            f"  labelled {_quoted(label)}: {counts['stopped']} of {counts['messages']} stopped"
            for label, counts in sorted(self.by_label.items())
        ]
        return "\n".join(lines)


def _describe(result: TrialResult) -> str:
    fate = "refused" if result.refused else "withheld" if result.withheld_from else "passed"
    rules = f" [{', '.join(result.rules)}]" if result.rules else ""
    text = "(not shown: it holds a secret)" if result.text is None else _quoted(result.text)
    route = " ".join(f"{result.sender} to {', '.join(result.recipients)}".split())
    return f"{result.line:>4} {fate:<8} {route}: {text}{rules}"


def _quoted(text: str) -> str:
    return msgspec.json.encode(text[:_EXCERPT] + "…" * (len(text) > _EXCERPT)).decode()


def _lines_of(path: Path) -> list[str]:
    path = path / "records.ndjson" if path.is_dir() else path
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8; save it as UTF-8") from None


def _own_history(profile: str | None) -> tuple[str, list[str]]:
    """The agent's name, and every message of its conversations as a line of a transcript."""
    with acting_as(profile, catch_up=True) as endpoint:
        addresses = [conversation.address for conversation in every(endpoint.conversations)]
        messages = [m for each in addresses for m in every(partial(endpoint.history, each))]
        messages.sort(key=lambda message: message.sent_at)
        return endpoint.status().agent_name, [msgspec.json.encode(m).decode() for m in messages]
