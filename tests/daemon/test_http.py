"""The daemon's HTTP and JSON-RPC refusals, each of which must disturb nobody else."""

import importlib.metadata
import json
import random

import pytest

from moltzap_proto import calls
from tests.daemon.switchboard import Socket, http, request, tool_call

PING = request("ping")
P = "io.modelcontextprotocol/"
META = {P + "protocolVersion": "2026-07-28", P + "clientCapabilities": {}}


def modern(socket, method, meta=META, headers=None, **params):
    stated = {"MCP_Protocol_Version": "2026-07-28", "Mcp_Method": method}
    stated |= {"Mcp_Name": params.get("name")} | (headers or {})
    return socket.post(request(method, _meta=meta, **params), **stated)


@pytest.fixture
def daemon(board):
    """A daemon with a bystander, whose wait must outlast whatever the test does."""
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    bystander = board.client()
    waiting = bystander.start(calls.Receive())
    board.run(0)
    connections = set(bystander.links)
    yield daemon
    bob.say("agent:alice", "still there?")
    assert bystander.finish(waiting).item.message.content[0].text == "still there?"
    assert set(bystander.links) == connections


@pytest.mark.parametrize(
    ("status", "changes"),
    [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer open-sesam"}),
        (401, {"Authorization": "Bearer é"}),
        (401, {"Authorization": "Basic open-sesame"}),
        (421, {"Host": "daemon.example"}),
        (421, {"Host": "127.0.0.1.example:2"}),
        (403, {"Origin": "https://page.example"}),
        (403, {"Origin": "http://localhost.example"}),
        (403, {"Origin": "null"}),
        (404, {"line": "POST /other"}),
        (404, {"Mcp_Session_Id": "made-up"}),
        (405, {"line": "GET /mcp"}),
        (405, {"line": "DELETE /mcp"}),
        (400, {"Content_Type": "text/plain"}),
        (406, {"Accept": "text/html"}),
        (413, {"Content_Length": 4 * 2**20 + 1}),
        (400, {"Content_Length": "many"}),
        (400, {"Host": None}),
        (200, {"Host": "LOCALHOST:8", "Origin": "http://127.0.0.1:3000"}),
        (200, {"Content_Type": "application/json; charset=utf-8", "Accept": None}),
    ],
)
def test_a_head_gets_its_status(daemon, status, changes):
    socket = Socket(daemon).post(PING, **changes)
    got, headers, body = socket.response()
    assert got == status and ("error" in body) == (status != 200)
    assert ("www-authenticate" in headers) == (status == 401)
    daemon.board.run(3)
    assert socket.closed == (status != 200)


def test_no_auth_needs_no_token_but_still_a_local_host(board):
    daemon = board.daemon("alice", token=None)
    assert Socket(daemon).post(PING, Authorization=None).response()[0] == 200
    assert Socket(daemon).post(PING, Host="daemon.example").response()[0] == 421


def test_an_oversized_head_or_chunked_body_is_refused(daemon):
    assert Socket(daemon).write(b"POST /mcp HTTP/1.1\r\nX: " + b"x" * 70_000).response()[0] == 431
    socket = Socket(daemon).post(b"", Content_Length=None, Transfer_Encoding="chunked")
    for _ in range(5):
        socket.write(b"100000\r\n" + b" " * 2**20 + b"\r\n")
    status, _, body = socket.response()
    assert status == 413 and "4 MiB" in body["error"]["message"]


def test_a_slow_request_is_refused_however_it_trickles(daemon):
    silent, slow, idle = Socket(daemon), Socket(daemon), Socket(daemon).post(PING)
    for byte in http(PING)[:11]:
        slow.write(bytes([byte]))
        daemon.board.run(1)
    assert silent.response()[0] == slow.response()[0] == 408
    assert idle.response()[0] == idle.post(PING).response()[0] == 200
    daemon.board.run(121)
    assert silent.closed and slow.closed and idle.closed


def test_a_crowd_of_silent_connections_keeps_nobody_out(daemon):
    crowd = [Socket(daemon) for _ in range(600)]
    assert Socket(daemon).post(PING).response()[0] == 200
    assert crowd[0].closed and not crowd[-1].closed


def test_requests_may_be_split_pipelined_or_wait_for_continue(daemon):
    socket = Socket(daemon)
    for byte in http(PING):
        socket.write(bytes([byte]))
    socket.write(b"".join(http(tool_call("status", id)) for id in (2, 3)))
    assert [socket.response()[2]["id"] for _ in range(3)] == [1, 2, 3]
    head, _, body = http(PING, Expect="100-continue").partition(b"\r\n\r\n")
    assert socket.write(head + b"\r\n\r\n").data.startswith(b"HTTP/1.1 100")
    socket.data = b""
    assert socket.write(body).response()[0] == 200


