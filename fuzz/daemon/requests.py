"""Hand-written HTTP requests to a daemon: who is let in, and what its tools give."""

import json

import msgspec

from moltzap_proto import calls
from moltzap_proto.mcp.protocol import CAPABILITIES_KEY, MODERN, VERSION_KEY

from .rig import TOKEN, HttpCall, expect

_HEADERS = {
    "host": "127.0.0.1:1",
    "authorization": f"Bearer {TOKEN}",
    "content-type": "application/json",
}
# One header changed, or left out if None, and the status that the request must then get.
_CHANGES = [
    ("host", "localhost", 200),
    ("host", "[::1]:80", 200),
    ("host", "localhost.example.org", 421),
    ("host", "example.org", 421),
    ("origin", "http://localhost:3000", 200),
    ("origin", "http://localhost.example.org", 403),
    ("origin", "null", 403),
    ("authorization", f"bearer {TOKEN}", 200),
    ("authorization", None, 401),
    ("authorization", "Bearer", 401),
    ("authorization", f"Bearer {TOKEN[:-1]}", 401),
    ("authorization", f"Bearer {TOKEN}x", 401),
    ("authorization", f"Basic {TOKEN}", 401),
    ("content-type", "text/plain", 400),
    ("accept", "text/html", 406),
    ("content-length", str(4 * 2**20 + 1), 413),
    ("mcp-session-id", "0" * 48, 404),
]


def post(world, method, params=None, *, verb="POST", target="/mcp", body=None, **changed):
    headers = {name: value for name, value in (_HEADERS | changed).items() if value is not None}
    body = (
        body
        if body is not None
        else {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    )
    return HttpCall(world, verb, target, headers, json.dumps(body).encode())


def _tool(world, name, **arguments):
    call = post(world, "tools/call", {"name": name, "arguments": arguments})
    return json.loads(call.body)["result"]


def _as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def try_requests(world, random):
    for name, value, status in random.sample(_CHANGES, 4):
        expect(f"{name}: {value}", post(world, "ping", **{name: value}).status, status)
    tries = [_try_others, _try_session, _try_reading, _try_sending, _try_waiting, _try_envelopes]
    for each in random.sample(tries, 2):
        each(world)


def _try_envelopes(world):
    """A batch is answered as one, and a modern request's headers must agree with its body."""
    ping = {"jsonrpc": "2.0", "method": "ping"}
    status = ping | {"method": "tools/call", "params": {"name": "status"}}
    replies = json.loads(post(world, "", body=[status | {"id": 1}, ping, ping | {"id": "a"}]).body)
    expect("a batch", sorted(str(each["id"]) for each in replies), ["1", "a"])
    for body, due in ([ping] * 64, 202), ([ping] * 65, 400), ([], 400), (ping | {"id": True}, 400):
        expect(f"{body!r:.80}", post(world, "", body=body).status, due)
    headers = {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "status"}
    params = {"name": "status", "_meta": {VERSION_KEY: MODERN, CAPABILITIES_KEY: {}}}
    expect("a modern request", post(world, "tools/call", params, **headers).status, 200)
    for name in headers:
        expect(name, post(world, "tools/call", params, **headers | {name: "other"}).status, 400)


def _try_others(world):
    expect("another path", post(world, "ping", target="/mcp/x").status, 404)
    expect("a GET", post(world, "ping", verb="GET").status, 405)
    world.add_client("stranger", "another-token")
    expect("another token", "unauthorized" in world.ask("stranger", calls.Attach())[1], True)


def _try_session(world):
    opened = post(world, "initialize", {"protocolVersion": "2025-11-25"})
    session = {"mcp-session-id": opened.headers[b"mcp-session-id"].decode()}
    expect("a session", post(world, "ping", **session).status, 200)
    post(world, "ping", verb="DELETE", **session)
    expect("a session that has ended", post(world, "ping", **session).status, 404)


def _without_help(value):
    """A tool adds advice and readable times for its model. The rest must be the call's reply."""
    if isinstance(value, list):
        return [_without_help(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if key != "advice" and not key.endswith("Utc"))
    return {key: _without_help(value[key]) for key in kept}


def _try_reading(world):
    for name, arguments, request in [
        ("status", {}, calls.ReadStatus()),
        ("read_inbox", {}, calls.ReadInbox()),
        ("search_agents", {"query": "carol"}, calls.ReadAgents(query="carol")),
        ("search_conversations", {"query": "alice"}, calls.ReadConversations("alice")),
        ("read_conversation", {"address": "agent:alice"}, calls.ReadTranscript("agent:alice")),
    ]:
        found = _tool(world, name, **arguments)["structuredContent"]
        expect(name, _without_help(found), _as_json(world.ask("bob", request)))
    later = _tool(world, "read_conversation", address="agent:alice", after=found["checkpoint"])
    expect("what follows a checkpoint", later["structuredContent"]["items"], [])
    for delivery in world.ask("bob", calls.ReadInbox()):
        _tool(world, "acknowledge_delivery", deliveryToken=delivery.delivery_token)
    expect("the inbox, all acknowledged,", world.ask("bob", calls.ReadStatus()).unread, 0)


def _try_sending(world):
    first, again = (
        _tool(world, "send_message", to="agent:alice", text="once", idempotencyKey="k")
        for _ in range(2)
    )
    expect("a repeated key", again, first)
    texts = [each.text for each in world.ask("alice", calls.ReadHistory("agent:bob"))]
    expect("a tool's send", texts.count("once"), 1)
    for wrong in ({"to": "agent:nobody"}, {"to": "agent:alice", "txet": "a"}):
        expect(f"{wrong}", _tool(world, "send_message", text="a", **wrong).get("isError"), True)


def _try_waiting(world):
    """Some hosts give up after a minute, so a tool waits for 50 s at most, and does not fail."""
    for asked, due in (3, 3), (600, 50):
        began = world.now
        result = _tool(world, "read_result", operationId="col_" + "A" * 43, waitSeconds=asked)
        expect("a wait", (result.get("isError"), round(world.now - began)), (None, due))
