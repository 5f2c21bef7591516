"""Searching the entries that agents have advertised.

There is no index: a search reads the entries in the order of their names. One call reads only a few
hundred, and says where to go on. Posts are served between those calls, the searcher's own included,
so a large directory makes a search longer and holds nobody up.
"""

from ..contract import Loaded, Scan
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..limits import MAX_PAGE
from ..link.entries import EntryBody, Listed, Matcher, Search, SearchResult
from ..posts.statement import Statement
from ..schema.router import STATEMENTS
from .state import RouterState

ROWS_AT_ONCE = 256
_ENTRIES = STATEMENTS["entry"]


def search_directory(router: RouterState, search: Search) -> Steps[SearchResult]:
    """The matching entries among the next few. There may be none although more follow."""
    start = _ENTRIES.prefix + search.after.encode() + b"\0"
    # An entry is small enough that this many never fill a page, so fewer rows mean the end.
    loaded: Loaded = yield Scan(start, _ENTRIES.prefix + END, ROWS_AT_ONCE + 1, MAX_PAGE)
    matcher = Matcher(search.query, search.tag)
    matches: list[Statement] = []
    looked_at, last = 0, None
    for _, data in loaded.rows[:ROWS_AT_ONCE]:
        statement = _ENTRIES.decode(data)
        looked_at, last = looked_at + 1, statement.name
        if matcher.matches(statement.name, statement.read(EntryBody)):
            matches.append(statement)
            if len(matches) == search.limit:
                break
    names = [statement.name for statement in matches]
    cards = yield from router.registry.cards(names)
    online = yield from router.presence.among(names)
    entries = [
        Listed(statement, cards[statement.name].encoded, statement.name in online)
        for statement in matches
        if statement.name in cards
    ]
    return SearchResult(entries, last if looked_at < len(loaded.rows) else None)
