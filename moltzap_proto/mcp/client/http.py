"""One HTTP connection to a daemon, which carries one modern MCP message at a time."""

import json
from collections.abc import Callable
from urllib.parse import urlsplit

import h11
from msgspec import Struct

from ...codec import excerpt
from ...errors import ServiceConfigError
from ...kernel.kernel import Kernel
from ...kernel.stream import Stream
from ...limits import MIB
from ...urls import ServerUrl, parse_url
from ..extension import ConnectError
from ..protocol import CAPABILITIES_KEY, MODERN, PATH, VERSION_KEY, Json

_MAX_RESPONSE = 16 * MIB
_META = {VERSION_KEY: MODERN, CAPABILITIES_KEY: {}}


class DaemonResponse(Struct, frozen=True):
    """A whole HTTP response."""

    status: int
    body: bytes


class Target:
    """Where a daemon is, and the headers that get in."""

    def __init__(self, url: str, token: str | None) -> None:
        try:
            where = parse_url(url)
        except ServiceConfigError:
            detail = f"this is not a daemon's URL; write http://127.0.0.1:PORT{PATH}"
            raise ConnectError("transport-failed", detail) from None
        if token is not None and not all("!" <= character <= "~" for character in token.strip()):
            raise ConnectError("unauthorized", "a token is visible ASCII, without spaces")
        path = urlsplit(url.strip()).path.rstrip("/") or PATH
        self.url = ServerUrl(where.host, where.port, where.tls, path)
        self.headers = [
            ("Host", where.authority),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
            ("MCP-Protocol-Version", MODERN),
        ]
        if token and token.strip():
            self.headers.append(("Authorization", f"Bearer {token.strip()}"))

    def __str__(self) -> str:
        return "http" + str(self.url).removeprefix("ws")


class HttpClient(Stream):
    """One connection to the daemon, which carries one request at a time.

    A task posts a request, and waits on this object until `outcome` is set. `on_free` is called
    whenever the connection can carry another.
    """

    def __init__(
        self, kernel: Kernel, target: Target, on_free: Callable[["HttpClient"], object]
    ) -> None:
        super().__init__(kernel)
        self.outcome: DaemonResponse | ConnectError | None = None
        self.connected = False
        self.busy = False
        self.on_free = on_free
        self._target = target
        self._http = h11.Connection(h11.CLIENT)
        self._queued = b""
        self._status = 0
        self._body = bytearray()
        self.dial(target.url.host, target.url.port, target.url.tls)

    def post(self, id: str | None, method: str, params: Json) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params | {"_meta": _META}}
        text = json.dumps(message | ({"id": id} if id else {}), ensure_ascii=False)
        body = text.encode(errors="replace")  # sends are checked before; no other text is kept
        headers = [("Mcp-Method", method), ("Content-Length", str(len(body)))]
        head = h11.Request(
            method="POST", target=self._target.url.path, headers=self._target.headers + headers
        )
        events = (head, h11.Data(body), h11.EndOfMessage())
        self._queued = b"".join(self._http.send(event) or b"" for event in events)
        self.outcome, self.busy = None, True
        if self.connected:
            self.on_connected()

    def on_connected(self) -> None:
        self.connected = True
        self.write(self._queued)
        self._queued = b""

    def on_data(self, data: bytes) -> None:
        if not self.busy:
            self.abort("it spoke out of turn")
            return
        self._http.receive_data(data)
        try:
            while self.busy and (event := self._http.next_event()) is not h11.NEED_DATA:
                self._on_event(event)
        except h11.RemoteProtocolError as error:
            detail = f"{self._target} does not answer in HTTP: {excerpt(str(error))}"
            self._settle(ConnectError("decode-failed", detail))
            self.abort("not HTTP")

    def on_ended(self, reason: str) -> None:
        if self.busy and self._http.their_state is h11.SEND_BODY:
            self.on_data(b"")  # a body without a length ends here, and any other is cut off
            if isinstance(self.outcome, DaemonResponse):
                return
        elif not self.busy:
            return
        detail = (
            f"no connection to the daemon at {self._target} ({reason}); is moltzapd running? "
            "Its owner can start it with that command, which says why if it cannot run"
        )
        self._settle(ConnectError("transport-failed", detail))

    def _on_event(self, event: object) -> None:
        if isinstance(event, h11.Response):
            self._status = event.status_code
        elif isinstance(event, h11.Data):
            self._body += event.data
            if len(self._body) > _MAX_RESPONSE:
                raise h11.RemoteProtocolError("the response is over 16 MiB")
        elif isinstance(event, h11.EndOfMessage):
            self._settle(DaemonResponse(self._status, bytes(self._body)))
            if self._http.their_state is h11.DONE and not self.ended:
                self._http.start_next_cycle()
                self.on_free(self)
            else:
                self.abort("closed")
        elif not isinstance(event, h11.InformationalResponse):
            raise h11.RemoteProtocolError("the response is missing")

    def _settle(self, outcome: DaemonResponse | ConnectError) -> None:
        self.outcome, self.busy, self._body = outcome, False, bytearray()
        self.kernel.wake(self)
