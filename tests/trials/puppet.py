"""The program at the far end of `versions.Version`: it evaluates what a trial sends it.

The release runs this file too, so it may use only the release's public names. Each request is a
line that holds a Python expression, and each reply is a pickle. Handles live on an event loop in
another thread, so agents and routers keep working between requests.
"""

import inspect
import json
import pickle
import runpy
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path

import msgspec
from anyio.from_thread import start_blocking_portal

import moltzap_drivers
import moltzap_proto
from moltzap_drivers import aio

held = []  # the objects that the trial knows only by their place in this list
opened = {}  # what closes each open handle, by the handle's id


class Pickler(pickle.Pickler):
    """Copies values, and keeps everything else here for the trial to refer to."""

    def persistent_id(self, value):
        copied = isinstance(value, msgspec.Struct | BaseException | Path | type)
        if inspect.ismethod(value) or not (copied or type(value).__module__ == "builtins"):
            held.append(value)
            return len(held) - 1
        return None


def enter(manager):
    stack = ExitStack()
    handle = stack.enter_context(portal.wrap_async_context_manager(manager))
    opened[id(handle)] = stack
    return handle


def leave(handle):
    opened.pop(id(handle)).close()


def leave_all():
    with ExitStack() as stack:
        for each in opened.values():
            stack.push(each)
        opened.clear()


def load(path):
    names.update({name: value for name, value in runpy.run_path(path).items() if name[0] != "_"})


def evaluate(source):
    async def finish():
        return await value

    try:
        value = eval(source, names)
        return (portal.call(finish) if inspect.isawaitable(value) else value), None
    except Exception as error:
        error.add_note(f"In {sys.executable}, {source[:200]}:\n{traceback.format_exc()}")
        return None, error


names = {
    **{name: getattr(moltzap_drivers, name) for name in moltzap_drivers.__all__},
    **{name: getattr(moltzap_proto, name) for name in moltzap_proto.__all__},
    **{each.__name__: each for each in (moltzap_proto, enter, leave, leave_all, load)},
    "aio": aio,
    "held": held,
    "PosixPath": Path,
}

if __name__ == "__main__":
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    with start_blocking_portal() as portal:
        for line in sys.stdin:
            Pickler(replies).dump(evaluate(json.loads(line)))
            replies.flush()
        leave_all()
