"""Laying out what a rule gets to see."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from ..addresses import agent_address, parse_address
from ..codec import quote
from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..mailbox.mailbox import Mailbox
from ..posts.identity import conversation_id
from ..schema.endpoint import MESSAGES
from ..values import Candidate, Direction, Message, Part, TextPart

HISTORY = 256
_HISTORY_PAGES = 4  # of 1 MiB, which bounds what a peer can make each check read


def setting(
    box: Mailbox, direction: Direction, address: str, before: int | None
) -> Steps[Candidate]:
    """A candidate of ours with no text yet, and the history before the record `before`."""
    members = parse_address(address, box.me)
    cards = yield from box.contacts.known(members)
    conversation = conversation_id(cards.values())
    stop = conversation + (END if before is None else number(before))
    history: list[Message] = []
    for _ in range(_HISTORY_PAGES):
        rows, more = yield from box.journal.scan(
            MESSAGES, conversation, stop, limit=HISTORY - len(history), reverse=True
        )
        history += [message for _, message in rows]
        if not more or len(history) == HISTORY:
            break
        stop = rows[-1][0]
    me, participants = agent_address(box.me), list(map(agent_address, members))
    return Candidate(
        direction, "message", me, me, address, participants, "", box.clock.time(), history[::-1]
    )


def message(base: Candidate, sender: str, content: Sequence[Part]) -> Candidate:
    return structs.replace(base, sender=sender, text=text_of(content))


def text_of(content: Sequence[Part]) -> str:
    """All that a message's parts say, with data as `name: value` lines."""
    return "\n".join(
        [part.text if isinstance(part, TextPart) else _words(part.value) for part in content]
    )


def question(base: Candidate, sender: str, text: str, form: dict[str, Any] | None) -> Candidate:
    text = f"{text}\n{_words(form)}" if form else text
    return structs.replace(base, kind="question", sender=sender, text=text, form=form)


def answer(base: Candidate, sender: str, content: dict[str, Any] | None) -> Candidate:
    """A decline has no content."""
    return structs.replace(
        base, kind="answer", sender=sender, text=_words(content or {}), content=content
    )


def _words(value: object) -> str:
    """JSON as `name: value` lines, without the escapes that would hide text from a rule."""
    return "\n".join(_lines(value, ""))


def _lines(value: object, label: str) -> Iterator[str]:
    if isinstance(value, dict | list) and label:
        yield label.rstrip()
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _lines(inner, f"{name}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, "")
    else:
        yield label + (value if isinstance(value, str) else quote(value))
