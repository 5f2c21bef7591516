"""Finding the names and values that a text states, in whatever notation it uses.

`leaks` compares them with a request's form. The text is never decoded, since much of what a model
writes is no JSON. Every search is bounded, so the time grows only with the length of the text.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from .reasoning import without_reasoning

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt]))?")
_ENTITIES = {"&quot;": '"', "&#34;": '"', "&apos;": '"', "&#39;": '"', "&lt;": "<", "&gt;": ">"}
_QUOTES = str.maketrans(dict.fromkeys("'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb", '"'))
_PAIR = re.compile(
    r'<(?:\w{1,20}(?: name)?="?|arg_key>)?(?P<tag>[\w -]{1,80})"?(?:</arg_key)?>\s{0,40}'
    r"(?:<arg_value>)?"
    r'|(?<=[\w"*)\]?])(?:[ \t]{0,20}|(?<=")\s{1,40})(?P<sign>=>|->|:=|[:=|\u2192])'
    r'|(?<="),? ?(?=")'  # JSON that has lost a colon, or a list of a name and a value
    r'|(?<=[\w"*])(?: is | [-\u2013] | ?\u2014|\t)'
    r"|\bI (?P<verb>\w{1,20}) (?!is )"
)
_QUOTED_NAME = re.compile(r'"([^"\n]+)"\Z|\{\s*"?(\w+)"?\Z|,\s*"?(\w+)"\Z')
_REMARK = re.compile(r" \([^()]*\)\Z")  # as in "day (required)"
_CLAUSE_START = re.compile(r".*[\n.,:;!>|({\[]", re.DOTALL)
_VALUE = re.compile(r'[\s"*\[(]*(?:<(?=[^<>]*>\s*\Z))?([^"*\n;<|}\]]*)')
_CLAUSE_END = re.compile(r"[.!?](?:\s|\Z)|,(?!\d)| \(| [-\u2013] |\u2014| because | since ")
_QUESTION = re.compile(r"[^.!\n]*\?")
_DECORATION = re.compile(r'<[^<>]{1,80}>|"""\w*|boxed(?=\{)|^ *(?:\d\d?[.)]|-) ', re.MULTILINE)
_REACH = 120  # characters on each side of a sign in which its name and its value are looked for

Notation = Literal["data", "label", "sign", "prose"]


class Pair(Struct, frozen=True):
    """A name, as `plain` gives it, and the text that follows it.

    The `notation` says how surely the two belong together:

    - "data" has the name in quotes, braces or a tag, as in `{"day": "tue"}`;
    - "label" starts a clause or assigns, as in `Day: tue` and `day=tue`;
    - "sign" is any other name before a colon, as in `Good day: all is well`;
    - "prose" has only a word or a dash between them, as in `the day is tue`.
    """

    name: str
    value: str
    notation: Notation

    @property
    def clause(self) -> str:
        """The value without whatever the sentence goes on to say."""
        return _CLAUSE_END.split(self.value, maxsplit=1)[0]


def pairs_in(text: str) -> Iterator[Pair]:
    text = _unescaped(text)
    for found in _PAIR.finditer(text):
        before = text[max(found.start() - _REACH, 0) : found.start()]
        after = text[found.end() : found.end() + _REACH]
        value = stated[1] if (stated := _VALUE.match(after)) else ""
        sign = found["sign"]
        if found["tag"]:
            yield Pair(plain(found["tag"]), value, "data")
        elif sign and (quoted := _QUOTED_NAME.search(before)):
            yield Pair(plain("".join(quoted.groups(""))), value, "data")
        elif sign:
            assigns = sign != ":" or after.lstrip(" ").startswith('"')
            for name, starts_clause in _names_ending(before):
                yield Pair(name, value, "label" if starts_clause or assigns else "sign")
        elif not _QUESTION.match(after):
            for name, _ in _names_ending(found["verb"] or before):
                yield Pair(name, value, "prose")


def rows_in(text: str) -> list[list[str]]:
    """The short lines of a text, each as a list of values, without reasoning, tags or bullets."""
    bare = _DECORATION.sub("", _unescaped(without_reasoning(text)))
    lines = [line.strip(' \t"*[]{}|.!') for line in bare.splitlines() if plain(line)]
    return [
        re.split(r",(?!\d{3})|[|;]| and ", line) if len(line) <= _REACH and "?" not in line else []
        for line in lines
    ]


def plain(text: str) -> str:
    """Without the case and the punctuation in which `start_date` and "Start date" differ."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def _names_ending(text: str) -> Iterator[tuple[str, bool]]:
    """A name may be written as several words. Gives each, and whether it starts its clause."""
    text = _REMARK.sub("", text)
    start = _CLAUSE_START.match(text)
    words = re.findall(r"\w+", text[start.end() if start else 0 :])
    own = [word for word in words if word.lower() not in ("my", "final")]
    for count in range(1, min(len(own), 4) + 1):
        yield plain("".join(own[-count:])), count == len(own)


def _unescaped(text: str) -> str:
    """Text with one kind of quote, and without the escapes of HTML or of JSON inside JSON."""

    def meaning(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "\n" if escape[2] else ""

    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    return unicodedata.normalize("NFKC", _ESCAPE.sub(meaning, text)).translate(_QUOTES)
