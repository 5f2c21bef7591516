"""The part of a websocket that is the same at both ends, once the handshake is over.

It turns a stream of bytes into whole text messages within a size limit, pings a silent peer, and
closes in such a way that the peer can still read why.

It also tells a slow link from a dead one. A receiver can see that bytes keep coming. A sender
cannot: the kernels and proxies on the way take megabytes at once, and a ping queues behind them.
The agent's end makes up for that in both directions, as `ClientSocket` describes.
"""

from enum import Enum, auto
from typing import Protocol

from msgspec import Struct
from wsproto import events
from wsproto.connection import Connection

from ..codec import excerpt
from ..kernel.kernel import Kernel
from ..kernel.stream import Stream
from ..limits import KIB, MAX_MESSAGE, describe_size
from .shortcut import FrameSorter

NORMAL = 1000
GOING_AWAY = 1001
UNSUPPORTED = 1003
ABNORMAL = 1006
REFUSED = 1008
TOO_BIG = 1009
FAILED = 1011
REPLACED = 4001

HEARTBEAT = 15.0
CONGESTED = 64 * KIB
SLOWEST_RATE = 8000  # bytes a second, on the worst link that must still work
_LINGER = 1.0


class CloseInfo(Struct, frozen=True):
    """Why a link ended: a websocket close code, and words."""

    code: int
    reason: str


class WebSocketOwner(Protocol):
    """What a websocket reports to. `on_drained` means that written bytes have gone out."""

    def on_open(self) -> None: ...
    def on_message(self, data: bytes) -> None: ...
    def on_drained(self) -> None: ...
    def on_close(self, info: CloseInfo) -> None: ...


class SocketState(Enum):
    """The life of a websocket, which only ever moves down this list."""

    OPENING = auto()
    OPEN = auto()
    DRAINING = auto()  # closed by us, and waiting for what we wrote to go out
    LINGERING = auto()  # the same, but the peer hangs up first, since our reset could overtake it
    CLOSED = auto()


class WebSocket(Stream):
    """One end of a websocket. Its owner's `on_close` is called exactly once.

    A subclass does the HTTP handshake, and then calls `opened`.
    """

    def __init__(
        self, kernel: Kernel, owner: WebSocketOwner, heartbeat: float | None, connection: int | None
    ) -> None:
        super().__init__(kernel, connection)
        self.state = SocketState.OPENING
        self.message_limit = MAX_MESSAGE
        # When text last moved, either way. Heartbeats do not count, since a stuck peer keeps those.
        self.progress_at = kernel.now
        self.excused_until = kernel.now  # the peer cannot be expected to see a ping before this
        self._owner = owner
        self._heartbeat = heartbeat
        self._frames: Connection | None = None
        self._sorter = FrameSorter(masked=connection is not None)  # only a client's frames are
        self._message = bytearray()
        self._heard_at = kernel.now
        self._pinged = False
        self._timer: int | None = None

    def send(self, message: bytes) -> None:
        """Write a text message, if the socket is open."""
        raise NotImplementedError

    def close(self, code: int, reason: str, *, linger: bool = False) -> None:
        if self.state is SocketState.OPEN:
            self._send(events.CloseConnection(code, reason))
            self.finish(CloseInfo(code, reason), linger=linger)
        elif self.state is SocketState.OPENING:
            self.abort(reason)

    def on_handshake(self, data: bytes) -> None:
        raise NotImplementedError

    def on_text(self, finished: bool) -> None:
        """Some of a message has arrived, which is the last of it if `finished`."""

    def opened(self, frames: Connection, trailing: bytes) -> None:
        """The handshake is over, and `trailing` has come behind it."""
        self.state, self._frames = SocketState.OPEN, frames
        self._check_heartbeat()
        self._owner.on_open()
        self._receive(trailing)

    def finish(self, info: CloseInfo, *, linger: bool) -> None:
        """Hang up once what has been written is out, or after a moment if it never is."""
        self.state = SocketState.LINGERING if linger else SocketState.DRAINING
        self._message.clear()
        self.pause(False)
        self.kernel.timers.cancel(self._timer)
        self._timer = self.kernel.timers.set(
            self.kernel.now + _LINGER, lambda: self.abort("closed")
        )
        self._owner.on_close(info)

    def on_data(self, data: bytes) -> None:
        self._heard_at, self._pinged = self.kernel.now, False
        if self.state is SocketState.OPENING:
            if data:
                self.on_handshake(data)
        elif self.state is SocketState.OPEN:
            self._receive(data)

    def on_drained(self) -> None:
        if self.state is SocketState.OPEN:
            if self.paused:  # we cannot hear the peer, but it has taken our bytes
                self._heard_at, self._pinged = self.kernel.now, False
            self._owner.on_drained()
        elif self.state is SocketState.DRAINING and not self.undrained:
            self.abort("closed")

    def on_ended(self, reason: str) -> None:
        unannounced = self.state in (SocketState.OPENING, SocketState.OPEN)
        self.state = SocketState.CLOSED
        self.kernel.timers.cancel(self._timer)
        if unannounced:
            self._owner.on_close(CloseInfo(ABNORMAL, reason))

    def _send(self, event: events.Event) -> None:
        assert self._frames
        self.write(self._frames.send(event))

    def _receive(self, data: bytes) -> None:
        assert self._frames
        for is_message, piece in self._sorter.sort(data):
            if self.state is not SocketState.OPEN:
                return
            if is_message:
                self._add_text(piece, True)
            else:
                self._frames.receive_data(piece)
                self._read_frames()

    def _read_frames(self) -> None:
        assert self._frames
        for event in self._frames.events():
            if self.state is not SocketState.OPEN:
                return
            if isinstance(event, events.TextMessage):
                self._add_text(event.data.encode(), event.message_finished)
            elif isinstance(event, events.Ping) and self.undrained < CONGESTED:
                self._send(event.response())
            elif isinstance(event, events.Pong) and event.payload:  # a heartbeat's has none
                self.progress_at = self.kernel.now
            elif isinstance(event, events.BytesMessage):
                self.close(UNSUPPORTED, "messages must be text", linger=True)
            elif isinstance(event, events.CloseConnection):  # also wsproto's word for a bad frame
                self._send(event.response())
                info = CloseInfo(int(event.code), excerpt(event.reason or "closed", 125))
                self.finish(info, linger=False)

    def _add_text(self, text: bytes, finished: bool) -> None:
        self.progress_at = self.kernel.now
        self.on_text(finished)
        if len(self._message) + len(text) > self.message_limit:
            reason = f"a message is over the limit of {describe_size(self.message_limit)}"
            self.close(TOO_BIG, reason, linger=True)
        elif not finished:
            self._message += text
        else:
            if self._message:
                text = b"".join((self._message, text))
                self._message.clear()
            self._owner.on_message(text)

    def _check_heartbeat(self) -> None:
        """Ping a peer that has been silent, and hang up on one that stays so.

        The second wait counts from the ping. Otherwise a pause of our own process would look like
        the peer's silence.
        """
        if self._heartbeat is None:
            return
        due = (self.excused_until if self._pinged else self._heard_at) + self._heartbeat
        if due <= self.kernel.now:
            if self._pinged:
                self.abort(f"the peer was silent for {self._heartbeat:g} s after a ping")
                return
            self._send(events.Ping())
            self._pinged, due = True, self.kernel.now + self._heartbeat
        self._timer = self.kernel.timers.set(due, self._check_heartbeat)
