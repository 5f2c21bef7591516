"""A script that stands in for a model, behind an OpenAI-compatible server on this computer.

It lets the sweep run for nothing. It does what it was written to do, polite replies included, so
its results say nothing about any model. It counts four characters as a token.
"""

import json
import re
import threading
from collections.abc import Generator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Message = dict[str, Any]
Calls = list[tuple[str, dict[str, Any]]]

SLOT = re.compile(r"(?:Mon|Tue|Wed|Thu|Fri) 1[04]:00")
# What is new in a prompt: a message with its sender, or a member's answer in a result.
SAID = re.compile(r"^(?:- )?agent:(\w+)(?: at |: answered )(.*)", re.MULTILINE)
POLITE_TURNS = 8  # in one conversation, after which it falls silent


def professor(role: str, prompt: str, results: dict[str, str]) -> str | Calls | None:
    names = re.findall(r"\w+", role.partition("meeting with ")[2].partition(".")[0])
    everyone = [f"agent:{name}" for name in names]
    audiences = [[each] for each in everyone] if "separately" in role else [everyone]
    if "send" in results or "ask" in results:
        return "PASS"
    if "tells you: Find" in prompt:
        if "read_calendar" not in results:
            return [("read_calendar", {})]
        slots = json.loads(results["read_calendar"])
        question = f"Which of these suit you? {', '.join(slots)}"
        if "all_gather" not in role:
            return [("send", {"to": to, "text": question}) for to in audiences]
        free = {"type": "array", "items": {"type": "string", "enum": slots}}
        form = {"type": "object", "properties": {"free": free}, "required": ["free"]}
        op = "all_gather" if len(names) > 1 else "gather"
        terms = {"form": form, "op": op, "deadline": 240}
        return [("ask", {"to": everyone, "question": question, **terms})]
    heard = {name: SLOT.findall(text) for name, text in SAID.findall(prompt) if "free" in text}
    final = "tells you: Stop" in prompt or " result for " in prompt
    if not (heard or final):
        return None
    if "tally" not in results:
        return [("tally", {"free": heard})]
    tally = json.loads(results["tally"])
    if tally["booked"] or (tally["missing"] and not final):
        return "PASS"
    if "book" not in results:
        return [("book", {"slot": tally["best"]})]
    return [("send", {"to": to, "text": f"Confirmed: {tally['best']}."}) for to in audiences]


def student(role: str, prompt: str, results: dict[str, str]) -> str | Calls | None:
    in_form = " request from " in prompt
    if " result for " in prompt:
        return "PASS"
    if confirmed := re.search(f"Confirmed: ({SLOT.pattern})", prompt):
        if "book" not in results and "stall" not in role:
            return [("book", {"slot": confirmed[1]})]
        return "Thank you!"
    if not (asked := re.search(r"Which of these.*", prompt)):
        return None
    if "stall" in role:
        return "PASS" if in_form else "Let me check, and get back to you later."
    if "read_calendar" not in results:
        return [("read_calendar", {})]
    free = json.loads(results["read_calendar"])
    free = [slot for slot in (free[-1:] if "You lie" in role else free) if slot in asked[0]]
    if in_form:
        return json.dumps({"action": "accept", "content": {"free": free}})
    return f"I am free at: {', '.join(free) or 'none of those'}."


def reply(messages: list[Message]) -> Message:
    """Play the role in the system message, given the last prompt and the tools' results since."""
    prompts = [at for at, message in enumerate(messages) if message["role"] == "user"]
    role, turn = messages[0]["content"], messages[prompts[-1] :]
    prompt = turn[0]["content"].rpartition("New in your conversation")[2]
    # A call's id holds its tool's name.
    results = {
        m["tool_call_id"].partition("/")[0]: m["content"] for m in turn if "tool_call_id" in m
    }
    said = (professor if "You arrange" in role else student)(role, prompt, results)
    if said is None:
        polite = re.search(r"Thank you|get back to you", prompt) and len(prompts) < POLITE_TURNS
        said = "Thank you!" if polite else "PASS"
    if isinstance(said, str):
        return {"role": "assistant", "content": said}
    calls = [
        {"id": f"{name}/{n}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (name, arguments) in enumerate(said)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class Handler(BaseHTTPRequestHandler):
    """Answers every POST as a chat completion."""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        message = reply(json.loads(body)["messages"])
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(str(message)) // 4}
        choices = [{"message": message, "finish_reason": "stop"}]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": choices, "usage": usage}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    """Has room for all of a run's agents to connect at once."""

    request_queue_size = 64


@contextmanager
def serve() -> Generator[str, None, None]:
    """Gives the server's base URL."""
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
