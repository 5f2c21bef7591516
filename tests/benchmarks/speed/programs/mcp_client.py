"""One lean MCP client for both servers. An SDK's client would cost more than either of them."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from moltzap_drivers import load_profile

from ..child import obey
from ..workload import Laps

_VERSION = "2026-07-28"
_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": _VERSION,
    "Mcp-Method": "tools/call",
    "Mcp-Name": "status",
}
_PARAMS = {
    "name": "status",
    "arguments": {},
    "_meta": {
        "io.modelcontextprotocol/protocolVersion": _VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
    },
}


def requester(url, profile=None):
    def status(seconds):
        connection, laps = HTTPConnection(address.netloc), Laps(seconds)
        for number, _ in enumerate(laps):
            request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": _PARAMS}
            connection.request("POST", address.path, json.dumps(request).encode(), headers)
            reply = json.load(connection.getresponse())
            if reply["id"] != number or "content" not in (result := reply.get("result", {})):
                raise RuntimeError(f"not a result: {reply}")
            if result.get("isError"):
                raise RuntimeError(f"the tool failed: {result}")
        connection.close()
        return laps.summary()

    address, headers = urlsplit(url), dict(_HEADERS)
    if profile:
        headers["Authorization"] = f"Bearer {load_profile(profile).daemon_token}"
    obey(status)
