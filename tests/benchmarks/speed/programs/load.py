"""Many agents that keep routers as busy as they can, and use little CPU themselves.

Real endpoints would take most of the machine. These seal their posts beforehand, store nothing,
and only count what comes back. Each has one post in flight, to the next agent.
"""

import os
import selectors
import socket
import time
from urllib.parse import urlsplit

from wsproto import ConnectionType, WSConnection, events

from moltzap_proto import codec
from moltzap_proto.link import messages
from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.post import Draft, Head, seal

from ..child import obey
from ..workload import DEADLINE, TEXT, names

_REPLY, _RECORD = b'"result":{}', b'"sequence":'  # A reply with a rejection is never counted.


class Agent:
    def __init__(self, name, url):
        self.identity = me = Identity(name, os.urandom(32))
        self.appends = []
        self._tail = b""
        place = urlsplit(url)
        self.socket = socket.create_connection((place.hostname, place.port), DEADLINE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link = WSConnection(ConnectionType.CLIENT)
        self.socket.sendall(self._link.send(events.Request(place.netloc, place.path)))
        proof = me.sign(codec.decode_as(self._read().params, messages.Challenge).statement(name))
        for method, params in (
            ("register", messages.RegisterParams(2, me.card.encoded, proof)),
            ("hello", messages.Hello(2, name, proof)),
        ):
            self.socket.sendall(self._frame(method, params))
            refusal = self._read().error
            assert not refusal, refusal

    def prepare(self, reader, count):
        cards = sorted([self.identity.card, reader.identity.card], key=lambda card: card.name)
        draft = Draft(conversation_id(cards), Head(), cards, TEXT.encode())
        for _ in range(count):
            post = seal(draft, self.identity, os.urandom).encoded
            self.appends.append(self._frame("append", messages.Append([post])))

    def send_next(self):
        if self.appends:
            self.socket.sendall(self.appends.pop())

    def take(self):
        """Read what has come, answer each reply with a post, and count replies and records."""
        data = self.socket.recv(1 << 16)
        assert data, "the router hung up"
        data = self._tail + data
        self._tail = data[1 - len(_REPLY) :]  # too short to be counted again
        if replies := data.count(_REPLY):
            self.send_next()
        return replies + data.count(_RECORD)

    def _frame(self, method, params):
        return self._link.send(events.TextMessage(messages.request(1, method, params).decode()))

    def _read(self):
        text = ""
        while True:
            for event in self._link.events():
                if isinstance(event, events.TextMessage):
                    text += event.data
                    if event.message_finished:
                        return messages.decode_envelope(text.encode())
            self._link.receive_data(self.socket.recv(1 << 16) or None)


def requester(urls, size):
    """With two routers, every post goes from an agent of one to an agent of the other."""
    agents, selector = [], selectors.DefaultSelector()

    def prepare(each):
        for number, name in enumerate(names(size) if not agents else ()):
            agents.append(agent := Agent(name, urls[number % len(urls)]))
            selector.register(agent.socket, selectors.EVENT_READ, agent)
        for number, agent in enumerate(agents):
            agent.prepare(agents[number - 1], each)

    def post():
        posts = sum(len(agent.appends) for agent in agents)
        owed, started = 3 * posts, time.perf_counter()  # a reply, and a record for both members
        for agent in agents:
            agent.send_next()
        while owed:
            ready = selector.select(DEADLINE)
            assert ready, f"{owed} replies and records never came"
            owed -= sum(key.data.take() for key, _ in ready)
        return {"done": posts, "rate": posts / (time.perf_counter() - started)}

    obey(prepare, post)
