"""The HTTP exchange that opens a websocket, from either side.

The router's side also answers plain HTTP requests, such as a health check, on the same port.
"""

from collections.abc import Callable, Generator
from http import HTTPStatus
from typing import Protocol

import h11
from msgspec import Struct
from wsproto import events
from wsproto.connection import Connection, ConnectionType
from wsproto.handshake import H11Handshake
from wsproto.utilities import RemoteProtocolError

from ..codec import excerpt
from ..contract import StartTls
from ..kernel.kernel import Kernel
from ..limits import KIB, MIB
from ..urls import ServerUrl
from .chance import ClientHandshake
from .shortcut import text_frame, with_mask
from .tunnel import Tunnel, TunnelError
from .websocket import (
    NORMAL,
    REFUSED,
    SLOWEST_RATE,
    CloseInfo,
    SocketState,
    WebSocket,
    WebSocketOwner,
)

_PLAIN_TEXT = "text/plain; charset=utf-8"
MARKER_GAP = 32 * KIB
_MARKER = b"."
_SIGN_OF_LIFE = 2.0  # the seconds between them, while a transfer is under way
_MAX_IN_FLIGHT = 8 * MIB  # about the most that the buffers between two machines hold
# Markers and signs of life are noise to the router, so an agent earns a frame for so many bytes.
_BYTES_A_FRAME = MARKER_GAP // 4


class ClientSocket(WebSocket):
    """A websocket that we dial. It shows both ends that a slow transfer is getting on.

    Into what it sends it puts a *marker*, which is a ping, every `MARKER_GAP` bytes. The router
    answers each as it reads it, so pongs come back at the link's own pace. While it receives, it
    sends a pong that nobody asked for every few seconds. Neither needs anything of the router that
    a plain websocket does not do, so both work with every version.
    """

    def __init__(
        self, kernel: Kernel, owner: WebSocketOwner, heartbeat: float | None, url: ServerUrl
    ) -> None:
        super().__init__(kernel, owner, heartbeat, None)
        self.connected = False
        self._unmarked = 0  # how much text we have sent since the last marker
        self._receiving_since: float | None = None  # when text first came after our last message
        self._url = url
        self._handshake = ClientHandshake(kernel.entropy)
        self._writer = Connection(ConnectionType.SERVER)  # whose frames have no mask yet
        self.tunnel = Tunnel(url.proxy, url.authority) if url.proxy else None  # until it is open
        if url.proxy:
            self.dial(url.proxy.host, url.proxy.port, False)
        else:
            self.dial(url.host, url.port, url.tls)

    def send(self, message: bytes) -> None:
        if self.state is not SocketState.OPEN:
            return
        self._receiving_since = None
        if len(message) <= MARKER_GAP:
            self._mark_before(len(message))
            self.write(text_frame(message, self.kernel.entropy(4)))
            return
        text = message.decode()
        for start in range(0, len(text), MARKER_GAP):
            piece = text[start : start + MARKER_GAP]
            self._mark_before(len(piece))
            self._send(events.TextMessage(piece, message_finished=start + MARKER_GAP >= len(text)))

    def on_text(self, finished: bool) -> None:
        now = self.kernel.now
        if self._receiving_since is None:
            self._receiving_since = now
        elif now >= self._receiving_since + _SIGN_OF_LIFE and not self.undrained:
            self._receiving_since = now
            self._send(events.Pong())

    def on_connected(self) -> None:
        self.progress_at = self.kernel.now
        if self.tunnel:
            self.write(self.tunnel.request())
            return
        self.connected = True
        self.write(self._handshake.request(self._url.authority, self._url.path))

    def on_handshake(self, data: bytes) -> None:
        if self.tunnel:
            self._open_tunnel(self.tunnel, data)
            return
        # A line at a time, because wsproto would keep the frames that come behind the last.
        while data and self.state is SocketState.OPENING:
            line, end, data = data.partition(b"\n")
            self._take_line(line + end, data)

    def _take_line(self, line: bytes, trailing: bytes) -> None:
        try:
            self._handshake.receive_data(line)
        except (RemoteProtocolError, UnicodeError) as error:
            self.abort(f"the server is not a MoltZap router: {excerpt(str(error))}")
            return
        event = next(self._handshake.events(), None)
        if isinstance(event, events.RejectConnection):
            self.abort(f"the server answered HTTP {event.status_code}, not with a websocket")
        elif self._handshake.connection:
            self.opened(self._handshake.connection, trailing)

    def _mark_before(self, size: int) -> None:
        """Send a marker now, if `size` more text would make the gap since the last too wide."""
        if self._unmarked + size > MARKER_GAP:
            self._unmarked = 0
            self._send(events.Ping(_MARKER))
        self._unmarked += size

    def _send(self, event: events.Event) -> None:
        self.write(with_mask(self._writer.send(event), self.kernel.entropy(4)))

    def _open_tunnel(self, tunnel: Tunnel, data: bytes) -> None:
        try:
            if not tunnel.receive(data):
                return
        except TunnelError as error:
            self.abort(str(error))
            return
        self.tunnel, self.progress_at = None, self.kernel.now
        if self._url.tls:
            self.kernel.emit(StartTls(self.id, self._url.host))  # `on_connected` comes again
        else:
            self.on_connected()


