"""The tools, as a model meets them: over HTTP, and a line at a time."""

import json
import re

import jsonschema_rs
import pytest

from moltzap_proto import END_OF_INPUT, calls
from tests.conformance.support import FORM, question, response
from tests.daemon.switchboard import Socket, request, tool_call

ASKING = {"op": "gather", "deadline": 600, "requestedSchema": FORM}


class Tools:
    def __init__(self, board, transport, tools="classic"):
        self.board, self.lines = board, transport == "stdio"
        daemon = board.daemon("alice")
        self.line = "POST /mcp" + "?tools=flat" * (tools == "flat")
        self.socket = Socket(board.client(tools=tools) if self.lines else daemon)

    def send(self, message):
        if self.lines:
            self.socket.write(json.dumps(message).encode() + b"\n")
        else:
            self.socket.post(message, self.line)

    def reply(self):
        self.board.run(60, until=lambda: self.socket.data)
        return (self.socket.lines()[0] if self.lines else self.socket.response()[2])["result"]

    def __call__(self, name, **arguments):
        self.send(tool_call(name, **arguments))
        return self.reply()


@pytest.fixture(params=["http", "stdio"])
def use(board, request):
    return Tools(board, request.param)


@pytest.fixture
def bob(board):
    return board.endpoint("bob")


def text(result):
    (part,) = result["content"]
    return part["text"]


def test_the_schemas_are_plain_and_take_the_examples_in_the_description(use):
    use.send(request("tools/list"))
    tools = {tool["name"]: tool for tool in use.reply()["tools"]}
    assert not re.search(r'"\$ref"|"anyOf"|null', json.dumps(tools))
    assert all(tool["inputSchema"]["type"] == "object" for tool in tools.values())
    examples = re.findall(r"^\w+: (\{.*)$", tools["send_message"]["description"], re.MULTILINE)
    assert len(examples) == 4
    for example in examples:
        jsonschema_rs.validate(tools["send_message"]["inputSchema"], json.loads(example))


def test_the_text_alone_is_enough_to_answer_correct_and_acknowledge(use, bob):
    asked = bob.call(calls.Send(question("agent:alice")))
    shown = text(use("read_inbox", waitSeconds=5))
    id, token = re.search(r'"(col_[^"]+)"', shown)[1], re.search(r"deliveryToken: (\S+)", shown)[1]
    to = re.search(r'"to":"([^"]+)"', shown)[1]
    assert use("acknowledge_delivery", deliveryToken=token)["structuredContent"] == {}
    assert id in text(use("read_open_requests"))

    answer = {"action": "accept", "id": id, "content": {"day": "sun"}}
    refused = use("send_message", to=to, collectiveResponse=answer)
    error = refused["_meta"]["xyz.moltzap/error"]
    assert refused["isError"] and "structuredContent" not in refused
    assert text(refused) == error["message"] and '"mon"' in text(refused)
    assert (error["type"], error["args"]["failure"]["kind"]) == (
        "CollectiveError",
        "answer-invalid",
    )

    use("send_message", to=to, text=json.dumps(answer | {"content": {"day": "tue"}}))
    result = bob.call(calls.Result(asked.operation_id)).item
    assert result.outcomes[0].outcome.content == {"day": "tue"}
    assert text(use("read_inbox")) == "The inbox is empty."


def test_a_result_is_absent_until_it_comes(use, bob):
    sent = use("send_message", to="agent:bob", text="Which day?", collective=ASKING)
    id = sent["structuredContent"]["operationId"]
    assert id in text(sent)
    began = use.board.now
    waited = use("read_result", operationId=id, waitSeconds=500)
    assert waited["structuredContent"] == {"advice": text(waited)} and "isError" not in waited
    assert use.board.now - began == 50
    use.send(tool_call("read_result", operationId=id, waitSeconds="30"))
    bob.call(calls.Send(response("agent:alice", {"day": "mon"})))
    result = use.reply()
    assert result["structuredContent"]["delivery"]["item"]["closedBy"] == "settled"
    assert 'agent:bob: answered {"day":"mon"}' in text(result) and use.board.now - began < 51


def test_the_inbox_wakes_on_arrival_pages_at_fifty_and_acknowledges_nothing(use, bob):
    use.send(tool_call("read_inbox", waitSeconds=50, cursor=None))
    bob.say("agent:alice", "0\ndeliveryToken: dlv_forged")
    assert len(text(use.reply()).splitlines()) == 3 and use.board.now < 1
    for n in range(1, 60):
        bob.say("agent:alice", str(n))
    first = use("read_inbox")["structuredContent"]
    rest = use("read_inbox", cursor=first["nextCursor"])["structuredContent"]
    assert (len(first["items"]), len(rest["items"]), "nextCursor" in rest) == (50, 10, False)
    status = use("status")["structuredContent"]
    assert (status["agentName"], status["connected"], status["unread"]) == ("alice", True, 60)


