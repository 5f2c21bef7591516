"""JSON-RPC batches, which MCP 2025-03-26 requires and later versions have dropped."""

from collections.abc import Hashable, Mapping
from typing import Protocol

from ..protocol import INVALID_REQUEST, Json, RpcError
from .tools import ToolSet

MAX_BATCH = 64  # every response is kept until the last is ready


class Peer(Protocol):
    """A connection, as the way back for the request that it has just brought."""

    headers: Mapping[str, str] | None
    scope: Hashable | None  # within which request ids are unique, if there is one
    tools: ToolSet
    version: str  # of MCP, as far as the client has said

    def open_session(self) -> None: ...
    def respond(self, message: Json | list[Json] | None, status: int = 200) -> None: ...
    def push(self, notification: Json) -> None: ...


class Batch:
    """Stands in for a connection while its batch is served, and sends all responses as one list."""

    def __init__(self, connection: Peer, size: int) -> None:
        if not 0 < size <= MAX_BATCH:
            raise RpcError(INVALID_REQUEST, f"a batch holds 1 to {MAX_BATCH} messages")
        self.connection = connection
        self.headers, self.scope = connection.headers, connection.scope
        self.tools, self.version = connection.tools, connection.version
        self._left = size
        self._responses: list[Json] = []

    def open_session(self) -> None:
        raise RpcError(INVALID_REQUEST, "send initialize alone, not in a batch")

    def respond(self, message: Json | list[Json] | None, status: int = 200) -> None:
        self._responses += [message] if isinstance(message, dict) else message or []
        self._left -= 1
        if not self._left:
            self.connection.respond(self._responses or None, 200 if self._responses else 202)

    def push(self, notification: Json) -> None:
        raise RpcError(INVALID_REQUEST, "a batch cannot open a stream")
