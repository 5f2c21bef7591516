"""Generates the blocking twins of the async modules. Run it with `make twins`.

The blocking API is the async one without `async` and `await`, so only the async source is written
by hand. unasync takes those words out, and ruff tidies what is left. A test fails when a twin is
stale.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import unasync

ROOT = Path(__file__).parent.parent
HANDLES = ("deliveries", "endpoint", "service", "turns")

# Each async source, and the twin that is generated from it. A twin imports other twins.
TWINS = {
    f"moltzap_drivers/handles/{name}.py": f"moltzap_drivers/handles/blocking_{name}.py"
    for name in HANDLES
}

# Names that unasync does not translate by itself.
NAMES = {
    "AbstractAsyncContextManager": "AbstractContextManager",
    "AsyncExitStack": "ExitStack",
    "aclose": "close",
    "aclosing": "closing",
    "aiter": "iter",
    "anext": "next",
    "enter_async_context": "enter_context",
    "push_async_callback": "callback",
}


def generate(source: str) -> str:
    """The text of the blocking twin of the module at `source`."""
    with tempfile.TemporaryDirectory() as folder:
        original = ROOT / source
        unasync.unasync_files([str(original)], [unasync.Rule(str(original.parent), folder, NAMES)])
        text = (Path(folder) / original.name).read_text(encoding="utf-8")
    text = re.sub(r"\bAwaitable\[((?:[^][]|\[[^][]*\])*)\]", r"\1", text)
    text = re.sub(rf"(from \.(?:handles\.)?)({'|'.join(HANDLES)})\b", r"\1blocking_\2", text)
    text = f"# Generated from {source} by `make twins`. Do not edit.\n{text}"
    text = _ruff(["check", "--fix-only", "--select", "F401,F811,I"], text, TWINS[source])
    return _ruff(["format"], text, TWINS[source])


def _ruff(arguments: list[str], text: str, path: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", path]
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT, check=True
    ).stdout


if __name__ == "__main__":
    for source, twin in TWINS.items():
        (ROOT / twin).write_text(generate(source), encoding="utf-8")
