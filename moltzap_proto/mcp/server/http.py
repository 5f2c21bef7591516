"""MCP over HTTP, as the daemon serves it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum, auto
from http import HTTPStatus

import h11

from ... import codec
from ...kernel.kernel import Kernel
from ...kernel.stream import Stream
from ...limits import KIB, MAX_MESSAGE
from ...link.handshake import HttpResponse
from ..protocol import BATCHING, INVALID_REQUEST, Json, RpcError
from .access import AccessCheck, HttpError, too_large
from .dispatch import Server
from .tools import TOOL_SETS, ToolSet

REQUEST_TIMEOUT = 10.0  # for a whole request to arrive
IDLE_TIMEOUT = 120.0
KEEP_ALIVE = 15.0
_LINGER = 2.0
_READ_AHEAD = 64 * KIB


class State(Enum):
    """How far a connection has come with its present request."""

    IDLE = auto()
    READING = auto()
    WORKING = auto()
    WRITING = auto()
    STREAMING = auto()
    CLOSING = auto()  # our last response is on its way out
    LINGERING = auto()  # as above, but the peer hangs up first: a reset could overtake it


class HttpConnection(Stream):
    """One client's connection. It takes a request at a time, each within a size and a time limit.

    `on_known` is called when a request has passed the access check, or the connection has ended.
    Until then the daemon counts it as a stranger, who may be pushed out by a newcomer.
    """

    def __init__(
        self,
        kernel: Kernel,
        connection: int,
        access: AccessCheck,
        server: Server,
        on_known: Callable[[], object],
        page: Callable[[str], HttpResponse | None],
    ) -> None:
        super().__init__(kernel, connection)
        self.headers: Mapping[str, str] | None = {}
        self.scope: Hashable | None = None
        self.version = BATCHING
        self.tools = TOOL_SETS["classic"]
        self._access = access
        self._server = server
        self._on_known = on_known
        self._page = page
        self._http = h11.Connection(h11.SERVER)
        self._method = ""
        self._body = bytearray()
        self._ahead = 0
        self._extra_headers: Sequence[tuple[str, str]] = ()
        self._last = False
        self._timer: int | None = None
        self._enter(State.READING, REQUEST_TIMEOUT)

    def open_session(self) -> None:
        self._extra_headers = [("Mcp-Session-Id", self._access.open_session())]

    def respond(self, message: Json | list[Json] | None, status: int = 200) -> None:
        body = b"" if message is None else codec.encode(message)
        headers = [("Content-Length", str(len(body)))]
        self._send_head(
            status, [("Content-Type", "application/json"), *headers] if body else headers
        )
        if self._method != "HEAD":
            self._send(h11.Data(body))
        self._send(h11.EndOfMessage())
        if self._last or self._http.our_state is not h11.DONE:
            self._enter(State.CLOSING, _LINGER if self._last else IDLE_TIMEOUT)
        else:
            self._enter(State.WRITING, IDLE_TIMEOUT)

    def push(self, notification: Json) -> None:
        self._send_head(200, [("Content-Type", "text/event-stream"), ("X-Accel-Buffering", "no")])
        self._send(h11.Data(b"data: " + codec.encode(notification) + b"\n\n"))
        self._enter(State.STREAMING, KEEP_ALIVE)

    def finish(self) -> None:
        """The daemon is stopping: let a response out, and take no further request."""
        self._last = True
        if self._state in (State.WRITING, State.CLOSING):
            self._enter(State.CLOSING, _LINGER)
        elif self._state is State.WORKING:
            self._enter(State.WORKING, _LINGER)
        else:
            self.abort("stopped")

    def refuse(self, error: HttpError) -> None:
        self._last, self._extra_headers = True, error.headers
        self.respond(
            RpcError(INVALID_REQUEST, error.detail).reply(None, self.version), error.status
        )
        self._body.clear()
        self._enter(State.LINGERING, _LINGER)

    def on_data(self, data: bytes) -> None:
        if not data or self._state in (State.CLOSING, State.LINGERING, State.STREAMING):
            return
        self._http.receive_data(data)
        if self._state is State.IDLE:
            self._enter(State.READING, REQUEST_TIMEOUT)
        if self._state is State.READING:
            self._read()
        else:  # we read on while we work, to notice a peer that leaves
            self._ahead += len(data)
            self.pause(self._ahead > _READ_AHEAD)

    def on_drained(self) -> None:
        if self.undrained:
            return
        if self._state is State.CLOSING:
            self.abort("closed")
        elif self._state is State.WRITING:
            self._http.start_next_cycle()
            self._method = ""
            if self._ahead:
                self._enter(State.READING, REQUEST_TIMEOUT)
                self._read()
            else:
                self._enter(State.IDLE, None if self._server.is_listener(self) else IDLE_TIMEOUT)

    def on_ended(self, reason: str) -> None:
        self.kernel.timers.cancel(self._timer)
        self._on_known()
        self._server.hang_up(self)

    def _read(self) -> None:
        try:
            while self._state is State.READING:
                event = self._http.next_event()
                if isinstance(event, h11.Request):
                    self._on_head(event)
                elif isinstance(event, h11.Data):
                    self._body += event.data
                    if len(self._body) > MAX_MESSAGE:
                        raise too_large()
                elif isinstance(event, h11.EndOfMessage):
                    self._on_request()
                else:
                    return
        except h11.RemoteProtocolError as error:
            detail = f"bad HTTP request: {codec.excerpt(str(error).partition(':')[0])}"
            self.refuse(HttpError(error.error_status_hint, detail))
        except HttpError as error:
            self.refuse(error)

    def _on_head(self, request: h11.Request) -> None:
        headers: dict[str, str] = {}
        for raw_name, raw_value in request.headers:
            name, value = raw_name.decode(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        self._method, self.headers = request.method.decode(), headers
        self.scope = headers.get("mcp-session-id")
        self.version = headers.get("mcp-protocol-version", BATCHING)
        target = request.target.decode("latin-1")
        self._access.check_source(headers)
        if self._method in ("GET", "HEAD") and (page := self._page(target.partition("?")[0])):
            self._show(page)
            return
        self._access.check(self._method, target, headers)
        self._on_known()
        self.tools = _tools_at(target)
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))

    def _show(self, page: HttpResponse) -> None:
        """The connection ends with the page, because it has shown no token."""
        body, self._last = f"{page.text}\n".encode(), True
        headers = [("Content-Type", page.content_type), ("Content-Length", str(len(body)))]
        self._send_head(page.status, headers)
        if self._method != "HEAD":
            self._send(h11.Data(body))
        self._enter(State.LINGERING, _LINGER)

    def _on_request(self) -> None:
        body, self._body = bytes(self._body), bytearray()
        self._enter(State.WORKING, None)
        self._ahead = len(self._http.trailing_data[0])
        self.pause(self._ahead > _READ_AHEAD)
        if self._method == "DELETE":
            self._access.end_session(str(self.scope))
            self.respond(None)
        else:
            self._server.serve(self, body)

    def _send_head(self, status: int, headers: list[tuple[str, str]]) -> None:
        headers += [("Cache-Control", "no-cache"), *self._extra_headers]
        headers += [("Connection", "close")] * self._last
        self._extra_headers = ()
        reason = HTTPStatus(status).phrase
        self._send(h11.Response(status_code=status, headers=headers, reason=reason))

    def _send(self, event: h11.Event) -> None:
        if data := self._http.send(event):
            self.write(data)

    def _enter(self, state: State, timeout: float | None) -> None:
        self._state = state
        if state in (State.READING, State.IDLE, State.CLOSING, State.LINGERING):
            self.pause(False)
        timers = self.kernel.timers
        timers.cancel(self._timer)
        self._timer = timers.set(self.kernel.now + timeout, self._on_timeout) if timeout else None

    def _on_timeout(self) -> None:
        if self._state is State.READING:
            self.refuse(HttpError(408, f"a request must arrive within {REQUEST_TIMEOUT:g} s"))
        elif self._state is State.STREAMING and not self.undrained:
            self._send(h11.Data(b":\n\n"))
            self._enter(State.STREAMING, KEEP_ALIVE)
        else:
            self.abort("timed out")


def _tools_at(target: str) -> ToolSet:
    """The URL chooses the set, as in `/mcp?tools=flat`, which works with every host."""
    options = dict(pair.partition("=")[::2] for pair in target.partition("?")[2].split("&"))
    if tools := TOOL_SETS.get(options.get("tools", "classic")):
        return tools
    raise HttpError(400, f"tools in the URL must be {' or '.join(TOOL_SETS)}")
