"""The constants of MCP itself: its versions, reserved keys and error codes.

MCP has had two eras. In the legacy one a client opens a session with a handshake. In the modern one
there are no sessions, and each request carries its version. The daemon serves both.
"""

from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]
RequestId: TypeAlias = int | str

PATH = "/mcp"

MODERN = "2026-07-28"  # stateless: every request says who is asking, and in which version
LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # these open with a handshake
BATCHING = "2025-03-26"  # the one with batches, and the one assumed of a client that does not say

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022
CANCELLED = 499  # our own codes lie outside the range that JSON-RPC reserves


class RpcError(Exception):
    """A JSON-RPC error, and the HTTP status that carries it."""

    def __init__(self, code: int, message: str, status: int = 400, data: object = None) -> None:
        super().__init__(code, message)
        self.status = status
        self._error = {"code": code, "message": message} | ({"data": data} if data else {})

    def reply(self, id: RequestId | None, version: str = BATCHING) -> Json:
        """JSON-RPC writes an unknown id as null, which the later versions' schemas refuse."""
        if id is None and version > BATCHING:
            return {"jsonrpc": "2.0", "error": self._error}
        return {"jsonrpc": "2.0", "id": id, "error": self._error}


def is_request_id(value: object) -> bool:
    return isinstance(value, int | str) and not isinstance(value, bool)
