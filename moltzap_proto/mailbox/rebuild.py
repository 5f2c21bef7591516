"""Whether an endpoint is still rebuilding its store from the router's log.

An empty store may be a new agent's, or may replace one that was lost, and only the log can tell. So
every store begins by taking its whole feed, which for a new agent costs one round trip. Until then
the endpoint does not know what it has already sent and answered. It offers nothing and sends
nothing, because either could make it do something twice. `endpoint.rebuilder` does the work.

A store that is only behind, such as one from a backup, looks whole. It is found out when the feed
brings a post of ours that it did not make, and a rebuild begins from there.
"""

from ..errors import NotConnectedError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps, Wait
from ..schema.endpoint import REBUILDING, REBUILT_AT, Rebuilding
from .uplink import Uplink

_REDIAL = 5.0  # seconds


class Rebuild:
    """The stored state of the rebuild. A task that waits for its end waits on this object."""

    def __init__(self, kernel: Kernel, journal: Journal, uplink: Uplink) -> None:
        self._kernel = kernel
        self._journal = journal
        self._uplink = uplink
        self.state: Rebuilding | None = None
        self.finished_at = 0  # the router's time, if a rebuild has ever found posts of ours

    @property
    def active(self) -> bool:
        return self.state is not None

    def begin(self, first_item: int = 0) -> None:
        """Call this in the step that shows the need, so that no crash can come between."""
        self.update(Rebuilding(first_item=first_item))

    def load(self) -> Steps[None]:
        self.state = yield from self._journal.get(REBUILDING, b"")
        self.finished_at = (yield from self._journal.get(REBUILT_AT, b"")) or 0

    def update(self, state: Rebuilding) -> None:
        self.state = state
        self._journal.put(REBUILDING, b"", state)

    def finish(self, time: int) -> None:
        if self.state and self.state.posts:
            self.finished_at = time
            self._journal.put(REBUILT_AT, b"", time)
        self.state = None
        self._journal.delete(REBUILDING, b"")
        self._journal.sync()  # or a power cut would reopen it, and announce every item again
        self._kernel.wake_all()  # whoever waits for an item or a result may now have it

    def forget(self) -> None:
        """Nothing is left of what the last rebuild restored for a limited time."""
        self.finished_at = 0
        self._journal.delete(REBUILT_AT, b"")

    def wait(self, until: float) -> Steps[None]:
        """Wait for the end, however long the log is.

        Raises `NotConnectedError` if the router is out of reach at or after the time `until`. If
        a connection that was up breaks later than that, the next dial still gets its chance, once.
        """
        kernel, uplink = self._kernel, self._uplink
        was_online = extended = False
        if self.active:
            uplink.hurry(until)  # not in the loop, where each time would dial without a pause
        while self.active:
            uplink.check()
            was_online |= uplink.online
            if kernel.now >= until and uplink.error:
                if extended or not was_online:
                    detail = "this store must first catch up with the router's log"
                    error = uplink.error
                    raise NotConnectedError(error.reason, f"{error.detail} ({detail})")
                extended, until = True, kernel.now + _REDIAL
                uplink.hurry(until)
            yield Wait(uplink, until if kernel.now < until else None)
