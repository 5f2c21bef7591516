"""MCP as on standard input and output: one message a line, with many requests in progress."""

from collections.abc import Callable, Hashable, Mapping

from ... import codec
from ...kernel.kernel import Kernel
from ...kernel.stream import Stream
from ...limits import MAX_MESSAGE, MIB, describe_size
from ..protocol import BATCHING, PARSE_ERROR, Json, RpcError
from .dispatch import Server
from .tools import ToolSet

END_OF_INPUT = b"\n\x04\n"  # a runner cannot report half a close, and no JSON holds this byte
_MAX_IN_PROGRESS = 256
_FINISHING_TIME = 2.0  # seconds that requests may still take after the input has ended


class LineConnection(Stream):
    """The connection to an MCP host that has started us as its child process."""

    def __init__(
        self,
        kernel: Kernel,
        connection: int,
        server: Server,
        tools: ToolSet,
        on_end: Callable[[], object],
    ) -> None:
        super().__init__(kernel, connection)
        self.headers: Mapping[str, str] | None = None
        self.scope: Hashable | None = connection
        self.version = BATCHING
        self.tools = tools
        self._server = server
        self._on_end = on_end
        self._line = bytearray()
        self._skipping = False
        self._input_ended = False

    def open_session(self) -> None:
        pass  # the connection is the session

    def respond(self, message: Json | list[Json] | None, status: int = 200) -> None:
        if message is not None:
            self.write(codec.encode(message) + b"\n")

    def push(self, notification: Json) -> None:
        self.respond(notification)

    def on_data(self, data: bytes) -> None:
        *ends, start = data.split(b"\n")
        for end in ends:
            self._add(end)
            line, self._line, self._skipping = bytes(self._line).strip(), bytearray(), False
            if line == END_OF_INPUT.strip():
                self._input_ended = True
                self.kernel.timers.set(
                    self.kernel.now + _FINISHING_TIME, lambda: self.abort("ended")
                )
            elif line:
                self._server.serve(self, line.removeprefix(b"\xef\xbb\xbf"))
        self._add(start)
        self.on_drained()

    def on_drained(self) -> None:
        load = self._server.load(self)
        if self._input_ended and not load and not self.undrained:
            self.abort("ended")
        self.pause(load >= _MAX_IN_PROGRESS or self.undrained > MIB)

    def on_ended(self, reason: str) -> None:
        self._server.hang_up(self)
        self._on_end()

    def _add(self, piece: bytes) -> None:
        if self._skipping:
            return
        self._line += piece
        if len(self._line) > MAX_MESSAGE:
            self._line, self._skipping = bytearray(), True
            detail = f"a request is at most {describe_size(MAX_MESSAGE)}"
            self.respond(RpcError(PARSE_ERROR, detail).reply(None, self.version))
