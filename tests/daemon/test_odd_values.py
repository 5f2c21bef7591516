"""Every argument of every tool and call, with each odd value in turn. The daemon must carry on."""

import msgspec
import pytest

from moltzap_proto import calls
from moltzap_proto.mcp import extension
from tests.conformance.support import FORM, question, response
from tests.daemon.switchboard import Socket, request, tool_call
from tests.daemon.test_http import META
from tests.proto.test_calls import usual

ODD = [
    *(None, True, [], {}, [[]], {"": None}, [[-1, -1]], [[0, 2**70]], [[2**70, 2**71]]),
    *(0, -1, 0.5, 2**63, 2**64, -(2**64), 10**399, 1e308, -1e308),
    *("", " ", "\0", "é\u2028😀", "nan", "inf", "-inf", "ff" * 64, "x" * 70_000),
    *("agent:", "agent:alice", "agent:nobody", "group:", "col_", "chk_", "dlv_", "pst_"),
]


def variations(value):
    """`value` with one part of it, at any depth, replaced by each odd value."""
    for key, part in value.items():
        inner = variations(part) if isinstance(part, dict) else ()
        yield from (value | {key: odd} for odd in (*ODD, *inner))


@pytest.fixture
def daemon(board):
    """Alice's daemon, with a message and a request in its inbox."""
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    bob.say("agent:alice", "hello")
    bob.call(calls.Send(question("agent:alice", deadline=86400)))
    return daemon


def survives(daemon, message, **headers):
    """Whether it answered at once. If not, it is waiting, and we hang up."""
    socket = Socket(daemon).post(message, **headers)
    answered = bool(socket.data) and socket.response()[0] in (200, 400)
    socket.close()
    assert daemon.call(calls.ReadStatus()).connected
    return answered


def test_tools(daemon):
    asking = {"op": "gather", "deadline": 60, "requestedSchema": FORM | {"properties": {}}}
    answer = {"action": "accept", "id": None, "content": {"day": "sun", "seats": 1}}
    once = {"idempotencyKey": None, "failureDelivery": "result"}
    for name, arguments in [
        ("send_message", {"to": "agent:bob", "text": "hi", **once}),
        ("send_message", {"to": "agent:bob", "text": "?", "collective": asking}),
        ("send_message", {"to": "agent:bob", "collectiveResponse": answer}),
        ("read_inbox", {"cursor": None, "waitSeconds": 0}),
        ("acknowledge_delivery", {"deliveryToken": ""}),
        ("read_result", {"operationId": "col_" + "a" * 43, "waitSeconds": 0}),
        ("read_open_requests", {"cursor": None}),
        ("search_agents", {"query": "", "cursor": None}),
        ("search_conversations", {"query": "", "cursor": None}),
        ("read_conversation", {"address": "agent:bob", "after": None, "cursor": None}),
        ("firewall_decisions", {"cursor": None}),
    ]:
        for odd in variations(arguments):
            assert survives(daemon, tool_call(name, **odd)) or odd["waitSeconds"], name


def test_envelopes(daemon):
    for message in [
        request("tools/call", name="status", arguments={}, _meta={}),
        request("initialize", protocolVersion="2025-11-25"),
    ]:
        assert all(survives(daemon, odd) for odd in variations(message))


# Other calls get the usual values of their fields' types.
EXAMPLES = [
    calls.Ask(question("agent:bob")),
    calls.Result("col_" + "a" * 43),
    calls.Send(response("agent:bob", {"day": "sun"}), None, "inbound"),
]


def test_calls(daemon):
    kinds = [kind for kind in extension.CALLS.values() if kind.__struct_fields__]
    headers = {"MCP_Protocol_Version": "2026-07-28", "Mcp_Method": extension.CALL}
    for example in [*EXAMPLES, *map(usual, kinds)]:
        params = {"agentId": daemon.machine.agent_id, "name": type(example).__name__, "_meta": META}
        answered = [
            survives(daemon, request(extension.CALL, arguments=odd, **params), **headers)
            for odd in variations(msgspec.to_builtins(example))
        ]
        assert any(answered), example
