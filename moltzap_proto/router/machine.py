"""The router as a runner sees it."""

from typing import Any

from ..calls import Ready
from ..contract import Committed, Durability, Entropy, Transact, syncs
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.machine import Machine
from ..link.websocket import GOING_AWAY, HEARTBEAT, WebSocket
from ..posts.hashing import spell
from .hub import Hub
from .log import Open
from .session import Session


class RouterMachine(Machine):
    """Serves agents on the connections that its runner accepts, and `calls.Ready`.

    `epoch` is the Unix time, in seconds, at which `now` was zero. `entropy(n)` gives n random
    bytes. `heartbeat` is the seconds of silence before a ping, or None for no pings.
    """

    def __init__(
        self,
        *,
        epoch: float,
        entropy: Entropy,
        durability: Durability = "power",
        heartbeat: float | None = HEARTBEAT,
    ) -> None:
        super().__init__(entropy)
        self._syncs = syncs(durability)
        self._hub = Hub(self._kernel, epoch, self._syncs, heartbeat)

    def _start(self) -> Steps[None]:
        opening = Open(spell("rtr", self._kernel.entropy(16)))
        committed: Committed = yield Transact(opening, self._syncs)
        self._hub.router_id, time = committed.result
        self._hub.sequencer.keep_up_with(time)

    def _serve(self, call: HostCall, request: object) -> Steps[Any]:
        return self._ready() if isinstance(request, Ready) else super()._serve(call, request)

    def _accept(self, connection: int) -> None:
        Session(self._hub, connection)

    def _before_actions(self) -> None:
        self._hub.sequencer.flush()

    def _hang_up(self) -> None:
        for stream in list(self._kernel.streams.values()):
            assert isinstance(stream, WebSocket)
            stream.close(GOING_AWAY, "the router is stopping")
