"""HTTP through `external`, and the tables that are made of ledgers."""

import asyncio
import importlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from moltzap_proto import Finding, Policy
from moltzap_sim import (
    Delay,
    DivergenceError,
    ExternalCalled,
    ModelCalled,
    external_transport,
    handler_runtime,
    model_runtime,
)
from moltzap_sim.ledger import LedgerStorageError, ledger_rows
from tests.chat_server import chat_server
from tests.sim import stormy
from tests.sim.support import chat, echo, events, run, society

KEY = "sk-0123456789abcdef"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(self.server.statuses.pop(0))
        for name, value in ("Content-Type", "application/json"), ("Retry-After", "0"):
            self.send_header(name, value)
        self.send_header("Set-Cookie", "session=private")
        self.end_headers()
        usage = {"prompt_tokens": 7, "completion_tokens": 2}
        self.wfile.write(
            json.dumps({"you": self.headers["Authorization"], "usage": usage}).encode()
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_http_is_retried_recorded_without_keys_and_replayed(server, tmp_path):
    async def program(run):
        url = f"http://127.0.0.1:{server.server_port}/chat?key={KEY}"
        headers = {"Authorization": f"Bearer {KEY}", "X-Request-Id": str(uuid4())}
        options = {"transport": external_transport(retries=1), "headers": headers}
        async with httpx.AsyncClient(**options) as client:
            first = await client.post(url, json={"say": "hi", "api_key": "other-private"})
            second = await client.post(url, files={"file": b"\xff"})
        with httpx.Client(**options) as client:
            third = await asyncio.to_thread(client.post, url, data={"token": "private"})
        return [response.status_code for response in (first, second, third)], run.now

    server.statuses = [429, 200, 200, 429, 429]
    result = run(program, {"ledger_directory": tmp_path})
    assert result.exit.value == ([200, 200, 429], 3) and not server.statuses
    written = (result.ledger.path / "records.ndjson").read_text()
    assert KEY not in written and "private" not in written
    assert events(result, ExternalCalled)[0].request["json"]["say"] == "hi"
    assert society.replay(result.ledger, society.agents(), program).exit == result.exit
    usage = society.open_ledger(result.ledger).usage()
    assert (usage.calls, usage.failed_calls, usage.total_tokens) == (3, 1, 18)

    server.statuses = [200]
    assert run(program, {"reuse": result.ledger}).exit.value == ([200] * 3, 3)


def test_usage_has_the_estimate_for_a_server_that_counts_no_tokens():
    with chat_server(lambda messages: "Done.") as server:
        result = run(lambda run: run.agents.ann.instruct("Go"), ann=model_runtime(server.url, "m"))
    (called,) = events(result, ModelCalled)
    ledger = society.open_ledger(result.ledger)
    assert called.estimated and ledger.usage("ann").prompt_tokens == called.prompt_tokens > 0
    assert ledger.usage("bob").calls == 0


def test_tables_have_each_run_once_and_the_same_columns_in_every_row(tmp_path):
    async def program(run):
        await (await chat(run)).send("hello")
        await asyncio.sleep(1)

    def run_with(metadata, runtime):
        return run(program, {"ledger_directory": tmp_path, "metadata": metadata}, echo=runtime)

    with pytest.raises(LedgerStorageError, match="no ledger"):
        ledger_rows(tmp_path)
    policy = Policy(outgoing=[lambda candidate: Finding("block", "No.")])
    muzzled = run_with(
        {"case": "muzzled", "more": [1]}, handler_runtime(lambda m: "no", policy=policy)
    )
    run_with({"case": "free"}, echo)
    (run_with({"case": "free"}, echo).ledger.path / "completion.json").unlink()

    said = society.open_ledger(muzzled.ledger).transcript()
    assert [(row["sender"], row["text"], row["refusal"]) for row in said] == [
        ("agent:probe", "hello", None),
        ("agent:echo", "no", "prohibited"),
    ]
    names = "metadata_case", "metadata_more", "run_outcome", "posts", "refused"
    assert sorted(tuple(row[name] for name in names) for row in ledger_rows(tmp_path)) == [
        ("free", None, "succeeded", 2, 0),
        ("muzzled", "[1]", "succeeded", 1, 1),
    ]
    for table in "messages", "events":
        rows = ledger_rows(tmp_path, table)
        assert len({tuple(row) for row in rows}) == 1
        assert not any(isinstance(value, dict | list) for row in rows for value in row.values())


def test_a_changed_program_differs_from_a_ledger_of_the_release():
    """The trials replay the release's ledgers of unchanged programs."""
    stored = Path(__file__).parents[1] / "promises/stored/format-1/ledger"
    with pytest.raises(DivergenceError, match="earlier version"):
        society.replay(stored, stormy.roster, lambda run: asyncio.sleep(0))


def test_a_case_of_the_campus_example_forks_with_a_delay_for_nothing(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "docs/examples/campus")
    campus, stand_in = map(importlib.import_module, ("scenario", "stand_in"))
    case = campus.Case(2, "all_gather", "staller", policy=True, seed=0)
    with stand_in.serve() as url:
        first = campus.society.run(*campus.build(case, url, "stand-in", None))
        options = {"reuse": first.ledger, "faults": [Delay("ada", 0.2)]}
        fork = campus.society.run(*campus.build(case, url, "stand-in", None), **options)
    grade = campus.grade(campus.society.open_ledger(fork.ledger))
    assert grade["attending"] == 50 and grade["refused"] > 0 and grade["tokens"] > 0
    assert fork.reused_calls == grade["calls"]
