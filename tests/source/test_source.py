"""Checks on the source itself, for mistakes that neither ruff nor mypy finds."""

import ast
from pathlib import Path

from tests.source.forgotten_steps import forgotten_steps

ROOT = Path(__file__).parents[2]

SAMPLE = """\
from typing import Any
from moltzap_proto.kernel.kernel import Steps

def read() -> Steps[int]:
    yield from ()
    return 1

def handed_on() -> Steps[int]:
    return read()

def task(rows: dict[str, int]) -> Steps[Any]:
    read()  # wrong
    if rows and not read():  # wrong
        rows.get("fine")
    row = read()
    if row is None:  # wrong
        yield from (read() if rows else handed_on())
    return read()  # wrong
"""


def test_every_generator_of_steps_in_the_core_is_run(tmp_path, monkeypatch):
    """The sample goes through the same run of mypy, to show that the check finds what it should."""
    monkeypatch.chdir(ROOT)
    sample = tmp_path / "sample.py"
    sample.write_text(SAMPLE)
    lines = enumerate(SAMPLE.splitlines(), 1)
    wrong = [f"{sample}:{number}" for number, line in lines if line.endswith("# wrong")]
    assert forgotten_steps("moltzap_proto", sample) == wrong


def test_every_module_and_class_has_a_docstring():
    undocumented = [
        f"{path.relative_to(ROOT)} {getattr(node, 'name', '')}"
        for path in sorted(ROOT.glob("moltzap_*/**/*.py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert undocumented == []
