"""Writes inbound items as text for a model or a terminal.

Whatever a peer wrote is quoted as JSON, which keeps it on one line. Every line therefore starts
with our own words, and a peer cannot pose as another sender or as the agent's owner.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import assert_never

from ..codec import quote
from ..values import (
    Answered,
    CollectiveRequest,
    CollectiveResult,
    Declined,
    Guidance,
    InboundItem,
    Instruction,
    Invalid,
    Message,
    Multicast,
    NoAnswer,
    OperationFailed,
    Outcome,
    Part,
    Progress,
    TextPart,
    Withheld,
)

_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_EARLIEST = (datetime.min - _EPOCH) // _MILLISECOND
_LATEST = (datetime.max - _EPOCH) // _MILLISECOND

_AUDIENCES = {
    "gather": "Only the requester sees your answer.",
    "all_gather": "Every member sees all the answers, once the question closes.",
}
_ENDINGS = {
    "settled": "everyone replied",
    "deadline": "the deadline passed",
    "offline": "the deadline passed with the router out of reach, so answers may be missing",
    "enough": "enough members answered",
    "withdrawn": "the requester withdrew it",
}
_EXPECTATIONS = {
    "required": " [a reply is required]",
    "permitted": " [a reply is permitted]",
    "wait": " [wait before replying]",
    "none": " [no reply is expected]",
}
_INVALID = {"form": "it does not fit the form", "unreadable": "it could not be opened"}


def format_time(unix_ms: int) -> str:
    """A time in ISO 8601, UTC, with milliseconds if it has any. It stops at years 1 and 9999."""
    moment = _EPOCH + _MILLISECOND * min(max(unix_ms, _EARLIEST), _LATEST)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds") + "Z"


def render_content(content: Iterable[Part]) -> str:
    """Text parts as written and data parts as compact JSON, one part a line. Text is not quoted."""
    return "\n".join(
        part.text if isinstance(part, TextPart) else quote(part.value) for part in content
    )


def render_collective_request(
    item: CollectiveRequest, how_to_answer: str, guidance: Guidance | None = None
) -> str:
    """Who asks what until when, the form, the texts that answer, and last `how_to_answer`."""
    lines = [
        *request_lines(item),
        "To answer, use this object, with the form's fields as the content:"
        f' {{"action":"accept","id":{quote(item.id)},"content":{{...}}}}',
        f'To decline, use this one: {{"action":"decline","id":{quote(item.id)}}}',
        *guidance_lines(guidance),
    ]
    return "\n".join([*lines, how_to_answer] if how_to_answer else lines)


def request_lines(item: CollectiveRequest) -> list[str]:
    """Who asks what until when, and the form, without a word on how to answer."""
    return [
        f"{item.op} request from {item.sender}{_where(item.to, item.sender)},"
        f" open until {format_time(item.deadline_at)}. {_AUDIENCES[item.op]}",
        f"Question: {quote(item.question)}",
        f"Form: {quote(item.requested_schema)}",
        *_metadata_lines(item.metadata),
    ]


def render_collective_result(item: CollectiveResult) -> str:
    """A line with the question, then one line for each member."""
    question = item.question
    asked = quote(question) if isinstance(question, str) else f"a question {_outcome(question)}"
    lines = [f"{item.op} result for {asked} ({_ENDINGS[item.closed_by]}):"]
    lines += [f"- {entry.member}: {_outcome(entry.outcome)}" for entry in item.outcomes]
    return "\n".join(lines)


def render_progress(progress: Progress) -> str:
    """A line with how the question stands, then one line for each member."""
    state = f"has ended ({_ENDINGS[progress.closed_by]})" if progress.closed_by else "is open"
    words = dict.fromkeys(progress.replied, "replied")
    words |= {entry.member: _outcome(entry.outcome) for entry in progress.outcomes}
    words |= dict.fromkeys(progress.waiting, "no reply yet")
    lines = [f"{progress.op} {progress.id} {state}:"]
    lines += [f"- {member}: {said}" for member, said in words.items()]
    return "\n".join([*lines, *guidance_lines(progress.guidance)])


def render_item(item: InboundItem, how_to_answer: str, guidance: Guidance | None = None) -> str:
    """Any inbound item, with the owner's guidance. Only a request shows `how_to_answer`."""
    match item:
        case CollectiveRequest():
            return render_collective_request(item, how_to_answer, guidance)
        case CollectiveResult():
            text = render_collective_result(item)
        case Multicast():
            text = _message(item.message)
        case OperationFailed():
            text = f"Operation {item.id} to {item.to} failed: {' '.join(item.error.splitlines())}"
        case _:
            assert_never(item)
    return "\n".join([text, *guidance_lines(guidance)])


def _message(message: Message) -> str:
    where = _where(message.address, message.sender)
    lines = [f"Message from {message.sender}{where} at {format_time(message.sent_at)}:"]
    lines += [
        quote(part.text) if isinstance(part, TextPart) else f"Data: {quote(part.value)}"
        for part in message.content
    ]
    if message.reply_to:
        lines.append(f"In reply to: {quote(message.reply_to)}")
    return "\n".join([*lines, *_metadata_lines(message.metadata)])


def _metadata_lines(metadata: dict[str, str]) -> list[str]:
    return [f"Metadata: {quote(metadata)}"] if metadata else []


def _where(address: str, sender: str) -> str:
    return "" if address == sender else f" in {address}"  # a direct address is the sender's


def _outcome(outcome: Outcome) -> str:
    match outcome:
        case Answered():
            return f"answered {quote(outcome.content)}"
        case Declined():
            return "declined"
        case Invalid():
            return f"invalid answer ({_INVALID[outcome.reason]})"
        case NoAnswer():
            return "no answer"
        case Withheld():
            return f"withheld by your owner's firewall ({outcome.reason}, {outcome.check_id})"
        case _:
            assert_never(outcome)


def guidance_lines(guidance: Guidance | None) -> list[str]:
    """The owner's advice, one instruction a line. It is not quoted, since no peer wrote it."""
    return list(map(_instruction, guidance.instructions if guidance else ()))


def _instruction(entry: Instruction) -> str:
    about = f" about {entry.member}" if entry.member else ""
    doubt = " (the check was unsure whether this applies)" if entry.uncertain else ""
    expected = _EXPECTATIONS[entry.expectation] if entry.expectation else ""
    return f"Guidance from your owner{about}{doubt}: {entry.instruction}{expected}"
