"""Describes each record of a ledger in words, for the text timeline and for the page."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from moltzap_proto import (
    Answered,
    CollectiveResult,
    Declined,
    Invalid,
    MemberOutcome,
    OperationFailed,
    Withheld,
)
from moltzap_proto.codec import excerpt

from ..ledger import events
from ..ledger.format import LedgerRecord
from ..ledger.reading import Ledger
from .hindsight import Hindsight, Question, members, post_named_by
from .outside_calls import describe_call
from .wording import Kind, Note, Summary, clock, content_text, name, value_text

_LONG = 200
_NAMED_MEMBERS = 8
_NOUNS = {"message": "post", "request": "question", "answer": "answer", "close": "close"}
_REFUSALS = {
    "prohibited": "the policy prohibits it",
    "norm-violation": "it breaks a norm of the policy",
    "check-unavailable": "the policy's provider could not check it",
    "unresolved-evidence": "the check was too unsure to let it pass",
}


def lines(ledger: Ledger) -> Iterator[str]:
    """The text timeline. Agents' text is quoted, so it cannot add a line."""
    past = Hindsight(ledger.records)
    yield f"{ledger.manifest.definition_id}, {about(ledger, past)}"
    for record in ledger.records:
        summary = summarise(record, past)
        if summary.kind == "routine":
            continue
        question = question_of(record, past)
        words = "; ".join(
            f"{part.text} {excerpt(part.quote, _LONG)}" if part.quote else part.text
            for part in (Note(summary.text, summary.quote), *summary.notes)
        )
        label = f"[Q{question.number}] " if question else ""
        line = f"{clock(record.elapsed_nanos):>16}  {actor(record):<12} {label}{words}"
        yield " ".join(line.splitlines())


def about(ledger: Ledger, past: Hindsight) -> str:
    unfinished = "" if ledger.completion else ", of a run that never completed"
    return f"seed {ledger.manifest.seed}, {past.record_count:,} records{unfinished}"


def actor(record: LedgerRecord) -> str:
    """Who a record's words are about. An ending's producer is only the first to hear of it."""
    nobody = events.CollectiveEnded | events.FaultInjected | events.FaultHealed | events.ItemShaped
    return "" if isinstance(record.event, nobody) else name(record.producer)


def question_of(record: LedgerRecord, past: Hindsight) -> Question | None:
    """The question that a record belongs to, if any."""
    event = record.event
    if not isinstance(event, events.CoreEvent):
        return None
    post = past.posts.get(post_named_by(event) or "")
    id = getattr(post or event, "operation_id", None) or record.correlation_id
    return past.questions.get(id or "")


def conversation_name(names: tuple[str, ...], past: Hindsight, *, whole: bool = False) -> str:
    if names not in past.groups:
        return " and ".join(names)
    more = 0 if whole else max(0, len(names) - _NAMED_MEMBERS)
    listed = ", ".join(names[: len(names) - more]) + (f" and {more} more" if more else "")
    return f"group {past.groups[names]} ({listed})"


def summarise(record: LedgerRecord, past: Hindsight) -> Summary:
    """What the record's producer did, and what came of it."""
    match event := record.event:
        case events.PostSent():
            return _sending(event, past)
        case events.ItemDelivered() | events.PostArrived():
            return _arrival(record, past)
        case events.ItemShaped():
            return _shaping(event, past)
        case events.CollectiveStarted():
            seconds = round((event.deadline_at - record.observed_at) / 1000)
            return Summary("collectives", f"starts {event.op}, due in {seconds:,} s")
        case events.CollectiveEnded():
            return _ending(event, name(record.producer), past)
        case events.FirewallDecided():
            return _decision(event, past)
        case events.FaultInjected(fault=fault):
            unsaid = ("kind", "at", "lasts", "steps", "agent", "agents", "target")
            rest = {key: value for key, value in fault.items() if key not in unsaid}
            settings = f" ({value_text(rest, '; ')})" if rest else ""
            settings += f", for {fault['lasts']} s" if fault.get("lasts") else ""
            return Summary("faults", f"{fault.get('kind')} of {_names(event.targets)}{settings}")
        case events.FaultHealed():
            return Summary("faults", f"{event.kind} of {_names(event.targets)} ends")
        case events.ProblemReported():
            return Summary("faults", f"reports {event.kind}", event.detail)
        case events.ExternalCalled() | events.ModelCalled() | events.ToolCalled():
            return describe_call(event)
        case events.AgentInstructed():
            return Summary("messages", "is told by its owner", event.text)
        case events.ProgramEnded():
            return Summary("run", event.outcome, event.error or "")
        case events.RuntimeEnded(outcome=outcome):
            words = f"runtime {outcome}", event.error or ""
            return Summary("routine" if outcome == "stopped" else "run", *words)
        case events.LinkChanged():
            return Summary("routine", "connects" if event.connected else "loses its connection")
    fields = dict(msgspec.to_builtins(event))
    tag = str(fields.pop("_tag", ""))
    kind: Kind = "own events"
    if isinstance(event, events.CoreEvent):
        kind, tag = "routine", tag.partition(".")[2].partition("/")[0].replace("-", " ")
        fields.pop("agent", None)
    return Summary(kind, tag, value_text(fields, "; ") if fields else "")


