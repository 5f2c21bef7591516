"""The tutorial and the README work as they are printed, and their commands print what they show.

The word after a block's language names the file to save it as, or the terminal to type it in. In a
command's output, … stands for any text.
"""

import re
import shlex
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.chat_server import chat_server
from tests.processes import MOLTZAP, ThreadRouter, child

ROOT = Path(__file__).parents[2]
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


def stop_daemons(homes):
    for home in set(homes.values()):
        for log in Path(home).glob("profiles/*/daemon.log"):
            run([*MOLTZAP, "stop", "--profile", log.parent.name], home)


def choose_steel(messages):
    return '{"action": "accept", "content": {"answer": "steel"}}'


@pytest.mark.timeout(300)
@pytest.mark.parametrize("path", ["docs/tutorial.md", "README.md"])
def test_a_reader_follows_the_page(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # a new user has none of ours
    homes, serving, compared = defaultdict(lambda: "home"), {}, 0
    with ThreadRouter(tmp_path) as router, chat_server(choose_steel) as model, ExitStack() as stack:
        stack.callback(stop_daemons, homes)
        page = (ROOT / path).read_text("utf-8").replace("ws://127.0.0.1:7411", router.url)
        for terminal, words, shown in steps(page.replace("http://127.0.0.1:8080/v1", model.url)):
            if words[0] == "export":
                homes[terminal] = words[1].removeprefix("MOLTZAP_CONFIG_HOME=")
                continue
            command, home = PROGRAMS[words[0]] + words[1:], homes[terminal]
            if words[:2] == ["moltzap", "run"]:
                serving[terminal] = stack.enter_context(child(command, home))
                continue
            if process := serving.pop(terminal, None):  # the reader needs this terminal again
                process.send_signal(signal.SIGINT)
                assert process.wait(30) == 0
            output = run(command, home)
            if shown:
                pattern = ".*".join(map(re.escape, shown.strip().split("…")))
                assert re.fullmatch(pattern, output.strip(), re.S), output
                compared += 1
    assert compared >= 2
