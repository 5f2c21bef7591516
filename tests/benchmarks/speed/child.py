"""The inside of a child process: `python -m tests.benchmarks.speed.child PROGRAM ROLE JSON`.

Orders come on standard input and replies go to standard output, as lines of JSON. The end of the
input ends the process, so it cannot outlive the run even when the run is killed.
"""

import asyncio
import importlib
import inspect
import json
import os
import queue
import resource
import sys
import threading
import time

from .sampler import Sampler

_orders = queue.SimpleQueue()


class Tally:
    """How many items the members have dealt with, and when the last one was."""

    count = 0
    last = 0.0

    def add(self):
        self.last = time.monotonic()
        self.count += 1

    def read(self):
        return self.count, self.last


tally = Tally()


def say(value):
    print(json.dumps(value), flush=True)


def obey(*tasks):
    """Say that all is ready, then run the task that each order names."""
    say("ready")
    while True:
        say(_start(tasks, _orders.get()))


async def obey_async(*tasks, in_thread=asyncio.to_thread):
    say("ready")
    while True:
        say(await _start(tasks, await in_thread(_orders.get)))


def _start(tasks, order):
    name, arguments = order
    return {task.__name__: task for task in tasks}[name](**arguments)


def _listen(sampler):
    """Answer questions about the process here, so that its role need not stop for them."""
    questions = {
        "cpu": time.process_time,
        "tally": tally.read,
        "start_profile": sampler.start,
        "end_profile": sampler.stop,
    }
    try:
        with open(0, closefd=False) as lines:  # a lock held on sys.stdin would abort an exit
            for name, arguments in map(json.loads, lines):
                if name in questions:
                    say(questions[name]())
                else:
                    _orders.put((name, arguments))
    finally:
        os._exit(0)


def main(program, role, arguments):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))  # 255 stores and sockets
    threading.Thread(target=_listen, args=[Sampler()], daemon=True).start()
    if library := os.environ.get("SPEED_LIBRARY"):  # an earlier commit's code, in place of today's
        sys.path.insert(0, library)
    module = importlib.import_module(f"{__package__}.programs.{program}")
    running = getattr(module, role)(**json.loads(arguments))
    if inspect.iscoroutine(running):
        asyncio.run(running)


if __name__ == "__main__":
    from . import child  # the copy that programs import

    child.main(*sys.argv[1:])