def _sending(post: events.PostSent, past: Hindsight) -> Summary:
    to, quote = _place(post.sender, post.to, past), content_text(post.content)
    if post.closed_by:
        news = "has enough answers" if post.closed_by == "enough" else "withdraws the question"
        words = f"tells {to} that it {news}"
    elif post.role == "close":
        words = "closes, revealing the answers"
    elif post.role == "answer":
        words = "answers" if post.content else "declines"
    else:
        words = f"{'asks' if post.role == 'request' else 'tells'} {to}"
    mishaps: dict[tuple[str, bool], list[str]] = {}
    for reader in past.readers(post):
        if (fate := past.fate(post, reader)).state != "arrived":
            mishaps.setdefault((fate.why, fate.state == "lost"), []).append(reader)
    notes = [Note(f"{why} {', '.join(who)}", bad=bad) for (why, bad), who in mishaps.items()]
    return Summary("messages" if post.role == "message" else "collectives", words, quote, notes)


def _arrival(record: LedgerRecord, past: Hindsight) -> Summary:
    match getattr(record.event, "item", None):
        case CollectiveResult(outcomes=outcomes):
            hidden = [each.member for each in outcomes if isinstance(each.outcome, Withheld)]
            notes = [Note(f"its firewall withholds the answer of {_names(hidden)}", bad=True)]
            return Summary("collectives", "receives the result", notes=notes if hidden else [])
        case OperationFailed(error=error):
            return Summary("collectives", "is told of a failure", error)
    if not (post := past.delivered_by(record)):
        return Summary("routine", "has a post at its endpoint that it is not given")
    if post.role == "message":
        words = f"receives from {_origin(post, past)}"
        return Summary("messages", words, content_text(post.content))
    return Summary("collectives", f"receives the {_NOUNS[post.role]} of {name(post.sender)}")


def _shaping(event: events.ItemShaped, past: Hindsight) -> Summary:
    post = past.posts.get(event.post_id)
    length = f" by {event.seconds:g} s" if event.action == "delay" else ""
    what = f"the {_NOUNS[post.role]} of {name(post.sender)}" if post else "an item"
    words = f"a link policy {event.action}s {what} to {name(event.agent)}{length}"
    return Summary("faults", words, content_text(post.content) if post else "")


def _ending(event: events.CollectiveEnded, first_to_hear: str, past: Hindsight) -> Summary:
    question = past.questions.get(event.operation_id)
    if event.error is not None or not question:
        return Summary("collectives", f"{event.op} fails for {first_to_hear}", event.error or "")
    outcomes = question.outcomes or event.outcomes
    counts = Counter(each.outcome.kind for each in outcomes)
    totals = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    notes = [_outcome(each, question, past) for each in outcomes]
    return Summary("collectives", f"{event.op} ends ({event.closed_by}): {totals}", notes=notes)


def _outcome(entry: MemberOutcome, question: Question, past: Hindsight) -> Note:
    member = name(entry.member)
    match entry.outcome:
        case Answered(content):
            return Note(f"{member} answered", value_text(content, "; "))
        case Declined():
            return Note(f"{member} declined")
        case Invalid(reason):
            fault = "does not fit the form" if reason == "form" else "cannot be read"
            return Note(f"{member} gave an answer that {fault}", bad=True)
        case Withheld():
            return Note(
                f"{member} answered, and {question.seen_by}'s firewall withheld it", bad=True
            )
    request = past.posts.get(question.requests.get(member, ""))
    if member in question.answers:
        why = "sent an answer that did not count"
    elif request and past.fate(request, member).state == "lost":
        why = "never got the question"
    else:
        down = question.down.get(member)  # or the machinery's trouble would pass for a choice
        why = f"was silent, and its runtime had {down}" if down else "was silent"
    return Note(f"{member} {why}", bad=True)


def _decision(event: events.FirewallDecided, past: Hindsight) -> Summary:
    post = past.posts.get(event.post_id or "")
    what = {"entry": "directory entry", "question": "question", "answer": "answer"}
    noun, place = what.get(event.kind or "", "text"), _place(event.agent, event.address, past)
    if event.direction == "outgoing":
        words = f"{'refuses to send' if event.refusal else 'passes'} its {noun} to {place}"
    else:
        sender = name(event.sender) if event.sender else place
        source = sender if sender == place else f"{sender} in {place}"
        words = f"{'withholds' if event.refusal else 'passes'} the {noun} from {source}"
    reasons = event.reasons or [""] * len(event.rules)
    notes = [Note(f"rule {rule}", why) for rule, why in zip(event.rules, reasons, strict=False)]
    if event.refusal:
        notes.insert(0, Note(_REFUSALS.get(event.refusal, event.refusal), bad=True))
    quote = event.text or (content_text(post.content) if post and not event.secret else "")
    if event.secret:
        notes.append(Note("the text is not recorded here, since it holds a secret"))
    elif event.refusal and not quote:
        notes.append(Note("this ledger does not hold the text"))
    kind: Kind = "firewall" if event.rules or event.refusal else "routine"
    return Summary(kind, f"firewall {words}", quote, notes)


def _place(agent: str, address: str, past: Hindsight) -> str:
    """A conversation as `agent` would name it."""
    names = members(agent, address)
    if names in past.groups:
        return conversation_name(names, past)
    return next((each for each in names if each != name(agent)), "the directory")


def _origin(post: events.PostSent, past: Hindsight) -> str:
    names = members(post.sender, post.to)
    return name(post.sender) + (f" in group {past.groups[names]}" if names in past.groups else "")


def _names(addresses: list[str]) -> str:
    return ", ".join(map(name, addresses)) or "the world"
