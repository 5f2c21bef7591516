"""The least that a gather can cost: each post is sealed, signed, framed, stored and verified.

There is no protocol: no ordering, retries, deadlines, forms, inbox or handshake. Agents are
numbers, and the requester is 0.
"""

import hashlib
import json
import os
import selectors
import socket
import sqlite3
from collections import defaultdict
from functools import cache

import msgspec
from nacl import bindings
from wsproto.connection import CLIENT, SERVER, Connection
from wsproto.events import BytesMessage

from ..child import obey, say
from ..workload import ANSWER, TEXT, Laps

_REQUESTER = 0
_RECEIPT = b"\0"  # the router's word to an author that a post is stored
_SHARED_SECRET = b"s" * 32  # real agents derive one for each peer, once
_ANSWER = json.dumps(ANSWER).encode()


class Post(msgspec.Struct, array_like=True):
    author: int
    reader: int
    nonce: bytes
    key_hash: bytes
    wrapped_key: bytes
    sealed: bytes

    def plaintext(self):
        key = bindings.crypto_secretbox_open(self.wrapped_key, self.nonce, _SHARED_SECRET)
        decrypt = bindings.crypto_aead_xchacha20poly1305_ietf_decrypt
        return decrypt(self.sealed, None, self.nonce, key)


_decode = msgspec.msgpack.Decoder(Post).decode


@cache
def _key_pair(agent):
    return bindings.crypto_sign_seed_keypair(agent.to_bytes(32))


def _write_post(author, reader, plaintext):
    key, nonce = os.urandom(32), os.urandom(24)
    post = Post(
        author,
        reader,
        nonce,
        hashlib.sha256(key).digest(),
        bindings.crypto_secretbox(key, nonce, _SHARED_SECRET),
        bindings.crypto_aead_xchacha20poly1305_ietf_encrypt(plaintext, None, nonce, key),
    )
    return bindings.crypto_sign(msgspec.msgpack.encode(post), _key_pair(author)[1])


def _read_post(signed):
    post = _decode(signed[bindings.crypto_sign_BYTES :])
    bindings.crypto_sign_open(signed, _key_pair(post.author)[0])
    hashlib.sha256(signed).digest()  # its id
    return post


class Log:
    """Where MoltZap would sync, `keep` does. What can be fetched again needs only `note`."""

    def __init__(self, folder, owner, durability):
        path = os.path.join(folder, f"{owner}.sqlite")
        # The module's implicit BEGIN and COMMIT would be compiled anew each time.
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE posts (signed)")
        self._strongest = "FULL" if durability == "power" else "NORMAL"

    def keep(self, posts):
        self._append(posts, self._strongest)

    def note(self, posts):
        self._append(posts, "NORMAL")

    def _append(self, posts, synchronous):
        run = self._database.execute
        run(f"PRAGMA synchronous = {synchronous}")
        run("BEGIN")
        for signed in posts:
            run("INSERT INTO posts VALUES (?)", [signed])
        run("COMMIT")


class Wire:
    """Websocket frames on a blocking socket."""

    def __init__(self, sock, side):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.fileno = sock.fileno
        self._sock = sock
        self._websocket = Connection(side)
        self._pieces = []

    @classmethod
    def to_router(cls, port, agent):
        sock = socket.create_connection(("127.0.0.1", port))
        sock.sendall(agent.to_bytes(1))
        return cls(sock, CLIENT)

    def write(self, messages):
        self._sock.sendall(b"".join(map(self._websocket.send, map(BytesMessage, messages))))

    def read(self):
        if not (data := self._sock.recv(256 * 1024)):
            raise SystemExit
        self._websocket.receive_data(data)
        whole = []
        for frame in self._websocket.events():
            self._pieces.append(frame.data)
            if frame.message_finished:
                whole.append(b"".join(self._pieces))
                self._pieces.clear()
        return whole


def router(folder, durability, size):
    log, wires, readable = Log(folder, "router", durability), {}, selectors.DefaultSelector()
    with socket.create_server(("127.0.0.1", 0), backlog=size + 1) as listener:
        say(listener.getsockname()[1])
        while len(wires) <= size:
            sock = listener.accept()[0]
            agent = int.from_bytes(sock.recv(1))
            wires[agent] = Wire(sock, SERVER)
            readable.register(wires[agent], selectors.EVENT_READ)
    while ready := readable.select():
        batch, feeds = [], defaultdict(list)
        for entry, _ in ready:
            batch += entry.fileobj.read()
        for signed in batch:
            post = _read_post(signed)
            feeds[post.reader].append(signed)
            feeds[post.author].append(_RECEIPT)
        log.keep(batch)
        for agent, feed in feeds.items():
            wires[agent].write(feed)


def members(folder, durability, size, port):
    readable = selectors.DefaultSelector()
    for agent in range(1, size + 1):
        log = Log(folder, agent, durability)
        readable.register(Wire.to_router(port, agent), selectors.EVENT_READ, log)
    say("ready")
    while ready := readable.select():
        for entry, _ in ready:
            _serve(entry.fileobj, entry.data)


def _serve(wire, log):
    for message in wire.read():
        log.note([message])
        if message != _RECEIPT:
            request = _read_post(message)
            request.plaintext()
            answers = [_write_post(request.reader, request.author, _ANSWER)]
            log.keep(answers)
            wire.write(answers)


def requester(folder, durability, size, port):
    def gather(size, seconds):
        question, laps = TEXT.encode(), Laps(seconds)
        for _ in laps:
            requests = [_write_post(_REQUESTER, agent, question) for agent in range(1, size + 1)]
            log.keep(requests)
            wire.write(requests)
            missing = size
            while missing:
                feed = wire.read()
                posts = (_read_post(message) for message in feed if message != _RECEIPT)
                missing -= sum(post.plaintext() == _ANSWER for post in posts)
                log.note(feed)
        return laps.summary()

    log, wire = Log(folder, _REQUESTER, durability), Wire.to_router(port, _REQUESTER)
    obey(gather)
