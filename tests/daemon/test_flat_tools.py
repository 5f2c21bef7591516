"""The flat tools, and what both sets do for real hosts: lenient arguments, limits and batches."""

import json
import tomllib

import pytest

from moltzap_drivers.cli.hosts import Host, host_settings
from moltzap_drivers.profiles.policies import policy_variables
from moltzap_proto import SendInput, calls, parse_form
from moltzap_proto.mcp.server.tools import FLAT_TOOLS
from tests.conformance.support import FORM, question, response
from tests.daemon.switchboard import request, tool_call
from tests.daemon.test_tools import Tools, text


@pytest.fixture(params=["http", "stdio"])
def use(board, request):
    return Tools(board, request.param, "flat")


@pytest.fixture
def bob(board):
    return board.endpoint("bob")


def filled(name, **given):
    """Every argument, as a model gives them under strict rules."""
    fields = FLAT_TOOLS[name].schema["properties"]
    return {key: "" if field["type"] == "string" else 0 for key, field in fields.items()} | given


def test_every_schema_is_closed_and_has_only_required_scalars(use):
    use.send(request("tools/list"))
    tools = {tool["name"]: tool["inputSchema"] for tool in use.reply()["tools"]}
    assert {"send", "ask", "answer", "decline", "withdraw", "read_inbox"} <= tools.keys()
    for schema in tools.values():
        assert schema["required"] == list(schema["properties"])
        assert schema["additionalProperties"] is False
        for field in schema["properties"].values():
            assert field["type"] in ("string", "integer", "number")
            assert field.keys() <= {"type", "description", "enum"}


@pytest.mark.parametrize("written", [json.dumps, dict])
def test_asking_and_answering(use, bob, written):
    asking = filled("ask", to="agent:bob", question="Day?", form=written(FORM))
    id = use("ask", **asking)["structuredContent"]["operationId"]
    assert "again" in use("read_result", operationId=id)["structuredContent"]["advice"]
    use.board.run(1)
    bob.call(calls.Send(response("agent:alice", {"day": "mon"})))
    assert '{"day":"mon"}' in text(use("read_result", operationId=id, waitSeconds=5))

    id = bob.call(calls.Send(question("agent:alice"))).operation_id
    use.board.run(1)
    (shown,) = use("read_open_requests", **filled("read_open_requests"))["structuredContent"][
        "items"
    ]
    assert shown["deadlineAtUtc"].startswith("2023-") and id in shown["advice"]
    use("answer", to="agent:bob", id=id, content=written({"day": "tue"}))
    assert bob.call(calls.Result(id)).item.answers() == {"agent:alice": {"day": "tue"}}


def test_results_are_short_and_every_message_can_be_read_whole(use, bob):
    said = [f"{n} " + "word " * 500 for n in range(12)] + ["caf\u00e9 " * 6000, "last"]
    for each in said:
        bob.say("agent:alice", each)
    use.board.run(1)
    for tool, more in (("read_inbox", {}), ("read_conversation", {"address": "agent:bob"})):
        read, cursor = "", ""
        while cursor is not None:
            result = use(tool, cursor=cursor, **more)
            page = result["structuredContent"]
            assert len(json.dumps(result)) < 30_000 and len(page["items"]) > 0
            read += page.get("text", text(result)).removeprefix("(continued) ")
            cursor = page.get("restCursor") or page.get("nextCursor")
        assert [read.count(f'"{each}"') for each in said] == [1] * len(said)
    assert len(use("read_inbox", limit=2)["structuredContent"]["items"]) == 2


def test_hidden_characters_are_escaped_in_both_halves(use, bob):
    bob.call(calls.Send(SendInput("agent:alice", "a\u202eb", data={"k\u200b": ["\U000e0041"]})))
    shown = json.dumps(use("read_inbox", waitSeconds=5), ensure_ascii=False)
    assert shown.isascii() and shown.count("u202e") == 2


def test_classic_arguments_as_hosts_send_them(board, bob):
    use = Tools(board, "http")
    unset = {"collective": "", "collectiveResponse": {}, "failureDelivery": "", "data": None}
    use("send_message", to='["agent:bob"]', text='{"a": 1}', **unset)
    filled = {"op": "", "deadline": 0, "requestedSchema": {}}
    assert "isError" not in use("send_message", to="agent:bob", text="Hi", collective=filled)
    assert bob.call(calls.ReadInbox(5))[0].item.message.text == '{"a": 1}'
    id = bob.call(calls.Send(question("agent:alice"))).operation_id
    board.run(1)
    answer = json.dumps({"action": "accept", "id": "", "content": '{"day": "tue"}'})
    assert "$.collectiveResponse" in text(
        use("send_message", to="agent:bob", collectiveResponse="{")
    )
    use("send_message", to="agent:bob", collectiveResponse=answer)
    assert bob.call(calls.Result(id)).item.answers() == {"agent:alice": {"day": "tue"}}
    page = use("search_agents", limit=1)["structuredContent"]
    assert page == {"items": ["agent:alice"], "nextCursor": "alice"}


def test_a_list_in_an_answer_may_be_json_text_and_text_stays_text():
    fields = {"ns": {"type": "array", "items": {"type": "integer"}}, "note": {"type": "string"}}
    form = parse_form({"type": "object", "properties": fields})
    assert form.coerce({"ns": '[1, "2"]', "note": "[1]"}) == {"ns": [1, 2], "note": "[1]"}


def test_only_2025_03_26_has_batches_and_null_ids(board):
    use = Tools(board, "stdio")
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [tool_call("status", 1), notification, request("ping", 2), 5]

    def sent_under(version):
        use.send(request("initialize", protocolVersion=version))
        use.send(batch)
        board.run(1)
        return use.socket.lines()[1]

    assert [each["id"] for each in sent_under("2025-03-26")] == [2, None, 1]
    assert sent_under("2025-11-25").keys() == {"jsonrpc", "error"}


def test_a_batch_over_http(board):
    socket = Tools(board, "http").socket
    status, _, replies = socket.post([tool_call("status", 1), request("ping", 2)]).response()
    assert (status, sorted(each["id"] for each in replies)) == (200, [1, 2])
    status, _, reply = socket.post([request("ping")], MCP_Protocol_Version="2025-11-25").response()
    assert status == 400 and "id" not in reply


def test_each_host_gets_its_form_with_the_policys_variables(tmp_path):
    provider = {"baseUrl": "http://127.0.0.1:1/v1", "model": "m", "apiKeyEnv": "JUDGE_KEY"}
    rule = {"id": "kind", "kind": "norm", "text": "Be kind."}
    policy = {
        "format": "moltzap.message-policy/v1",
        "text": {"provider": provider, "rules": [rule]},
    }
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    variables = policy_variables(None, str(tmp_path))
    printed = {host: host_settings(host, tmp_path, "flat", variables) for host in Host}
    codex = tomllib.loads(printed["codex"])["mcp_servers"]["moltzap"]
    assert (codex["env_vars"], codex["args"][-2:]) == (["JUDGE_KEY"], ["--tools", "flat"])
    assert (
        json.loads(printed["vscode"])["servers"]["moltzap"]["env"]["JUDGE_KEY"]
        == "${env:JUDGE_KEY}"
    )
    assert (
        json.loads(printed["gemini"])["mcpServers"]["moltzap"]["env"]["JUDGE_KEY"] == "${JUDGE_KEY}"
    )
