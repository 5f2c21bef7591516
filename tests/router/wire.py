"""Speaking to a router without our own link code: the `websockets` package, and raw sockets."""

import base64
import hashlib
import http.client
import itertools
import json
import os
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from functools import cache
from urllib.parse import urlsplit

import pytest
from anyio.from_thread import start_blocking_portal
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from moltzap_drivers import MemoryStore, aio
from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.post import Draft, Head, seal
from tests.processes import MOLTZAP, environment

SOON = 30  # a bound for what should take milliseconds
UPGRADE = (
    b"GET /ws HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@contextmanager
def router(store=None, backend="asyncio", **options):
    """The URL of a router that runs on another thread."""
    serving = aio.serve_router(store or MemoryStore(), **{"port": 0, **options})
    with start_blocking_portal(backend) as portal, portal.wrap_async_context_manager(serving) as up:
        yield up.url


@contextmanager
def router_process(home, *arguments, port=0, stderr=None):
    """The `moltzap router` command as a process with a `url`. It is killed at the end."""
    command = [*MOLTZAP, "router", "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, env=environment(home), text=True
    ) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("ws"), "the router did not start"
            yield process
        finally:
            process.kill()


def command(home, *arguments):
    return subprocess.run(
        [*MOLTZAP, *map(str, arguments)], env=environment(home), capture_output=True, text=True
    )


def secret(name, variant=""):
    return hashlib.sha256(f"{name}/{variant}".encode()).digest()


@cache
def identity(name, variant=""):
    return Identity(name, secret(name, variant))


def b64(data):
    return base64.b64encode(data).decode()


def proof(challenge, who):
    name = who.name.encode().ljust(32, b"\0")
    nonce, router_id = base64.b64decode(challenge["nonce"]), challenge["routerId"].encode()
    return b64(who.sign(b"moltzap/1/proof\0" + nonce + name + router_id))


def post(author, members, body=b"x", *, readers=None, signer=None):
    cards = [identity(name).card for name in sorted(members)]
    wrapped = cards if readers is None else [identity(name).card for name in sorted(readers)]
    draft = Draft(conversation_id(cards), Head(), wrapped, body)
    return b64(seal(draft, signer or identity(author), os.urandom).encoded)


class Client:
    """One connection, which keeps the records that it is pushed."""

    def __init__(self, url, **options):
        self.websocket = connect(url, proxy=None, max_size=None, **options).__enter__()
        self.records = []
        self._ids = itertools.count(1)
        self.challenge = self.read()["params"]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.websocket.close_timeout = 0
        self.websocket.close()

    def read(self):
        message = json.loads(self.websocket.recv(SOON))
        if message.get("method") == "feed":
            self.records += message["params"]["records"]
        return message

    def send(self, method, **params):
        call = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        self.websocket.send(json.dumps(call))

    def reply(self):
        while "id" not in (message := self.read()):
            pass
        return message

    def call(self, method, **params):
        """The result, or the reason for the refusal."""
        self.send(method, **params)
        reply = self.reply()
        return reply["result"] if "result" in reply else reply["error"]["data"]["reason"]

    def register(self, who, **params):
        claim = {"version": 1, "card": b64(who.card.encoded), "proof": proof(self.challenge, who)}
        return self.call("register", **claim | params)

    def hello(self, who, **params):
        claim = {"version": 1, "name": who.name, "proof": proof(self.challenge, who)}
        return self.call("hello", **claim | params)

    def posts(self):
        """Every post in the feed up to now."""
        assert "time" in self.call("sync")
        return [record["post"] for record in self.records]

    def ending(self):
        """The code and the reason with which the router closes."""
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                self.read()
        return closed.value.rcvd.code, closed.value.rcvd.reason


def register(url, name, **params):
    with Client(url) as client:
        return client.register(identity(name), **params)


@contextmanager
def agent(url, name, **options):
    with Client(url, **options) as client:
        assert client.register(identity(name)) == {}
        client.time = client.hello(identity(name))["time"]
        yield client


def raw(url):
    parts = urlsplit(url)
    return socket.create_connection((parts.hostname, parts.port), SOON)


def exchange(url, data):
    """All that the router says to these bytes before it hangs up."""
    with raw(url) as sock:
        sock.sendall(data)
        return b"".join(iter(lambda: sock.recv(1 << 16), b""))


def get(url, path, method="GET"):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=SOON)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metrics(url):
    lines = [line for line in get(url, "/metrics")[1].splitlines() if not line.startswith("#")]
    return {name.removeprefix("moltzap_"): float(value) for name, value in map(str.split, lines)}


def eventually(condition):
    deadline = time.monotonic() + SOON
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
