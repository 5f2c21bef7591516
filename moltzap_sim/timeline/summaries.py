"""Describes each record of a ledger in one line of words."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import msgspec

from moltzap_proto import CollectiveRequest, Multicast, render_content
from moltzap_proto.codec import excerpt, quote

from ..ledger import events
from ..ledger.format import LedgerRecord
from ..ledger.reading import Ledger

Kind: TypeAlias = Literal[
    "messages", "collectives", "faults", "firewall", "external", "own events", "run", "routine"
]

_LONG = 200


def name(address: str) -> str:
    return address.removeprefix("agent:")


def clock(nanos: int) -> str:
    """Such as `0:01.250`, `3:00:01.250` or `30d 0:00:00.000`."""
    minutes, millis = divmod(nanos // 1_000_000, 60_000)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    start = (
        f"{days}d {hours}:{minutes:02}" if days else f"{hours}:{minutes:02}" if hours else minutes
    )
    return f"{start}:{millis / 1000:06.3f}"


def lines(ledger: Ledger) -> Iterator[str]:
    """The text timeline. Agents' text is quoted, so it cannot add a line."""
    manifest = ledger.manifest
    count = ledger.completion.record_count
    yield f"{manifest.definition_id}, seed {manifest.seed}, {count:,} records"
    for record in ledger.records:
        kind, words = summarise(record)
        if kind != "routine":
            line = f"{clock(record.elapsed_nanos):>16}  {name(record.producer):<12} {words}"
            yield " ".join(line.splitlines())


def summarise(record: LedgerRecord) -> tuple[Kind, str]:
    """What the record's producer did."""
    match event := record.event:
        case events.PostSent():
            return "messages" if event.role == "message" else "collectives", _post(event)
        case events.ItemDelivered(item=Multicast(message)):
            return "messages", f"receives from {name(message.sender)} {_text(message.content)}"
        case events.ItemDelivered(item=CollectiveRequest() as request):
            return "collectives", f"receives the question of {name(request.sender)}"
        case events.ItemDelivered():
            return "collectives", f"receives a {event.item.kind}"
        case events.CollectiveStarted():
            seconds = round((event.deadline_at - record.observed_at) / 1000)
            return "collectives", f"starts {event.op}, due in {seconds:,} s"
        case events.CollectiveEnded(error=None):
            counts = Counter(entry.outcome.kind for entry in event.outcomes)
            outcomes = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
            return "collectives", f"{event.op} ends ({event.closed_by}): {outcomes}"
        case events.CollectiveEnded():
            return "collectives", f"{event.op} fails{_because(event.error)}"
        case events.FaultInjected(fault=fault):
            unsaid = ("kind", "at", "steps", "agent", "agents", "target")
            return (
                "faults",
                f"{fault.get('kind')} of {_names(event.targets)} {_fields(fault, unsaid)}".strip(),
            )
        case events.FaultHealed():
            return "faults", f"{event.kind} of {_names(event.targets)} ends"
        case events.ItemShaped():
            length = f" {event.seconds:g} s" if event.action == "delay" else ""
            return "faults", f"{event.action}s an item for {name(event.agent)}{length}"
        case events.ProblemReported():
            return "faults", f"reports {event.kind}{_because(event.detail)}"
        case events.FirewallDecided():
            rules = f" ({', '.join(event.rules)})" if event.rules else ""
            effect = "firewall passes" if not event.refusal else "firewall stops"
            what = f"{effect} {event.direction} text: {event.outcome}{rules}"
            return "firewall" if event.rules else "routine", what
        case events.ExternalCalled():
            end = f"gives {_json(event.result)}" if event.outcome == "succeeded" else event.outcome
            return "external", f"calls {excerpt(event.key)}: {end}{_because(event.error)}"
        case events.ProgramEnded():
            return "run", f"{event.outcome}{_because(event.error)}"
        case events.RuntimeEnded():
            kind: Kind = "routine" if event.outcome == "stopped" else "run"
            return kind, f"runtime {event.outcome}{_because(event.error)}"
        case events.LinkChanged():
            return "routine", "connects" if event.connected else "loses its connection"
        case events.CoreEvent():
            words = str(event.__struct_config__.tag).partition(".")[2].partition("/")[0]
            return "routine", words.replace("-", " ")
    fields = msgspec.to_builtins(event)
    return "own events", f"{fields.get('_tag')} {_fields(fields, ('_tag',))}".strip()


def _post(post: events.PostSent) -> str:
    to = name(post.to) if len(post.to) < 24 else f"a group of {post.to.count(',') + 1}"
    to = name(post.to) if post.to.startswith("agent:") else to
    if post.closed_by:
        news = "has enough answers" if post.closed_by == "enough" else "withdraws the question"
        return f"tells {to} that it {news}"
    if post.role == "close":
        return "closes, revealing the answers"
    if post.role == "answer":
        return (
            f"answers {_json(getattr(post.content[0], 'value', ''))}"
            if post.content
            else "declines"
        )
    return f"{'asks' if post.role == 'request' else 'tells'} {to} {_text(post.content)}"


def _text(content: Any) -> str:
    return excerpt(render_content(content), _LONG)


def _json(value: object) -> str:
    text = quote(value)
    return text if len(text) <= _LONG else text[:_LONG] + "…"


def _fields(fields: Mapping[str, Any], unsaid: tuple[str, ...]) -> str:
    return " ".join(f"{key}={_json(value)}" for key, value in fields.items() if key not in unsaid)


def _names(addresses: list[str]) -> str:
    return ", ".join(map(name, addresses)) or "the world"


def _because(error: str | None) -> str:
    return f": {excerpt(error, _LONG)}" if error else ""
