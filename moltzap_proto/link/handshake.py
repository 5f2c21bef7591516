"""The HTTP exchange that opens a websocket, from either side."""

from http import HTTPStatus

import h11
from wsproto import events
from wsproto.connection import ConnectionType
from wsproto.handshake import H11Handshake
from wsproto.utilities import RemoteProtocolError

from ..codec import excerpt
from ..kernel.kernel import Kernel
from .url import ServerUrl
from .websocket import REFUSED, CloseInfo, Listener, WebSocket


class ClientSocket(WebSocket):
    def __init__(
        self, kernel: Kernel, listener: Listener, heartbeat: float | None, url: ServerUrl
    ) -> None:
        super().__init__(kernel, listener, heartbeat, None)
        self._url = url
        self._handshake = H11Handshake(ConnectionType.CLIENT)
        self.dial(url.host, url.port, url.tls)

    def on_connected(self) -> None:
        self.write(self._handshake.send(events.Request(self._url.authority, self._url.path)))

    def on_handshake(self, data: bytes) -> None:
        try:
            self._handshake.receive_data(data)
        except (RemoteProtocolError, UnicodeError) as error:
            self.abort(f"the server is not a MoltZap router: {excerpt(str(error))}")
            return
        event = next(self._handshake.events(), None)
        if isinstance(event, events.RejectConnection):
            self.abort(f"the server answered HTTP {event.status_code}, not with a websocket")
        elif self._handshake.connection:
            self.opened(self._handshake.connection)


class ServerSocket(WebSocket):
    def __init__(
        self, kernel: Kernel, listener: Listener, heartbeat: float | None, connection: int
    ) -> None:
        super().__init__(kernel, listener, heartbeat, connection)
        self._http: h11.Connection | None = h11.Connection(h11.SERVER)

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
        if request.target.partition(b"?")[0] != b"/ws":
            self._refuse(404, "this is a MoltZap router, and its websocket is at /ws")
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
        assert handshake.connection
        self._http = None
        self.write(accepted)
        handshake.connection.receive_data(trailing)
        self.opened(handshake.connection)

    def _refuse(self, status: int, text: str) -> None:
        body = f"{text}\n".encode()
        headers = [
            ("Content-Type", "text/plain; charset=utf-8"),
            ("X-Content-Type-Options", "nosniff"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        response = h11.Response(
            status_code=status, headers=headers, reason=HTTPStatus(status).phrase
        )
        self.write(h11.Connection(h11.SERVER).send(response) + body)
        self.finish(CloseInfo(REFUSED, text), linger=True)
