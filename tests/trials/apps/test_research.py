"""The simulator with a researcher's tools: Pydantic AI, pandas, DuckDB, Dask and matplotlib."""

import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from moltzap_sim.ledger import ledger_rows

SWEEP = Path(__file__).parents[3] / "docs/examples/campus/sweep.py"
SLICE = ["--students", "2", "--parts", "staller"]
KEY = "sk-0123456789abcdef"
ON_DASK = """
import subprocess, sys
from distributed import LocalCluster
ports = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
with LocalCluster(n_workers=2, threads_per_worker=2, **ports) as c:
    subprocess.run([sys.executable, *sys.argv[1:], "--dask", c.scheduler_address], check=True)
"""

pytestmark = pytest.mark.timeout(600)


def output(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


class Model(BaseHTTPRequestHandler):
    """Calls a tool twice at once, and then says what it gave."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        self.server.keys.append(self.headers["Authorization"])
        function = {"name": "free_day", "arguments": "{}"}
        calls = [{"id": id, "type": "function", "function": function} for id in "ab"]
        said = {"content": last["content"]} if last["role"] == "tool" else {"tool_calls": calls}
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(head | {"choices": [choice], "usage": usage}).encode())

    def log_message(self, *arguments):
        pass


def test_pydantic_ai_runs_and_replays_and_its_ledgers_make_tables(frameworks, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.keys = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        script = Path(__file__).with_name("pydantic_society.py")
        printed = output(frameworks / "python", script, url, KEY, "ledgers", cwd=tmp_path)
        server.shutdown()
    assert json.loads(printed[-1]) == {
        "seen": [["tue", "tue"]] * 4,
        "tokens": [["httpx", 40], ["httpx2", 40]],
    }
    assert server.keys == [f"Bearer {KEY}"] * 8  # and none from the replays
    assert not any(KEY in path.read_text() for path in tmp_path.glob("ledgers/*/*"))

    rows = output(
        frameworks / "moltzap-sim", "rows", "ledgers", "--table", "messages", cwd=tmp_path
    )
    (tmp_path / "rows.json").write_text("\n".join(rows))
    query = "SELECT count(*) FROM 'rows.json' WHERE role = 'answer'"
    code = f"import duckdb; print(duckdb.sql({query!r}).fetchall()[0][0])"
    assert output(frameworks / "python", "-c", code, cwd=tmp_path) == ["4"]


def test_the_campus_sweep_resumes_after_ctrl_c_and_gives_the_same_on_dask(frameworks, tmp_path):
    command = [frameworks / "python", SWEEP, *SLICE]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, cwd=tmp_path, **options) as first:
        assert first.stderr.readline() == "1 of 6 runs\n"
        os.killpg(first.pid, signal.SIGINT)
        assert first.stderr.read().endswith("Run it again to resume.\n")
    finished = [row["ledger"] for row in ledger_rows(tmp_path) if row["run_outcome"] == "succeeded"]

    *table, plot = output(*command, cwd=tmp_path)
    assert "stand-in" in table[0] and [line.split()[4] for line in table[2:]] == ["50"] * 6
    assert Path(plot).read_bytes().startswith(b"\x89PNG")
    assert [row["run_outcome"] for row in ledger_rows(tmp_path)] == ["succeeded"] * 6
    assert finished and all(len(list(Path(each).parent.iterdir())) == 1 for each in finished)

    on_dask = [command[0], "-c", ON_DASK, *command[1:], "--out", "dask"]
    assert output(*on_dask, cwd=tmp_path)[:-1] == table
