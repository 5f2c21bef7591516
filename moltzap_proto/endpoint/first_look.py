"""Making the first read on a new connection see the mail that was waiting at the router.

An endpoint opens before it has dialled, so that it opens while the router is down too. A script
that read its inbox at once would find nothing and exit, and so it would on every run. So the first
read catches up first. Later reads need not, because the router then pushes each post as it comes.
"""

from collections.abc import Callable
from typing import Any

from msgspec import structs

from .. import calls
from ..kernel.kernel import Kernel, Steps, Wait
from ..mailbox.uplink import Uplink

_BRIEF = 2.0  # seconds that a read waits for a router that shows no sign of life
_LONGEST = 30.0  # and for one that is answering. A daemon's client gives up at 45.
_READS = (
    calls.ReadInbox,
    calls.ReadOpenRequests,
    calls.ReadHistory,
    calls.ReadConversations,
    calls.ReadNews,
)


class FirstLook:
    """Holds reads back until `catch_up` has run once for the link's present connection.

    If a dial fails, or the router is silent for a moment, the read gives what is stored.
    """

    def __init__(
        self, kernel: Kernel, uplink: Uplink, catch_up: Callable[[float | None], Steps[bool]]
    ) -> None:
        self._kernel = kernel
        self._uplink = uplink
        self._catch_up = catch_up
        self._looked_in: tuple[int, bool] | None = None  # the link's state after the last look
        self._looked_at = 0.0
        self._began: float | None = None  # when the look that is under way began

    def concerns(self, request: object) -> bool:
        """Whether this call must go through `serve`."""
        if self._began is None and not self._is_due():
            return False
        if isinstance(request, calls.ReadStatus):  # It must be prompt whenever the link is unwell.
            return self._looked_in is None
        if isinstance(request, calls.Receive):  # A wait of some length sees the mail as it comes.
            return request.timeout is not None and request.timeout <= 0
        return isinstance(request, _READS)

    def serve(self, request: Any, then: Callable[[object], Steps[Any]]) -> Steps[Any]:
        kernel, start = self._kernel, self._kernel.now
        if self._began is None and self._is_due():
            self._began = start
            kernel.spawn(self._look_in_background())
        patient = isinstance(request, _READS) and not request.waits
        limit = start + (_LONGEST if patient else _BRIEF)
        while self._began is not None and kernel.now < limit:
            if kernel.now >= self._began + _BRIEF and not self._uplink.answering:
                break
            yield Wait(self, min(kernel.now + _BRIEF, limit), interruptible=True)
        if isinstance(request, calls.ReadInbox) and request.waits:
            request = structs.replace(request, wait=max(request.wait - (kernel.now - start), 1e-3))
        return (yield from then(request))

    def look(self, until: float | None) -> Steps[bool]:
        """Catch up, and spare the next read from doing so again."""
        reached = yield from self._catch_up(until)
        self._looked_in, self._looked_at = self._state(), self._kernel.now
        return reached

    def _look_in_background(self) -> Steps[None]:
        yield from self.look(self._kernel.now + _LONGEST)
        self._began = None
        self._kernel.wake(self)

    def _is_due(self) -> bool:
        """Without a link, the last look also grows old: a blocking host dials only in a call."""
        stale = not self._uplink.online and self._kernel.now > self._looked_at + _LONGEST
        return stale or self._looked_in != self._state()

    def _state(self) -> tuple[int, bool]:
        return self._uplink.session, self._uplink.online
