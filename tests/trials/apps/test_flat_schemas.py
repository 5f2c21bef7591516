"""The flat tools, once a framework has converted their schemas, still answer and ask."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jsonschema_rs
import pytest

from moltzap_drivers import blocking
from tests.conformance.support import FORM, question
from tests.processes import child

HOST = Path(__file__).with_name("framework_host.py")


def next_call(results):
    """What the scripted model does, given its tools' results so far."""
    match results:
        case []:
            return "read_inbox", {"waitSeconds": 30}
        case [{"items": [{"item": asked}]}]:
            return "answer", {"to": asked["to"], "id": asked["id"], "content": '{"day":"tue"}'}
        case [_, _]:
            return "ask", {"to": "agent:bob", "question": "And you?", "form": json.dumps(FORM)}
    return None


class StrictModel(BaseHTTPRequestHandler):
    """Like a real strict server, it can write only what the schemas that it was sent allow."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tools = {tool["function"]["name"]: tool["function"] for tool in body["tools"]}
        results = [json.loads(m["content"]) for m in body["messages"] if m["role"] == "tool"]
        message = {"role": "assistant", "content": "Done."}
        if call := next_call(results):
            name, wanted = call
            schema = tools[name]["parameters"]
            assert tools[name]["strict"] and schema["required"] == list(schema["properties"])
            unset = {
                key: field.get("enum", ["" if field["type"] == "string" else 0])[-1]
                for key, field in schema["properties"].items()
            }
            jsonschema_rs.validate(schema, unset | wanted)
            function = {"name": name, "arguments": json.dumps(unset | wanted)}
            calls = [{"id": f"call_{len(results)}", "type": "function", "function": function}]
            message |= {"content": None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(head | {"choices": [choice]}).encode())


@contextmanager
def strict_model():
    with HTTPServer(("127.0.0.1", 0), StrictModel) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


@pytest.mark.parametrize("framework", ["pydantic_ai", "langchain", "openai_agents"])
def test_a_framework_answers_and_asks(frameworks, network, framework):
    def output_of(*command):
        with child(command, network.home) as process:
            output, errors = process.communicate(timeout=240)
            assert process.returncode == 0, errors.decode()
            return output

    alice, profile = network.register("alice", "bob")
    printed = output_of(
        sys.executable, "-m", "moltzap_drivers", "mcp", "--profile", "alice", "--print-config"
    )
    server = json.dumps(json.loads(printed)["mcpServers"]["moltzap"])
    with (
        blocking.acquire_moltzapd_child(alice),
        blocking.open_endpoint(profile) as bob,
        strict_model() as url,
    ):
        id = bob.send(question("agent:alice", deadline=600)).operation_id
        output_of(frameworks / "python", HOST, framework, url, server)
        assert bob.result(id, timeout=30).item.answers() == {"agent:alice": {"day": "tue"}}
        bob.catch_up()
        (asked,) = bob.open_requests()
        assert (asked.question, asked.requested_schema) == ("And you?", FORM)
