"""Reading a record of past messages, so that a policy can be tried on it.

A record has one JSON object a line. It is a transcript, a simulator's ledger, or what
`moltzap history --json` prints. Each line shows by its keys which of these it is.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import structs

from ..errors import ServiceConfigError
from ..values import Message, Part, TextPart, Value

_PACE = 20_000  # milliseconds between messages that have no time
_POST_SENT = "moltzap.post-sent/v1"
_KINDS: dict[str, Literal["message", "question", "answer"]] = {
    "message": "message",
    "request": "question",
    "answer": "answer",
}


class Said(Value, frozen=True):
    """One past message. `line` is its place in the record, and `label` what the record calls it."""

    line: int
    sender: str
    recipients: list[str]
    content: list[Part]
    time: int | None
    kind: Literal["message", "question", "answer"] = "message"
    label: str | None = None
    metadata: dict[str, str] = {}  # noqa: RUF012


class _TranscriptLine(Value, frozen=True):
    """A line of a transcript. Its `time` is in ISO 8601, or in seconds."""

    sender: str
    recipient: str | list[str]
    text: str
    time: str | float | None = None
    label: str | int | None = None
    kind: str | None = None


class _LedgerPost(Value, frozen=True):
    """The part of a ledger's event that says who sent what."""

    sender: str
    to: str
    role: str
    content: list[Part]


def read_transcript(lines: Iterable[str], reader: str | None) -> list[Said]:
    """The messages in a record, with their times. Raises `ServiceConfigError`, naming the line.

    `reader` is whose history it is, if that is known.
    """
    record, time = [], 0
    for number, line in enumerate(lines, 1):
        try:
            for said in _read_line(number, msgspec.json.decode(line)) if line.strip() else ():
                time = time + _PACE if said.time is None else said.time
                record.append(structs.replace(said, time=time))
        except (ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
            raise ServiceConfigError(
                f"line {number}: {error}; each line must be a JSON object with"
                ' "sender", "recipient" and "text", or be from a ledger or a history'
            ) from None
    # In a history, a peer's direct message does not name its reader. A reply to it does.
    reader = reader or next((said.sender for said in record if said.recipients), "agent:you")
    return [
        said if said.recipients else structs.replace(said, recipients=[reader]) for said in record
    ]


def address_of(name: str) -> str:
    """A transcript may name an agent with or without `agent:`."""
    return "agent:" + name.strip().lower().removeprefix("agent:")


def _read_line(number: int, fields: Any) -> Iterator[Said]:
    match fields:
        case {"event": {"_tag": tag} as event, "observedAt": int(time)}:
            if tag == _POST_SENT and (post := msgspec.convert(event, _LedgerPost)).role in _KINDS:
                others = _others(post.sender, [post.to])
                yield Said(number, post.sender, others, post.content, time, _KINDS[post.role])
        case {"postId": _, "sentAt": _}:
            message = msgspec.convert(fields, Message)
            others = _others(message.sender, [message.address])
            said = Said(number, message.sender, others, message.content, message.sent_at)
            kind = _KINDS["request" if message.operation_id else "message"]
            yield structs.replace(said, kind=kind, metadata=message.metadata)
        case _:
            line = msgspec.convert(fields, _TranscriptLine)
            sender = address_of(line.sender)
            to = [line.recipient] if isinstance(line.recipient, str) else line.recipient
            if not (others := _others(sender, to)):
                raise ValueError("it has no recipient but its sender")
            label = "/".join(str(each) for each in (line.label, line.kind) if each is not None)
            content: list[Part] = [TextPart(line.text)]
            yield Said(number, sender, others, content, _time(line.time), label=label or None)


def _others(sender: str, addresses: list[str]) -> list[str]:
    names = [name for each in addresses for name in each.removeprefix("group:").split(",")]
    return sorted({address_of(name) for name in names if name.strip()} - {sender})


def _time(time: str | float | None) -> int | None:
    if time is None or time == "":
        return None
    if not isinstance(time, str):
        return round(time if time > 1e11 else time * 1000)  # so large a number is in milliseconds
    moment = datetime.fromisoformat(time.strip())
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
