"""What a directory entry holds, and which entries a search finds.

The router searches, so that the directory need not cross the link. The agent applies the same rules
to what comes back, so that a router cannot slip in an entry that was not asked for.
"""

import unicodedata
from typing import Annotated

from msgspec import Meta

from ..limits import MAX_QUERY, MAX_TAG, MAX_TAGS
from ..posts.statement import Statement
from ..values import Value
from .messages import Name

MAX_ENTRIES = 100  # in one reply


class EntryBody(Value, frozen=True):
    """The body of an agent's `entry` statement.

    Taking an entry back is a statement too, with no description, so that the old one is outdated.
    """

    description: str = ""
    tags: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=MAX_TAG)], ...],
        Meta(max_length=MAX_TAGS),
    ] = ()


class Search(Value, frozen=True):
    """The parameters of `directory`, which looks at the names that follow `after`."""

    after: Name = ""
    query: Annotated[str, Meta(max_length=MAX_QUERY)] = ""
    tag: Annotated[str, Meta(max_length=MAX_QUERY)] = ""
    limit: Annotated[int, Meta(ge=1, le=MAX_ENTRIES)] = MAX_ENTRIES


class Listed(Value, frozen=True):
    """One entry as the router gives it, with the card that it was signed with."""

    statement: Statement
    card: bytes
    online: bool


class SearchResult(Value, frozen=True):
    """The result of `directory`. Unless `next` is absent, the search goes on after that name."""

    entries: Annotated[list[Listed], Meta(max_length=MAX_ENTRIES)]
    next: Name | None = None


class Matcher:
    """Finds the entries that have a tag, and each word of a query somewhere in them."""

    def __init__(self, query: str, tag: str) -> None:
        self._words = {word.removeprefix("agent:") for word in _fold(query).split()}
        self._tag = _fold(tag)

    def matches(self, name: str, entry: EntryBody) -> bool:
        if not entry.description or (self._tag and self._tag not in map(_fold, entry.tags)):
            return False
        text = _fold(" ".join((name, entry.description, *entry.tags))) if self._words else ""
        return all(word in text for word in self._words)


def _fold(text: str) -> str:
    """Text in a form that ignores case, and the several ways of encoding one letter."""
    return unicodedata.normalize("NFKC", text).casefold().strip()
