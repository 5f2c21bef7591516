"""The restores of the router's store that this agent has been through."""

from msgspec import structs

from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..link.messages import MAX_MARKS
from ..posts.body import Body
from ..schema.healing import ANNOUNCED_MARKS, PASSED_MARKS, PassedMark

_KEPT = 256


class Marks:
    """The marks that the feed has brought, which are named to the router and to peers."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._passed: list[PassedMark] = []

    def load(self) -> Steps[None]:
        self._passed = (yield from self._journal.get(PASSED_MARKS, b"")) or []

    def __contains__(self, id: bytes) -> bool:
        return any(mark.id == id for mark in self._passed)

    @property
    def standing(self) -> tuple[bytes, ...]:
        """The latest marks that the router's store must have, oldest first."""
        return tuple(mark.id for mark in self._passed if not mark.abandoned)[-MAX_MARKS:]

    @property
    def latest(self) -> bytes:
        return self._passed[-1].id if self._passed else b""

    def after(self, id: bytes) -> list[PassedMark]:
        """The marks that a store has lost if its last one is this, or if it has none."""
        standing = [mark for mark in self._passed if not mark.abandoned]
        ids = [mark.id for mark in standing]
        return standing[ids.index(id) + 1 :] if id in ids else standing

    def add(self, mark: PassedMark, previous: bytes) -> None:
        """Pass a mark, which in the router's store follows the mark `previous`."""
        lost = self.after(previous)
        passed = [
            structs.replace(each, abandoned=True) if each in lost else each for each in self._passed
        ]
        self._passed = [*passed, mark][-_KEPT:]
        self._journal.put(PASSED_MARKS, b"", self._passed)

    def announce(self, conversation: bytes, body: Body) -> Steps[Body]:
        """Name the latest mark in our first message in a conversation since.

        A member to whom the router has not shown that mark then learns of it from us.
        """
        journal, latest = self._journal, self.latest
        if not latest or (yield from journal.get(ANNOUNCED_MARKS, conversation)) == latest:
            return body
        journal.keep(ANNOUNCED_MARKS, conversation, latest)
        return structs.replace(body, restore=latest)
