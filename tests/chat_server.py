"""An OpenAI-compatible chat server on loopback, whose model is a function."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()  # in place of a reply, closes the connection without one


@dataclass
class Response:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def completion(message, finish_reason="stop", **more):
    choice = {"index": 0, "message": {"role": "assistant", **message}}
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
    return Response(200, head | {"choices": [choice | {"finish_reason": finish_reason}]} | more)


def call(name, **arguments):
    """A message that calls one tool."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def script(*replies):
    """A model that gives these replies in order, and then passes."""
    left = iter(replies)
    return lambda messages: next(left, "PASS")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        said = self.server.model(body["messages"])
        if said is HANG_UP:
            return
        if not isinstance(said, Response):
            message = said if isinstance(said, dict) else {"content": said}
            said = completion(message)
        self.send_response(said.status)
        for name, value in {"Content-Type": "application/json", **said.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(said.body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def chat_server(model):
    """`model` gets the messages and gives text, a message or a `Response`.

    The server has `url` and `requests`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.model, server.requests = model, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def careless(messages):
    """It greets, ignores thanks, and gets an answer right only when it has been refused."""
    prompt = messages[-1]["content"].rpartition("New in your conversation")[2]
    if "reply failed" in prompt:
        return '{"action": "accept", "content": {"day": "tue"}}'
    if '"action"' in prompt:
        return '{"action": "accept", "content": {"date": "tue"}}'
    return "PASS" if "Thanks" in prompt else "Hello yourself."
