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

_BRIEF = 2.0  # seconds that a call waits for the router if it must be prompt
_LONGEST = 30.0  # and if it need not be. A daemon's client of version 0.1 gives up at 45.
# Seconds in which the largest post crosses the slowest link. A script that left any sooner would
# throw away the part that had come, and so it would on every run.
ONE_POST = 120.0


class FirstLook:
    """Holds reads back until `catch_up` has run once for the link's present connection.

    If a dial fails, or the router is more silent than a slow link could explain, the read gives
    what is stored. It waits up to `for_one_post` seconds for the feed's `bookmark` to move at all.
    """

    def __init__(
        self,
        kernel: Kernel,
        uplink: Uplink,
        catch_up: Callable[[float | None], Steps[bool]],
        bookmark: Callable[[], object],
        for_one_post: float,
    ) -> None:
        self._kernel = kernel
        self._uplink = uplink
        self._catch_up = catch_up
        self._bookmark = bookmark
        self._for_one_post = for_one_post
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
        return isinstance(request, calls.BaseCall) and request.reads_mail

    def serve(self, request: Any, then: Callable[[object], Steps[Any]]) -> Steps[Any]:
        kernel, start = self._kernel, self._kernel.now
        if self._began is None and self._is_due():
            self._began = start
            kernel.spawn(self._look_in_background())
        patient = request.reads_mail and not request.waits
        limit = start + (max(_LONGEST, self._for_one_post) if patient else _BRIEF)
        while self._began is not None and kernel.now < limit:
            if kernel.now >= self._began + _BRIEF and not self._uplink.may_answer:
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
        kernel, start, before = self._kernel, self._kernel.now, self._bookmark()
        reached = yield from self.look(start + _LONGEST)
        while not reached and self._bookmark() == before and self._uplink.answering:
            if kernel.now >= start + self._for_one_post:
                break
            yield from kernel.sleep(1)
        self._began = None
        self._kernel.wake(self)

    def _is_due(self) -> bool:
        """Without a link, the last look also grows old: a blocking host dials only in a call."""
        stale = not self._uplink.online and self._kernel.now > self._looked_at + _LONGEST
        return stale or self._looked_in != self._state()

    def _state(self) -> tuple[int, bool]:
        return self._uplink.session, self._uplink.online
