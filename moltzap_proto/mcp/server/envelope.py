"""Reading one MCP message: whether it is sound, and which era's rules it follows."""

import base64
import json
from collections.abc import Mapping

from msgspec import Struct

from ... import codec
from ...limits import MAX_MESSAGE
from ..protocol import (
    CAPABILITIES_KEY,
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    PARSE_ERROR,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
    Json,
    RequestId,
    RpcError,
    is_request_id,
)

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


class Envelope(Struct, frozen=True):
    """One JSON-RPC message from a client. It is a request, or without an `id` a notification."""

    id: RequestId | None
    method: str
    params: Json


def read_json(data: bytes) -> object:
    try:
        return codec.decode(data, MAX_MESSAGE)
    except codec.CodecError as error:
        raise RpcError(PARSE_ERROR, str(error)) from None


def read_envelope(message: object) -> Envelope:
    if not (
        isinstance(message, dict)
        and message.get("jsonrpc") == "2.0"
        and isinstance(message.get("method"), str)
        and is_request_id(message.get("id", 0))
        and isinstance(message.get("params"), dict | None)
    ):
        raise RpcError(INVALID_REQUEST, "send one JSON-RPC 2.0 request or notification")
    return Envelope(message.get("id"), message["method"], message.get("params") or {})


def id_of(data: bytes) -> RequestId | None:
    """The id of a message that was refused, if it has one, so that its sender stops waiting."""
    try:
        id = json.loads(data).get("id")
        codec.encode(id)
    except (ValueError, AttributeError, RecursionError):
        return None
    return id if is_request_id(id) else None


def check_era(request: Envelope, headers: Mapping[str, str] | None) -> bool:
    """Whether the request is modern. Standard input has no `headers` to agree with its body."""
    meta = request.params.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    announced = headers.get("mcp-protocol-version") if headers else None
    if VERSION_KEY not in meta and announced in (None, *LEGACY):
        return False
    version = meta.get(VERSION_KEY)
    if not isinstance(version, str) or not isinstance(meta.get(CAPABILITIES_KEY), dict):
        raise RpcError(INVALID_PARAMS, f"params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}")
    if headers is not None:
        _check_header("MCP-Protocol-Version", announced, version)
        _check_header("Mcp-Method", headers.get("mcp-method"), request.method)
        if request.method in _NAMED_BY and (name := request.params.get(_NAMED_BY[request.method])):
            _check_header("Mcp-Name", _decoded(headers.get("mcp-name", "")), name)
    if version != MODERN:
        data = {"supported": [MODERN], "requested": version}
        detail = f"protocol version {codec.excerpt(version)} is not supported"
        raise RpcError(UNSUPPORTED_VERSION, detail, data=data)
    return True


def _check_header(name: str, value: str | None, expected: object) -> None:
    """A repeated header arrives joined with commas, so it differs too."""
    if value != expected:
        raise RpcError(HEADER_MISMATCH, f"the {name} header must be there once, and match the body")


def _decoded(value: str) -> str | None:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[len("=?base64?") : -2], validate=True).decode()
    except ValueError:
        return None
