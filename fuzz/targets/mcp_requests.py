"""What a host sends a daemon. The first byte picks HTTP, or the body of a POST in either era."""

import json
from functools import partial

import moltzap_proto as proto
from moltzap_proto.mcp import extension, protocol

from ._bench import AGENTS, DIRECT, FORM, GATHER, Bench, alice, feed, sealed, show_everything

_HEAD = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
_MODERN = f"MCP-Protocol-Version: {protocol.MODERN}\r\nMcp-Method: {extension.CALL}\r\n".encode()
_QUESTION = feed(DIRECT, [sealed("bob", DIRECT, GATHER).encoded])


def _post(body: bytes, headers: bytes = b"") -> bytes:
    return _HEAD + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body


def run(data: bytes) -> Bench:
    stage, data = data[0] % 3 if data else 0, data[1:]
    bench = alice(kind=partial(proto.DaemonMachine, token=None))
    bench.receive_messages(_QUESTION)
    bench.handle(proto.Accepted(-1))
    if b"Shutdown" not in data:  # which may stop the machine
        bench.handle(proto.Received(-1, [data, _post(data), _post(data, _MODERN)][stage]))
    bench.wait()
    show_everything(bench)
    return bench


def samples() -> list[bytes]:
    def message(method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()

    def tool(name, **arguments):
        return b"\1" + message("tools/call", name=name, arguments=arguments)

    def call(name, **arguments):
        meta = {protocol.VERSION_KEY: protocol.MODERN, protocol.CAPABILITIES_KEY: {}}
        params = {"agentId": AGENTS["alice"].card.agent_id, "name": name, "arguments": arguments}
        return b"\2" + message(extension.CALL, _meta=meta, **params)

    question = {"op": "gather", "deadline": 9, "requestedSchema": FORM}
    return [
        b"\0" + _post(message("initialize", protocolVersion="2025-11-25"), b"Accept: */*\r\n") * 2,
        b"\0" + _HEAD + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        b"\1" + message("tools/list"),
        tool("send_message", to="agent:bob", text="Day?", collective=question, idempotencyKey="k"),
        tool("send_message", to="agent:bob", text='{"action":"accept","content":{"day":"mon"}}'),
        tool("read_inbox", waitSeconds=1),
        tool("read_conversation", address="agent:bob", after="1"),
        tool("search_conversations", query="b", cursor="00"),
        call("Send", input={"to": "agent:bob", "text": "hello"}),
        call("ReadNews", viewer="agent:bob", seen=[[0, 0]], conversations=5, messages=3),
        call("Receive", listener="a", timeout=1),
    ]
