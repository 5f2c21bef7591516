"""The breaks that lie ahead of an agent in its feed, and reading them from the store.

A break tells an agent that its feed does not simply go on: the store was restored, or records have
been deleted. It lists where each of the agent's conversations stands at that point.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from ..contract import Load, Loaded, Scan
from ..kernel.kernel import Steps
from ..kernel.tables import END, damaged
from ..limits import MAX_PAGE
from ..link.messages import Break, Hello, in_batches
from ..posts.post import Head
from ..posts.record import BreakHead
from ..schema.restores import MARKED_ENDS, MARKED_HEADS, FeedEnd, Restore, marked_key
from ..schema.router import MEMBERS
from .log import read

_HEADS_AT_ONCE = 16  # each brings its members' cards, which can be 40 KB


class PendingBreak(Struct, frozen=True):
    """A break that has yet to be sent, from its `page` on. That has no heads yet.

    Its heads are the rows whose keys are `prefix` and then a conversation. A break that comes
    `at_once` does not wait until the feed has been sent up to its position.
    """

    page: Break
    prefix: bytes
    decode: Callable[[bytes], Head]
    at_once: bool = False

    def read(self) -> Steps[list[Break]]:
        """The next few pages."""
        page, prefix = self.page, self.prefix
        if page.crossed:
            return [page]
        start = prefix + page.after + b"\0" if page.after else prefix
        listed: Loaded = yield Scan(start, prefix + END, _HEADS_AT_ONCE, MAX_PAGE)
        if not listed.rows:
            return [structs.replace(page, more=False)]
        heads = {key.removeprefix(prefix): self.decode(data) for key, data in listed.rows}
        members: Loaded = yield Load([MEMBERS.prefix + id for id in heads])
        if len(members.rows) < len(heads):
            raise damaged("the members of a conversation are missing")
        found = dict(members.rows)
        entries = [
            BreakHead(id, head.sequence, head.hash, read(found, MEMBERS, id, []))
            for id, head in heads.items()
        ]
        pages, after = [], page.after
        for batch in in_batches(entries, lambda entry: entry.size):
            pages.append(structs.replace(page, heads=tuple(batch), after=after, more=True))
            after = batch[-1].conversation
        pages[-1] = structs.replace(pages[-1], more=len(heads) == _HEADS_AT_ONCE)
        return pages

    def following(self, sent: Break) -> "PendingBreak":
        """What is left of the break once the page `sent` has gone."""
        page = structs.replace(self.page, after=sent.heads[-1].conversation)
        return structs.replace(self, page=page)


def marks_ahead(
    restores: Sequence[Restore], hello: Hello, in_step: bool
) -> Steps[list[PendingBreak]]:
    """The marks that follow the last of the store's which the agent has passed.

    An agent is `in_step` if the last record that it has is in its feed. If not, the backup lacks
    that record, and the first mark comes at once.
    """
    passed = (count for count, each in enumerate(restores, 1) if each.id in hello.marks)
    known = max(passed, default=0)
    keys = [marked_key(each.id, hello.name) for each in restores[known:]]
    if not keys:
        return []
    loaded: Loaded = yield Load([MARKED_ENDS.prefix + key for key in keys])
    found, ahead = dict(loaded.rows), []
    for index, key in enumerate(keys, known):
        restore, end = restores[index], read(found, MARKED_ENDS, key, FeedEnd())
        previous = restores[index - 1].id if index else b""
        page = Break(
            "restore", end.position, end.hash, restore.stamp, restore.id, previous, restore.time
        )
        if in_step and hello.position > end.position:
            page = structs.replace(page, position=hello.position, hash=hello.hash, crossed=True)
        at_once = index == known and not in_step
        ahead.append(PendingBreak(page, MARKED_HEADS.prefix + key, MARKED_HEADS.decode, at_once))
    return ahead
