"""One system's child processes, seen from the run that starts, questions and ends them."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .workload import DEADLINE

ROOT = Path(__file__).parents[3]
_QUIET = {
    "OTEL_SDK_DISABLED": "true",
    "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


class BenchmarkError(Exception):
    """Something could not be measured."""


class Child:
    def __init__(self, title, process):
        self._title = title
        self._process = process

    def read_line(self):
        if not select.select([self._process.stdout], [], [], DEADLINE)[0]:
            raise BenchmarkError(f"{self._title} said nothing for {DEADLINE} s")
        if not (line := self._process.stdout.readline()):
            raise BenchmarkError(f"{self._title} ended; its error is above")
        return line.decode().strip()

    def ask(self, name, **arguments):
        self.check_alive()
        self._process.stdin.write(json.dumps([name, arguments]).encode() + b"\n")
        self._process.stdin.flush()
        return json.loads(self.read_line())

    def check_alive(self):
        if self._process.poll() is not None:
            raise BenchmarkError(f"{self._title} ended; its error is above")

    def resident_mib(self):
        pages = Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20


class Rig(ExitStack):
    """Leaving it ends its processes and deletes their folder."""

    def __init__(self, title):
        super().__init__()
        self.title = title
        self.children = {}
        self.environment = {}
        self._expected = 0
        build = ROOT / "build"  # not /tmp, which may be in memory and make a sync free
        build.mkdir(exist_ok=True)
        self.folder = self.enter_context(tempfile.TemporaryDirectory(prefix="speed-", dir=build))

    def start(self, program, role, python=sys.executable, /, **arguments):
        """Start a role, and return the first line that it prints, which it does once ready."""
        process = self.enter_context(
            subprocess.Popen(
                [python, "-m", f"{__package__}.child", program, role, json.dumps(arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=ROOT,
                env=os.environ | _QUIET | {"MOLTZAP_CONFIG_HOME": self.folder} | self.environment,
                process_group=0,  # Ctrl-C is for the run, which ends its children in order
            )
        )
        self.callback(process.kill)
        self.children[role] = Child(f"the {role} of {self.title}", process)
        return self.children[role].read_line()

    def measure(self, task, **arguments):
        """The requester's reply, with each role's CPU milliseconds for one piece of the work.

        A reply that says how many items are `owed` to members is timed until they have them all.
        """
        before = self._cpu()
        reply = self.children["requester"].ask(task, **arguments)
        if "owed" in reply:
            finished = self._settle(reply["owed"])
            if "started" in reply:
                reply["seconds"] = finished - reply["started"]
                reply["rate"] = reply["done"] / reply["seconds"]
        used = {role: seconds - before[role] for role, seconds in self._cpu().items()}
        cpu = {role: 1000 * used[role] / reply["done"] for role in used}
        return reply | {"cpu": cpu, "all_cpu": sum(cpu.values())}

    def _cpu(self):
        return {role: child.ask("cpu") for role, child in self.children.items()}

    def _settle(self, owed):
        self._expected += owed
        until = time.monotonic() + DEADLINE
        while time.monotonic() < until:
            count, last = self.children["members"].ask("tally")
            if count == self._expected:
                return last
            if count > self._expected:
                break
            time.sleep(0.05)
        raise BenchmarkError(f"{self.title} delivered {count} items, not {self._expected}")