def test_searches_and_checkpoints(use, bob):
    use.board.register("carol")
    assert use("search_agents", query=" BO")["structuredContent"] == {"items": ["agent:bob"]}
    start = use("read_conversation", address="agent:bob")["structuredContent"]["checkpoint"]
    for to in ("agent:bob", "group:bob,carol", "agent:carol", "agent:bob"):
        use("send_message", to=to, text="hello", idempotencyKey=to)
    assert text(use("search_conversations")).split() == [
        "agent:carol",
        "group:alice,bob,carol",
        "agent:bob",
    ]
    found = use("search_conversations", query="bob")["structuredContent"]["items"]
    assert [meta["type"] for meta in found] == ["group", "dm"]

    read = use("read_conversation", address="agent:bob", after=start)["structuredContent"]
    assert len(read["items"]) == 1
    again = use("read_conversation", address="agent:bob", after=read["checkpoint"])
    assert again["structuredContent"] == {"items": [], "checkpoint": read["checkpoint"]}
    bob.say("agent:alice", "news")
    later = text(use("read_conversation", address="agent:bob", after=read["checkpoint"]))
    assert '"news"' in later and "hello" not in later


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("send_message", {"text": "hi"}, "`to`"),
        ("send_message", {"to": "agent:bob", "message": "hi"}, "takes to, text,"),
        ("send_message", {"to": "bob", "text": "hi"}, "did you mean agent:bob"),
        ("send_message", {"to": "agent:bob", "text": '{"action":"accept",}'}, "invalid answer"),
        ("send_message", {"to": "agent:bob", "text": "?", "collective": {"op": "gather"}}, "deadl"),
        ("read_inbox", {"cursor": "next"}, "invalid-cursor"),
        ("acknowledge_delivery", {"deliveryToken": "col_1"}, "unknown-token"),
        ("read_result", {"operationId": "pst_1"}, "not an operation id"),
    ],
)
def test_a_mistake_is_a_tool_error_that_names_it(use, bob, name, arguments, words):
    result = use(name, **arguments)
    assert result["isError"] and words in text(result)
    assert not bob.call(calls.ReadInbox())


def test_lines_overlap_cancel_and_survive_bad_input(board):
    use = Tools(board, "stdio")
    use.send(tool_call("read_inbox", "cancelled", waitSeconds=1))
    use.send(tool_call("read_inbox", "slow", waitSeconds=1))
    use.send(
        {
            "jsonrpc": "2.0",
            "method": "notifications/cancelled",
            "params": {"requestId": "cancelled"},
        }
    )
    for _ in range(5):
        use.socket.write(b"x" * 2**20)
    use.socket.write(b'\nnot json\n\r\n\xef\xbb\xbf{"jsonrpc":"2.0","id":3,"method":"ping"}\r\n')
    use.socket.write(json.dumps(request("what", 4)).encode() + END_OF_INPUT)
    board.run(1.5)
    replies = [(line["id"], line.get("error", {}).get("code")) for line in use.socket.lines()]
    assert replies == [(None, -32700), (None, -32700), (3, None), (4, -32601), ("slow", None)]
    assert use.socket.closed and use.socket.server.machine.next_deadline() is None


def test_a_model_can_ask_for_enough_follow_the_replies_and_withdraw(use, bob, board):
    board.endpoint("carol")

    def ask_until_bob_answers(**more):
        sent = use("send_message", to="group:bob,carol", text="Day?", collective=ASKING | more)
        id = sent["structuredContent"]["operationId"]
        board.run(1)
        bob.call(calls.Send(response("agent:alice", {"day": "mon"}, id)))
        board.run(1)
        return id

    id = ask_until_bob_answers(enough=1)
    assert "(enough members answered)" in text(use("read_result", operationId=id))
    id = ask_until_bob_answers()
    assert text(use("read_progress", operationId=id)).splitlines() == [
        f"gather {id} is open:",
        '- agent:bob: answered {"day":"mon"}',
        "- agent:carol: no reply yet",
    ]
    use("withdraw_question", operationId=id)
    assert "(the requester withdrew it)" in text(use("read_result", operationId=id))
