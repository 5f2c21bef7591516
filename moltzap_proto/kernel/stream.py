"""The core's side of one connection, on which the websocket and HTTP protocols are built."""

from ..contract import (
    Close,
    Connect,
    Connected,
    Drained,
    PauseReading,
    Received,
    ResumeReading,
    StreamEvent,
    Write,
)
from .kernel import Kernel


class Stream:
    """One connection's bytes. A protocol subclasses this, and overrides the four `on_` methods.

    Writes are gathered until the runner next takes actions, so that many messages share one system
    call. `undrained` counts the bytes that the runner has not yet passed on. A protocol that can
    produce bytes faster than its peer takes them must watch it.
    """

    def __init__(self, kernel: Kernel, connection: int | None = None) -> None:
        if connection is None:
            connection = kernel.dialled = kernel.dialled + 1
        self.kernel = kernel
        self.id = connection
        self.undrained = 0
        self.paused = False
        self.ended = False
        self._chunks: list[bytes] = []
        kernel.streams[connection] = self

    def on_connected(self) -> None:
        """The dial succeeded."""

    def on_data(self, data: bytes) -> None:
        """Bytes arrived."""

    def on_drained(self) -> None:
        """`undrained` has fallen."""

    def on_ended(self, reason: str) -> None:
        """The connection is gone. Called once, whichever side ended it."""

    def dial(self, host: str, port: int, tls: bool) -> None:
        self.kernel.emit(Connect(self.id, host, port, tls))

    def write(self, data: bytes) -> None:
        if not self._chunks:
            self.kernel.unsent.append(self)
        self._chunks.append(data)
        self.undrained += len(data)

    def flush(self) -> None:
        if not self.ended:
            self.kernel.emit(Write(self.id, b"".join(self._chunks)))
        self._chunks.clear()

    def pause(self, paused: bool) -> None:
        if paused != self.paused and not self.ended:
            self.paused = paused
            self.kernel.emit((PauseReading if paused else ResumeReading)(self.id))

    def abort(self, reason: str) -> None:
        if not self.ended:
            self.kernel.emit(Close(self.id))
            self._end(reason)

    def handle(self, event: StreamEvent) -> None:
        if isinstance(event, Received):
            self.on_data(event.data)
        elif isinstance(event, Drained):
            self.undrained -= event.size
            self.on_drained()
        elif isinstance(event, Connected):
            self.on_connected()
        else:
            self._end(event.reason)

    def _end(self, reason: str) -> None:
        self.ended = True
        del self.kernel.streams[self.id]
        self.on_ended(reason)
