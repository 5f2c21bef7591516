"""Following what other routers write to a shared store about the agents who are connected here.

The store's notifications make this quick, but they can be lost. So every few seconds the follower
also sweeps through all the connected agents, which makes it certain.
"""

from collections.abc import Sequence
from itertools import islice

from ..contract import Load, Loaded
from ..errors import StoreError
from ..kernel.kernel import Steps
from ..schema.keys import KEY_LOG_END, REVOKED
from ..schema.restores import RESTORES
from ..schema.router import LOGINS, NO_SERIAL, POSITIONS
from ..schema.trimming import FLOORS
from .log import read
from .state import RouterState

SWEEP_INTERVAL = 5.0
_AT_ONCE = 250
_WATCHED = POSITIONS, LOGINS, FLOORS, REVOKED


class Follower:
    """Extends the feeds that grew elsewhere, and ends connections that were replaced elsewhere."""

    def __init__(self, router: RouterState) -> None:
        self._router = router
        self._kernel = router.kernel
        self._urgent: dict[str, None] = {}
        self._unswept: list[str] = []
        self._sweep_at = float("-inf")

    def on_changed(self, keys: Sequence[bytes] | None) -> None:
        """Another router wrote these keys. None means that notifications may have been lost."""
        if keys is None or KEY_LOG_END.prefix in keys:  # which every agent is to be told of
            self._sweep_at, self._unswept = self._kernel.now, []
            self._kernel.wake(self)
        for key in keys or ():
            if key.startswith((POSITIONS.prefix, LOGINS.prefix)):
                self.look_at(key.partition(b"/")[2].decode("latin-1"))

    def look_at(self, name: str) -> None:
        if name in self._router.online:
            self._urgent[name] = None
            self._kernel.wake(self)

    def run(self) -> Steps[None]:
        kernel = self._kernel
        while True:
            if kernel.now >= self._sweep_at and not self._unswept:
                self._sweep_at = kernel.now + SWEEP_INTERVAL
                self._unswept = list(self._router.online)
                self._router.sequencer.touch()  # so that idle routers agree on the time too
            if names := self._next_names():
                yield from self._look(names)
                yield from kernel.sleep(0)
            else:
                yield from kernel.until(self._has_work, self, self._sweep_at)

    def _has_work(self) -> bool:
        return bool(self._urgent) or self._kernel.now >= self._sweep_at

    def _next_names(self) -> list[str]:
        """Some urgent names and some of the sweep's, so that neither can starve the other."""
        urgent = list(islice(self._urgent, _AT_ONCE))
        for name in urgent:
            del self._urgent[name]
        swept, self._unswept = self._unswept[:_AT_ONCE], self._unswept[_AT_ONCE:]
        return urgent + swept

    def _look(self, names: list[str]) -> Steps[None]:
        keys = [table.prefix + name.encode() for name in names for table in _WATCHED]
        members = filter(None, map(self._router.online.get, names))
        feeds = {member.feed.last_key: member.feed for member in members if member.feed}
        try:
            loaded: Loaded = yield Load([KEY_LOG_END.prefix, RESTORES.prefix, *keys, *feeds])
            found = dict(loaded.rows)
            self._router.follow_keys(found, names)
            for key, feed in feeds.items():  # one that has moved on meanwhile was checked then
                if key == feed.last_key:
                    feed.check(found)
            for name in names:
                self._router.close_if_older(name, read(found, LOGINS, name.encode(), NO_SERIAL))
                if (member := self._router.online.get(name)) and member.feed:
                    member.feed.extend(read(found, POSITIONS, name.encode(), 0))
        except StoreError as error:  # the next sweep makes up for it
            self._unswept = []
            self._router.monitor.report("store-failed", str(error))
