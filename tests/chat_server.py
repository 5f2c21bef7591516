"""An OpenAI-compatible chat server on loopback, whose model is a function."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        message = {"role": "assistant", "content": self.server.model(body["messages"])}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(head | {"choices": [choice]}).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def chat_server(model):
    """`model` gets the messages and gives the reply. The server has `url` and `requests`."""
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