class HttpResponse(Struct, frozen=True):
    """The answer to a plain HTTP request, after which the connection is closed."""

    status: int
    text: str
    content_type: str = _PLAIN_TEXT


class ServerSocketOwner(WebSocketOwner, Protocol):
    """What a `ServerSocket` reports to, and asks for its pages."""

    def page(self, path: bytes) -> HttpResponse | None:
        """What a plain GET of this path shows."""

    def on_noise(self) -> None:
        """A frame arrived that completes no message: a ping, a pong or a fragment.

        Those that a transfer's markers and signs of life account for are not reported.
        """

    def on_slow_message(self) -> None:
        """One message has been arriving for seconds. This repeats for as long as that goes on."""


class _Frames(Connection):
    """A frame reader that also reports pings, pongs and fragments.

    They cost as much to read as a message does, so they must count against a peer's limits.
    """

    def __init__(self, on_noise: Callable[[], None]) -> None:
        super().__init__(ConnectionType.SERVER)
        self._on_noise = on_noise

    def events(self) -> Generator[events.Event, None, None]:
        for event in super().events():
            if isinstance(event, events.Ping | events.Pong) or (
                isinstance(event, events.Message)
                and event.frame_finished
                and not event.message_finished
            ):
                self._on_noise()
            yield event


class ServerSocket(WebSocket):
    """An accepted connection, which becomes a websocket if its HTTP request asks for that."""

    def __init__(
        self, kernel: Kernel, owner: ServerSocketOwner, heartbeat: float | None, connection: int
    ) -> None:
        super().__init__(kernel, owner, heartbeat, connection)
        self._server = owner
        self._http: h11.Connection | None = h11.Connection(h11.SERVER)
        self._wants_body = True
        self.reads_silently = False  # whether the peer may give no sign of life while it receives
        self._earned = 0  # bytes carried, either way, against which no noise has been set yet
        self._slow_at: float | None = None  # when the message that is arriving will count as slow

    def send(self, message: bytes) -> None:
        if self.state is not SocketState.OPEN:
            return
        self._earned += len(message)
        if self.reads_silently:  # so allow it the time that the worst link would take
            now = self.kernel.now
            taken_at = max(self.excused_until, now) + len(message) / SLOWEST_RATE
            self.excused_until = min(taken_at, now + _MAX_IN_FLIGHT / SLOWEST_RATE)
        self.write(text_frame(message))

    def on_data(self, data: bytes) -> None:
        self._earned += len(data)
        super().on_data(data)

    def on_text(self, finished: bool) -> None:
        now = self.kernel.now
        if finished:
            self._slow_at = None
        elif self._slow_at is None:
            self._slow_at = now + _SIGN_OF_LIFE
        elif now >= self._slow_at:
            self._slow_at = now + _SIGN_OF_LIFE
            self._server.on_slow_message()

    def on_handshake(self, data: bytes) -> None:
        assert self._http
        self._http.receive_data(data)
        try:
            request = self._http.next_event()
        except h11.RemoteProtocolError as error:
            self._refuse(error.error_status_hint, f"bad HTTP request: {excerpt(str(error))}")
            return
        if not isinstance(request, h11.Request):
            return
        path = request.target.partition(b"?")[0]
        self._wants_body = request.method != b"HEAD"
        if request.method not in (b"GET", b"HEAD"):
            self._refuse(405, "the method must be GET")
        elif page := self._server.page(path):
            self._answer(page, NORMAL)
        elif path != b"/ws":
            self._refuse(404, "this is a MoltZap router, and its websocket is at /ws")
        elif any(name == b"origin" for name, _ in request.headers):
            # Browsers always send one, and would let any site reach a router on a private network.
            self._refuse(403, "a web page may not connect; send no Origin header")
        else:
            self._upgrade(request, self._http.trailing_data[0])

    def _upgrade(self, request: h11.Request, trailing: bytes) -> None:
        handshake = H11Handshake(ConnectionType.SERVER)
        try:
            if request.method != b"GET":
                raise ValueError("the method must be GET")
            handshake.initiate_upgrade_connection(list(request.headers), request.target)
            accepted = handshake.send(events.AcceptConnection())
        except (RemoteProtocolError, h11.LocalProtocolError, ValueError) as error:
            self._refuse(400, f"not a websocket upgrade: {excerpt(str(error))}")
            return
        self._http = None
        self.write(accepted)
        self.opened(_Frames(self._on_noise), trailing)

    def _on_noise(self) -> None:
        if self._earned >= _BYTES_A_FRAME:
            self._earned = min(self._earned, _MAX_IN_FLIGHT) - _BYTES_A_FRAME
        else:
            self._server.on_noise()

    def _refuse(self, status: int, text: str) -> None:
        self._answer(HttpResponse(status, text), REFUSED)

    def _answer(self, page: HttpResponse, code: int) -> None:
        body = f"{page.text}\n".encode()
        headers = [
            ("Allow", "GET, HEAD"),
            ("Content-Type", page.content_type),
            ("X-Content-Type-Options", "nosniff"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        response = h11.Response(
            status_code=page.status, headers=headers, reason=HTTPStatus(page.status).phrase
        )
        self.write(h11.Connection(h11.SERVER).send(response) + body * self._wants_body)
        self.finish(CloseInfo(code, page.text), linger=True)
