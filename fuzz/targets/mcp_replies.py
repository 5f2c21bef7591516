"""What a daemon sends its client. The first byte picks raw HTTP, or the body of some reply."""

import json
from random import Random

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.mcp import extension

from ._bench import Bench

_INFO = proto.DaemonInfo(extension.VERSION, "agt_1", "alice", 1)
_CALLS = [calls.ReadInbox(), calls.Send(proto.SendInput("agent:bob", "hello")), calls.Receive()]


def _result(**result) -> bytes:
    return proto.codec.encode({"jsonrpc": "2.0", "id": "1", "result": result})


def _response(body: bytes) -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body


_ATTACHED = _result(capabilities={"extensions": {extension.ID: _INFO}})


def run(data: bytes) -> Bench:
    stage, data = data[0] % 5 if data else 0, data[1:]
    machine = proto.McpClientMachine(
        url="http://localhost:1/mcp", token=None, entropy=Random(0).randbytes
    )
    bench = Bench(machine, 1)
    bench.handle(proto.Call(1, calls.Attach()))
    bench.handle(proto.Connected(1))
    if stage > 1:
        bench.receive(_response(_ATTACHED))
        bench.handle(proto.Call(2, _CALLS[stage - 2]))
    bench.receive(_response(data) if stage else data)
    bench.wait()
    for reply in bench.replies:
        str(reply.error).encode()
    return bench


def samples() -> list[bytes]:
    item = {"kind": "operationFailed", "id": "col_1", "to": "agent:bob", "error": "no"}
    delivery = {"deliveryToken": "dlv_1", "item": item}
    errors = [
        proto.SendError("outcome-unknown", "lost", "key"),
        proto.CollectiveError("col_1", proto.CollectiveFailure("request-none")),
        proto.FirewallSendError("chk_1", "prohibited", [proto.Feedback("stop", "No.")]),
    ]
    return [
        b"\0" + _response(_ATTACHED),
        b"\0HTTP/1.1 401 \r\nConnection: close\r\n\r\n{}",
        b"\1" + _ATTACHED,
        b"\2" + _result(value={"items": [delivery], "nextCursor": "1"}),
        b"\3" + _result(value={"to": "agent:bob", "pending": False}),
        *(b"\3" + _result(error=extension.TypedError.of(error)) for error in errors),
        b"\4" + _result(value=delivery),
        b"\4" + json.dumps({"error": {"code": -32602, "message": "no"}}).encode(),
    ]
