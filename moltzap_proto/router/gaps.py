"""Telling an agent that connects that the records which it needs next have been deleted.

A gap is only ever sent at the start of a connection, so that the welcome can announce it. If a feed
is trimmed past what a connection has been sent, the router hangs up and the agent dials again.
"""

from collections.abc import Sequence

from msgspec import structs

from ..kernel.kernel import Steps
from ..link.messages import Break, Hello, Refusal
from ..schema.restores import Restore
from ..schema.trimming import TRIMMED, Floor, trimmed_key
from .breaks import PendingBreak, marks_ahead


def breaks_ahead(
    restores: Sequence[Restore], floor: Floor, hello: Hello, in_step: bool
) -> Steps[list[PendingBreak]]:
    """The marks that an agent has yet to pass, and among them the gap if there is one.

    `in_step` says that the feed has the agent's last record. Of a deleted one we cannot know that,
    so we take the agent's word unless a restore gives reason for doubt.
    """
    behind = hello.position < floor.position
    if hello.version < 2:
        if behind:
            raise Refusal(
                "feed-mismatch",
                f"the router has deleted the records that {hello.name} needs next, and this "
                "version of moltzap cannot go on without them; upgrade it",
            )
        return []
    marks = yield from marks_ahead(restores, hello, in_step or behind)
    if behind and marks and (marks[0].page.crossed or _has_other_marks(hello, restores)):
        marks = yield from marks_ahead(restores, hello, False)
    return _with_gap(marks, hello.name, hello.position, floor)


def _has_other_marks(hello: Hello, restores: Sequence[Restore]) -> bool:
    return not {each.id for each in restores}.issuperset(hello.marks)


def _with_gap(
    marks: list[PendingBreak], name: str, position: int, floor: Floor
) -> list[PendingBreak]:
    """A mark in the deleted part of the feed comes at once, and the gap covers what is left."""
    first = []
    for mark in marks:
        deleted = position < floor.position and mark.page.position <= floor.position
        if not (mark.at_once or deleted):
            break
        first.append(structs.replace(mark, at_once=True))
        position = mark.page.position
    if position >= floor.position:
        return [*first, *marks[len(first) :]]
    page = Break("gap", floor.position, floor.hash, floor.stamp)
    gap = PendingBreak(page, trimmed_key(name), TRIMMED.decode, at_once=True)
    return [*first, gap, *marks[len(first) :]]
