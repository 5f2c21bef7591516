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
HANDLES = ("closing", "link", "router", "deliveries", "replies", "endpoint", "service", "turns")

# Each twin, and the async source that it is generated from. A twin imports other twins.
TWINS = {
    "moltzap_drivers/blocking.py": "moltzap_drivers/aio.py",
    "moltzap_drivers/threaded.py": "moltzap_drivers/aio.py",
    **{
        f"moltzap_drivers/handles/blocking_{name}.py": f"moltzap_drivers/handles/{name}.py"
        for name in HANDLES
    },
}

# The public modules have a docstring of their own, and import their own module of `styles`.
DOCSTRINGS = {
    "blocking": """MoltZap without an event loop. `aio` and `threaded` have the same names.

Everything opened on one thread shares a selector, so waiting in one call drives all of it.
Between calls nothing runs; the next call reconnects and catches up.
""",
    "threaded": """MoltZap on a background thread. `aio` and `blocking` have the same names.

Open an endpoint or a router with `with`, or with `open()` and a later `close()`. It keeps running
between calls, and any thread may use it or close it, a notebook's too.
""",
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


def generate(twin: str) -> str:
    """The text that the module at the path `twin` should have."""
    source, name = TWINS[twin], Path(twin).stem
    with tempfile.TemporaryDirectory() as folder:
        original = ROOT / source
        unasync.unasync_files([str(original)], [unasync.Rule(str(original.parent), folder, NAMES)])
        text = (Path(folder) / original.name).read_text(encoding="utf-8")
    found = 1
    while found:  # One Awaitable[...] may lie inside another.
        text, found = re.subn(r"\bAwaitable\[((?:[^][]|\[[^][]*\])*)\]", r"\1", text)
    if name in DOCSTRINGS:
        code = text.split('"""', 2)[2].replace("for_aio", f"for_{name}")
        text = f'"""{DOCSTRINGS[name]}"""{code}'
    text = re.sub(rf"(from \.(?:handles\.)?)({'|'.join(HANDLES)})\b", r"\1blocking_\2", text)
    text = f"# Generated from {source} by `make twins`. Do not edit.\n{text}"
    text = _ruff(["check", "--fix-only", "--select", "F401,F811,I"], text, twin)
    return _ruff(["format"], text, twin)


def _ruff(arguments: list[str], text: str, path: str) -> str:
    command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", path]
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, encoding="utf-8", cwd=ROOT, check=True
    ).stdout


if __name__ == "__main__":
    for twin in TWINS:
        (ROOT / twin).write_text(generate(twin), encoding="utf-8")
