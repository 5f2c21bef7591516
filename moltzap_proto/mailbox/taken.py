"""Telling a router that deletes old posts how much of the feed is safely on our disk."""

from functools import partial

from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..link.messages import Empty, Taken
from ..schema.endpoint import BOOKMARK, Bookmark
from .uplink import Uplink

_PAUSE = 10.0  # seconds between two reports, each of which costs a sync of the disk


class TakenReports:
    """Reports the bookmark on each new connection, and again whenever it has moved."""

    def __init__(self, kernel: Kernel, journal: Journal, uplink: Uplink) -> None:
        self._kernel = kernel
        self._journal = journal
        self._uplink = uplink
        self._running = False
        self._reported: tuple[int, Bookmark] | None = None  # with the uplink's session
        uplink.on_welcome.append(lambda _: self.reconsider())

    def reconsider(self) -> None:
        """Call this when the link has come up, and in each step that moves the bookmark."""
        if self._wanted and not self._running:
            self._running = True
            self._kernel.spawn(self._report())

    @property
    def _wanted(self) -> bool:
        """Not while a break lies ahead, since the bookmark may be in a feed that is gone."""
        return "taken" in self._uplink.served and self._uplink.takes_posts

    def _report(self) -> Steps[None]:
        journal = self._journal
        while (last := (yield from journal.get(BOOKMARK, b""))) and self._wanted:
            if self._reported == (self._uplink.session, last):
                break
            self._reported = self._uplink.session, last
            # The feed is stored without a sync, since the router could always send it again.
            # Now it no longer will, so we write the bookmark once more, with one.
            journal.put(BOOKMARK, b"", last)
            journal.sync()
            journal.after_commit(partial(self._send, last))
            yield from self._kernel.sleep(_PAUSE)
        self._running = False

    def _send(self, last: Bookmark) -> None:
        if self._wanted:
            self._uplink.call("taken", Taken(last.position, last.hash), Empty)
