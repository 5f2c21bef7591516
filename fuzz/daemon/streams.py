"""Clients that write their own bytes: a host on standard input, and one of the first release."""

import json

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.mcp import extension
from moltzap_proto.mcp.protocol import CAPABILITIES_KEY, MODERN, VERSION_KEY
from moltzap_proto.mcp.server.lines import END_OF_INPUT

from .requests import post
from .rig import TOKEN, HttpCall, expect

FORM = {"type": "object", "properties": {}}


def try_streams(world, random):
    random.choice([_try_lines, _try_first_release, _try_patience])(world, random)


class _Lines:
    """The standard input and output of `moltzap mcp`, as its host holds them."""

    def __init__(self, host):
        self.output, self.closed, self._host = b"", False, host
        host.accept(self)

    def send(self, data):
        self._host.feed(proto.Received(self.id, data))
        self._host.flush_soon()

    def write(self, data):
        self.output += data
        self._host.feed(proto.Drained(self.id, len(data)))

    def pause(self, paused):
        """It never sends enough to be held back."""

    def close(self):
        self.closed = True


def _try_lines(world, random):
    """Each request gets one reply unless it is cancelled, however its line is cut up."""
    world.add_client("bridge", TOKEN)
    world.ask("bridge", calls.Attach())
    lines, wait = _Lines(world.host("bridge")), {"operationId": "col_" + "A" * 43, "waitSeconds": 1}
    requests = [{"id": n, "params": {"name": "read_result", "arguments": wait}} for n in (1, 2)]
    requests += [{"id": n, "params": {"name": "status"}} for n in range(3, 43)]
    requests.append({"method": "notifications/cancelled", "params": {"requestId": 2}})
    usual = {"jsonrpc": "2.0", "method": "tools/call"}
    data = "\r\n\n".join(["{", *(json.dumps(usual | each) for each in requests)]).encode()
    data += END_OF_INPUT
    while data:
        size = random.choice([1, 50, 5000])
        lines.send(data[:size])
        data = data[size:]
    world.run(1.5)
    replies = [json.loads(line) for line in lines.output.splitlines()]
    expect("the replies", sorted(each["id"] or 0 for each in replies), [0, 1, *range(3, 43)])
    expect("the end of the input", (lines.closed, world.host("bridge").up), (True, False))


def _try_first_release(world, random):
    """Its client knows no early endings, and must not take a withdrawal for silence."""

    def call(agent_id, **arguments):
        meta = {VERSION_KEY: MODERN, CAPABILITIES_KEY: {}}
        params = {"agentId": agent_id, "name": "Result", "arguments": arguments, "_meta": meta}
        headers = {"mcp-protocol-version": MODERN, "mcp-method": extension.CALL}
        return json.loads(post(world, extension.CALL, params, **headers).body)

    me = world.ask("bob", calls.ReadStatus()).agent_id
    for op, field, due in (
        ("gather", "closedBy", "deadline"),
        ("all_gather", "kind", "operationFailed"),
    ):
        question = proto.SendInput("group:alice,carol", "When?", proto.Collective(op, 9, FORM))
        id = world.ask("bob", calls.Send(question)).operation_id
        world.ask("bob", calls.Withdraw(id))
        expect(
            f"a withdrawn {op}", call(me, operation_id=id)["result"]["value"]["item"][field], due
        )
    expect("a call for another agent", "error" in call("agt_other", operation_id=id), True)


def _try_patience(world, random):
    """A request that never ends is refused after 10 s, and a page needs no token."""
    began = world.now
    status = post(world, "ping", **{"content-length": "999"}).status
    expect("half a request", (status, round(world.now - began)), (408, 10))
    for host, due in ("localhost", 200), ("example.org", 421):
        expect(host, HttpCall(world, "GET", "/healthz", {"host": host}, b"").status, due)
