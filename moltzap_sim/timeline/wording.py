"""How the timeline writes names, times and values, and the parts that a description has."""

import re
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from moltzap_proto import TextPart

Kind: TypeAlias = Literal[
    "messages", "collectives", "faults", "firewall", "external", "own events", "run", "routine"
]

_AMBIGUOUS = re.compile(r"[,;()\n]|^\s|\s$|^$")


class Note(Struct, frozen=True, omit_defaults=True):
    """One more line about a record. It is `bad` if something did not arrive or did not count."""

    text: str
    quote: str = ""
    bad: bool = False


class Summary(Struct, frozen=True):
    """What a record's producer did.

    Every `text` is the timeline's own words, and every `quote` is somebody else's. They are kept
    apart so that an agent cannot write something that passes for a statement of the timeline's.
    """

    kind: Kind
    text: str
    quote: str = ""
    notes: list[Note] = []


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


def content_text(content: list[Any]) -> str:
    """A post's parts, each on lines of its own."""
    return "\n".join(
        part.text if isinstance(part, TextPart) else value_text(part.value) for part in content
    )


def value_text(value: object, between: str = "\n") -> str:
    """A JSON value for people: an object is a `name: value` for each field."""
    if isinstance(value, dict) and value:
        return between.join(f"{key}: {_field(each)}" for key, each in value.items())
    return _field(value)


def _field(value: object, depth: int = 0) -> str:
    """Text goes in quotation marks only where its end would otherwise be unclear."""
    if isinstance(value, str):
        return f"“{value}”" if not value or (depth and _AMBIGUOUS.search(value)) else value
    if not (isinstance(value, list | dict) and value) or depth > 8:
        return msgspec.json.encode(value).decode()
    if isinstance(value, dict):
        words = "; ".join(f"{key}: {_field(each, depth + 1)}" for key, each in value.items())
    else:
        words = ", ".join(_field(each, depth + 1) for each in value)
    return f"({words})" if depth else words
