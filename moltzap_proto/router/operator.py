"""The router's end of the operator's channel, whose bytes `admin.channel` describes."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ..admin import channel
from ..admin.base import AdminCall, AdminError
from ..errors import MoltZapError, StoreError
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Kernel, Steps
from ..kernel.stream import Stream
from ..limits import KIB
from .monitor import Monitor

_MAX_REQUEST = 64 * KIB
_MAX_STRANGERS = 16
_TIMEOUT = 10.0  # for a request to arrive, and for its caller to take the reply


def sparing_the_router(steps: Steps[Any]) -> Steps[Any]:
    """The same steps, except that a failure of the store ends them and not the machine."""
    try:
        return (yield from steps)
    except StoreError as error:
        raise AdminError(error.reason, error.detail) from None


class OperatorChannel:
    """Serves those of these `kinds` of call that are the operator's, to whoever has the secret."""

    def __init__(
        self,
        kernel: Kernel,
        monitor: Monitor,
        secrets: channel.Secrets,
        kinds: Iterable[type],
        serve: Callable[[HostCall, object], Steps[Any]],
    ) -> None:
        self.kernel = kernel
        self.monitor = monitor
        self.secrets = secrets
        self.strangers: dict[_Connection, None] = {}  # oldest first
        self._kinds = {kind.__name__: kind for kind in kinds if issubclass(kind, AdminCall)}
        self._serve = serve

    def accept(self, connection: int) -> None:
        """The oldest stranger makes room, so that idle sockets cannot lock the operator out."""
        self.strangers[_Connection(self, connection)] = None
        if len(self.strangers) > _MAX_STRANGERS:
            next(iter(self.strangers)).abort("too many connections at once")

    def serve(self, request: channel.Request) -> Steps[Any]:
        try:
            call = msgspec.json.decode(request.arguments, type=self._kinds[request.call])
        except (KeyError, msgspec.DecodeError):
            raise channel.other_version() from None
        return (yield from self._serve(HostCall(0), call))


class _Connection(Stream):
    """One call and its reply. Whoever lacks the secret is told nothing."""

    def __init__(self, owner: OperatorChannel, connection: int) -> None:
        super().__init__(owner.kernel, connection)
        self._owner = owner
        self._line = bytearray()
        self._timer = self._start_timer()

    def on_data(self, data: bytes) -> None:
        owner = self._owner
        if self not in owner.strangers:
            return
        self._line += data
        if b"\n" not in data and len(self._line) <= _MAX_REQUEST:
            return
        request = channel.read_request(owner.secrets, bytes(self._line[:_MAX_REQUEST]))
        if request is None:
            detail = "something on this computer called the operator's port without its secret"
            owner.monitor.report("admin-refused", detail)
            self.abort("refused")
            return
        del owner.strangers[self]
        self.kernel.timers.cancel(self._timer)
        self.kernel.spawn(self._answer(request))

    def on_ended(self, reason: str) -> None:
        self._owner.strangers.pop(self, None)
        self.kernel.timers.cancel(self._timer)

    def _answer(self, request: channel.Request) -> Steps[None]:
        try:
            outcome = yield from self._owner.serve(request)
        except MoltZapError as error:
            outcome = error
        if not self.ended:
            self.write(channel.write_response(self._owner.secrets, outcome))
            self._timer = self._start_timer()

    def _start_timer(self) -> int:
        return self.kernel.timers.set(self.kernel.now + _TIMEOUT, lambda: self.abort("timed out"))