@pytest.mark.parametrize(
    ("body", "code", "id"),
    [
        (b"{", -32700, None),
        (b"\xff", -32700, None),
        (b"[" * 100_000, -32700, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":"\\ud800"}}', -32700, 7),
        (b'{"jsonrpc":"2.0","id":"\\ud800","method":"ping"}', -32700, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":NaN}}', -32700, 7),
        ([], -32600, None),
        ({"jsonrpc": "2.0", "id": 1, "result": {}}, -32600, 1),
        (PING | {"id": None}, -32600, None),
        (PING | {"id": True}, -32600, None),
        (PING | {"params": []}, -32600, 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_message_is_refused_and_the_connection_goes_on(daemon, body, code, id):
    socket = Socket(daemon)
    status, _, reply = socket.post(body).response()
    assert (status, reply["error"]["code"], reply["id"]) == (400, code, id)
    assert socket.post(PING).response()[2] == {"jsonrpc": "2.0", "id": 1, "result": {}}


@pytest.mark.parametrize(
    ("method", "options", "status", "code"),
    [
        ("tools/list", {"meta": {}}, 400, -32602),
        ("tools/list", {"headers": {"Mcp_Method": None}}, 400, -32020),
        ("tools/list", {"headers": {"MCP_METHOD": "tools/list"}}, 400, -32020),
        ("tools/call", {"name": "status", "headers": {"Mcp_Name": "other"}}, 400, -32020),
        (
            "tools/list",
            {
                "meta": META | {P + "protocolVersion": "2099-01-01"},
                "headers": {"MCP_Protocol_Version": "2099-01-01"},
            },
            400,
            -32022,
        ),
        ("ping", {}, 404, -32601),
        ("tools/call", {"name": "fly"}, 200, -32602),
        ("tools/call", {"name": "status", "headers": {"Mcp_Name": "=?base64?c3RhdHVz?="}}, 200, 0),
    ],
)
def test_a_modern_request_is_checked_in_order(daemon, method, options, status, code):
    got, _, reply = modern(Socket(daemon), method, **options).response()
    assert (got, reply.get("error", {"code": 0})["code"]) == (status, code)


def test_the_extension_takes_only_its_own_calls(daemon):
    socket, me = Socket(daemon), daemon.machine.agent_id
    for agent, name, arguments in [
        ("agt_other", "ReadStatus", {}),
        (me, "Register", {}),
        (me, ["Send"], {}),
        (me, "Send", {"input": 5}),
        (me, "ReadInbox", {"limit": 0}),
    ]:
        params = {"agentId": agent, "name": name, "arguments": arguments}
        message = request("moltzap/call", _meta=META, **params)
        socket.post(message, MCP_Protocol_Version="2026-07-28", Mcp_Method="moltzap/call")
        assert socket.response()[2]["error"]["code"] == -32602


def test_a_session_outlives_a_restart_and_ends_with_delete(board):
    daemon = board.daemon("alice")
    for offered, agreed in (("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")):
        opening = request("initialize", protocolVersion=offered)
        _, headers, reply = Socket(daemon).post(opening).response()
        assert reply["result"]["protocolVersion"] == agreed
    assert reply["result"]["serverInfo"]["version"] == importlib.metadata.version("moltzap")
    daemon.kill()
    socket, session = Socket(board.daemon("alice")), headers["mcp-session-id"]
    assert socket.post(PING, Mcp_Session_Id=session).response()[0] == 200
    assert socket.post(b"", "DELETE /mcp", Mcp_Session_Id=session).response()[0] == 200
    assert socket.post(PING, Mcp_Session_Id=session).response()[0] == 404


def test_a_cancellation_reaches_only_its_own_session(daemon):
    waits = []
    for _ in range(2):
        socket = Socket(daemon)
        session = socket.post(request("initialize")).response()[1]["mcp-session-id"]
        waits.append(socket.post(tool_call("read_inbox", 0, waitSeconds=9), Mcp_Session_Id=session))
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}}
    assert Socket(daemon).post(cancel, Mcp_Session_Id=session).response()[::2] == (202, None)
    assert not waits[0].data and waits[1].response()[2]["error"]["message"] == "cancelled"


def test_a_subscription_is_acknowledged_and_kept_alive(daemon):
    socket = modern(Socket(daemon), "subscriptions/listen", notifications={})
    daemon.board.run(300)
    head, _, stream = socket.data.partition(b"\r\n\r\n")
    assert b"text/event-stream" in head and not socket.closed and stream.count(b"\n:\n\n") == 20
    first = json.loads(stream.partition(b"data: ")[2].partition(b"\n")[0])
    assert first["params"]["_meta"] == {P + "subscriptionId": 1}


def test_damaged_requests_never_raise(daemon):
    chance = random.Random(1)
    samples = [
        http(tool_call("read_conversation", address="agent:bob", after="00" * 8)),
        http(tool_call("send_message", to="agent:bob", text="?", collective={"op": "gather"})),
        http(request("initialize"), "HEAD /mcp", Upgrade="h2c", Connection="Upgrade"),
        http(request("tools/list", _meta=META), MCP_Protocol_Version="2026-07-28"),
    ]
    statuses = set()
    for _ in range(1000):
        data = bytearray(chance.choice(samples))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice(b'\r\n :,"{}[]0\x00\xffa')
        socket = Socket(daemon).write(bytes(data))
        statuses.add(socket.data[9:12])
        if not socket.closed:
            socket.close()
    assert {b"200", b"400", b"401", b"404", b"405", b"421"} <= statuses
