"""The tutorial works as it is printed, and its commands print what it shows.

The word after a block's language names the file to save it as, or the terminal to type it in. In a
command's output, … stands for any text.
"""

import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.processes import MOLTZAP, ThreadRouter, child

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")
PROGRAMS = {
    "moltzap": MOLTZAP,
    "python": [sys.executable],
    "pytest": [sys.executable, "-m", "pytest"],
}


def steps(page):
    """Save each file as the page comes to it, and yield each command with its shown output."""
    for language, name, text in re.findall(r"^```(\w+) (\S+)\n(.*?)^```", page, re.S | re.M):
        if language == "py":
            Path(name).write_text(text, "utf-8")
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
            yield name, shlex.split(command), shown


def run(command, home):
    with child(command, home, stderr=subprocess.STDOUT) as process:
        return process.communicate(timeout=90)[0].decode()


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # a new user has none of ours
    homes, serving = {}, {}
    with ThreadRouter(tmp_path) as router, ExitStack() as stack:
        for terminal, words, shown in steps(PAGE.replace("ws://127.0.0.1:7411", router.url)):
            if words[0] == "export":
                homes[terminal] = words[1].removeprefix("MOLTZAP_CONFIG_HOME=")
                continue
            command, home = PROGRAMS[words[0]] + words[1:], homes[terminal]
            if words[:2] == ["moltzap", "run"]:
                on_failure = stack.enter_context(ExitStack())
                on_failure.callback(run, [*MOLTZAP, "stop"], home)
                serving[terminal] = stack.enter_context(child(command, home))
                continue
            if process := serving.pop(terminal, None):  # the reader needs this terminal again
                process.send_signal(signal.SIGINT)
                assert process.wait(30) == 0
            output = run(command, home)
            pattern = ".*".join(map(re.escape, shown.strip().split("…")))
            assert re.fullmatch(pattern, output.strip(), re.S), output
        assert words == ["moltzap", "stop"]
        on_failure.pop_all()
