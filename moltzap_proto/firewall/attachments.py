"""Showing the rules what a message carries beside its text: data, metadata and `reply_to`."""

from msgspec import structs

from ..posts.body import Body
from ..values import Candidate, Message, TextPart
from .candidates import text_of


def attach(candidate: Candidate, said: Body | Message) -> Candidate:
    """`candidate`, which holds the words of `said`'s content, with the rest of `said` added.

    The metadata goes into `text` too, so that a rule which reads only that still misses nothing.
    """
    lines = [f"{name}: {value}" for name, value in said.metadata.items()]
    return structs.replace(
        candidate,
        text="\n".join([candidate.text, *lines]),
        parts=said.content,
        reply_to=said.reply_to,
        metadata=said.metadata,
    )


def prose(candidate: Candidate) -> str:
    """What a message says in its text parts, for the rules that judge how it is written."""
    if not candidate.parts:  # a host may build a candidate of its own, to try a rule
        return candidate.text
    return "\n".join(part.text for part in candidate.parts if isinstance(part, TextPart))


def without_metadata(candidate: Candidate) -> str:
    """A message's text and data. A trace's id differs each time, and would hide any repetition."""
    return text_of(candidate.parts) if candidate.parts else candidate.text
