"""Every example passes strict mypy and pyright, without a cast or a comment that silences them."""

import json
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EXAMPLES = sorted((ROOT / "docs/examples").rglob("*.py"))
CHECKED = [*EXAMPLES, Path(__file__).with_name("typed_program.py")]

pytestmark = pytest.mark.timeout(600)


def check(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_mypy(frameworks, tmp_path):
    options = ["--strict", "--config-file=", f"--cache-dir={tmp_path}", "--follow-imports=silent"]
    assert f"in {len(CHECKED)} source files" in check(frameworks / "mypy", *options, *CHECKED)


def test_pyright(frameworks):
    options = ["--outputjson", "--pythonpath", frameworks / "python"]
    summary = json.loads(check(frameworks / "pyright", *options, *CHECKED))["summary"]
    assert (summary["filesAnalyzed"], summary["warningCount"]) == (len(CHECKED), 0)


def test_nothing_is_silenced():
    silencing = re.compile(r"\bcast\(|type: *ignore|pyright: *ignore")
    assert [path.name for path in EXAMPLES if silencing.search(path.read_text("utf-8"))] == []
