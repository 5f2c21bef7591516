"""Driving one version of MoltZap, the release or today's code, in a process of its own.

The fixtures `old` and `new` are each a `Version`. They share the test's folder as their home:

    def test_hello(old, new):
        router = new.router()
        alice, bob = old.agent("alice", router), new.agent("bob", router)
        alice.multicast("agent:bob", "Hello")
        assert bob.receive(timeout=30).item.message.sender == "agent:alice"

`alice` stands for an `aio` handle in the other process. It has the same methods, without `await`,
and keeps running between calls. Arguments travel as their `repr`, which suits public values,
paths and plain data. Results and errors come back as today's classes. A version makes one call at
a time, so ask with `send` and `result` if a member lives in the same process as its requester.
"""

import json
import os
import pickle
import subprocess
from pathlib import Path

PUPPET = Path(__file__).with_name("puppet.py")


class Remote:
    """Stands for an object that stays in a version's process, such as a handle or a delivery."""

    def __init__(self, version, number):
        self._version = version
        self._number = number

    def __repr__(self):
        return f"held[{self._number}]"

    def __getattr__(self, name):
        return self._version.eval(f"{self!r}.{name}")

    def __call__(self, *args, **options):
        return self._version.call(repr(self), *args, **options)


class Version:
    """The MoltZap that `python` imports, which must be the one under the folder `source`."""

    def __init__(self, python, source):
        self.python = python
        self.source = source
        self.home = None
        self._process = None
        self._waiting = False

    def router(self, store=None, port=0, **options):
        """A running router, which has `url`. Its store is `router.db` in the home by default."""
        return self.open("aio.serve_router", store or self.home / "router.db", port=port, **options)

    def register(self, name, router):
        return self.call("aio.register", name, router.url, home=self.home)

    def agent(self, name, router=None, **options):
        """An open endpoint. Given a router, it registers there first."""
        if router:
            self.register(name, router)
        return self.open("aio.open_endpoint", name, home=self.home, **options)

    def daemon(self, name, router=None):
        """A running `moltzapd`, which has `mcp_url` and `token`. Given a router, it registers."""
        if router:
            self.register(name, router)
        return self.open("aio.acquire_moltzapd_child", name, home=self.home)

    def client(self, daemon):
        """This version's handle on the agent in a daemon of either version."""
        return self.open("aio.acquire_harness_endpoint", daemon.mcp_url, token=daemon.token)

    def open(self, function, *args, **options):
        """Enter an async context manager. It is left by `close`, or when the test ends."""
        return self.eval(f"enter({function}(*{args!r}, **{options!r}))")

    def close(self, *handles):
        for handle in handles:
            self.call("leave", handle)

    def load(self, path):
        """Run a Python file in the process, so that later calls can use what it defines."""
        self.call("load", str(path))

    def call(self, function, *args, **options):
        return self.eval(f"{function}(*{args!r}, **{options!r})")

    def eval(self, source):
        """An expression's value, awaited if need be. It can use `aio` and the public names."""
        if self._process is None:
            self._start()
        self._waiting = True
        self._process.stdin.write(json.dumps(source).encode() + b"\n")
        self._process.stdin.flush()
        value, error = _Unpickler(self._process.stdout, self).load()
        self._waiting = False
        if error:
            raise error
        return value

    def spawn(self, *arguments, **options):
        """A further process of this version's Python, such as `-m moltzap_drivers status`.

        It has no way to the checkout: `-I` keeps the script's folder off the import path, and the
        folder and environment, which its own children inherit, lead nowhere either.
        """
        hidden = ("PYTHONPATH", "MOLTZAP_PROFILE")
        environment = {key: value for key, value in os.environ.items() if key not in hidden}
        environment["MOLTZAP_CONFIG_HOME"] = str(self.home)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [self.python, "-I", *arguments]
        return subprocess.Popen(command, cwd=self.home, env=environment, **(pipes | options))

    def kill(self):
        """`kill -9` the process, with all that is open in it. The next call starts another."""
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def reset(self):
        """Close all that a test has left open."""
        if self._waiting:  # a call was abandoned, and its reply would be taken for the next one's
            self.kill()
        elif self._process:
            self.call("leave_all")

    def _start(self):
        self._process = self.spawn(PUPPET)
        found = Path(self.eval("moltzap_proto.__file__")).resolve()
        assert found.is_relative_to(self.source.resolve()), f"{self.python} imports {found}"


class _Unpickler(pickle.Unpickler):
    def __init__(self, file, version):
        super().__init__(file)
        self._version = version

    def persistent_load(self, number):
        return Remote(self._version, number)
