"""Keeping a flat tool's result short enough for a host to show all of it.

Hosts cut a long result at some 10,000 tokens, and the model then loses whatever came last. So a
page holds only as many entries as fit, and one entry that is too long by itself comes in parts.
Nothing is remembered between calls: a `restCursor` says where the next part starts.
"""

import json
from bisect import bisect_left
from typing import Any
from zlib import crc32

from msgspec import Struct

from ...errors import MoltZapError, ReadError
from ...visible import visible_text
from ..protocol import Json
from . import wording
from .views import View

# For both halves together, as JSON with only ASCII in it. That is the longest way in which a host
# may write them, and it also charges more for the scripts that take more tokens.
MAX_RESULT = 29_000
_MAX_OUTLINED = 200  # characters of a text that stays in the outline of a long entry
_BULKY = ("content", "requestedSchema", "outcomes", "metadata", "guidance", "question")


class ToolResult(Struct, frozen=True):
    """What came of using a tool, as `text` for a model and as `structured` content.

    A refusal has only text, which says what to correct, and the `error` behind it.
    """

    text: str
    structured: Json | None = None
    error: MoltZapError | None = None


class Place(Struct, frozen=True):
    """Where to read: the page at `cursor`, and in its first entry the text from `offset` on.

    `checksum` is of that entry's text, so that a part of some other entry never passes for it.
    """

    cursor: str = ""
    offset: int = 0
    checksum: int = 0

    @classmethod
    def parse(cls, text: str) -> "Place":
        """The place that a `nextCursor` or a `restCursor` names."""
        cursor, *rest = text.split("~")
        if not rest:
            return cls(cursor)
        if len(rest) != 2 or not all(each.isdecimal() and len(each) <= 10 for each in rest):
            raise ReadError("invalid-cursor", "pass a restCursor exactly as it was given")
        return cls(cursor, *map(int, rest))

    def __str__(self) -> str:
        return f"{self.cursor}~{self.offset}~{self.checksum}"


def whole(view: View) -> ToolResult:
    """All of a view, cursors first, with no hidden character in either half."""
    empty = not view.value.get("items", view.value)  # which alone would leave a model guessing
    value = view.value | {"advice": view.text} if empty else view.value
    return ToolResult(visible_text("\n".join([*view.cursors, view.text])), _visible(value))


def fits(view: View) -> bool:
    return len(view.text) < MAX_RESULT and _size(whole(view)) <= MAX_RESULT


def part(view: View, place: Place | None) -> ToolResult:
    """As much of a view's text as fits, from `place` on. Without one, the rest cannot be read."""
    text = visible_text(view.text)
    checksum, notes, start = crc32(text.encode()), [], 0
    if place and place.offset and place.checksum == checksum:
        start = place.offset
    elif place and place.offset:
        notes.append(wording.CHANGED)
    outline = _visible(_outline(view.value))

    def cut_at(end: int) -> ToolResult:
        # A later part may start inside a peer's quoted words, which must not start a line.
        piece = ("(continued) " if start else "") + text[start:end]
        advice, rest = list(notes), {}
        if end < len(text):
            advice.append(f"This is cut, with {len(text) - end:,} characters to come.")
        if end < len(text) and place:
            rest = {"restCursor": str(Place(place.cursor, end, checksum))}
            advice.append(f"{wording.READ_ON} restCursor: {rest['restCursor']}")
        said = {"advice": " ".join([*advice, outline.get("advice", "")]).strip()}
        lines = [*view.cursors, *advice, piece]
        return ToolResult("\n".join(lines), rest | outline | said | {"text": piece})

    ends = range(start + 1, min(len(text), start + MAX_RESULT) + 1)
    fitting = bisect_left(ends, True, key=lambda end: _size(cut_at(end)) > MAX_RESULT)
    return cut_at(start + max(fitting, 1))


def _size(result: ToolResult) -> int:
    return len(json.dumps([result.text, result.structured]))


def _outline(value: Any) -> Any:
    """An entry's ids, addresses and times, without anything that can be long."""
    if isinstance(value, list):
        return [_outline(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _outline(inner)
        for name, inner in value.items()
        if name not in _BULKY
        and (name == "items" or not isinstance(inner, list))
        and (name == "advice" or not isinstance(inner, str) or len(inner) <= _MAX_OUTLINED)
    }


def _visible(value: Any) -> Any:
    if isinstance(value, str):
        return visible_text(value)
    if isinstance(value, list):
        return [_visible(each) for each in value]
    if isinstance(value, dict):
        return {visible_text(name): _visible(inner) for name, inner in value.items()}
    return value
