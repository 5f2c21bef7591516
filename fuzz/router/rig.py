"""A router on a store in memory and a virtual clock, and websocket clients to talk to it."""

import itertools
import json
from types import SimpleNamespace

import wsproto
from wsproto import events

import moltzap_proto as proto
from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import codec


class Rig:
    """Runs a `RouterMachine` in place. Its disk and its network take no time."""

    def __init__(self, random, store=None, **options):
        self.now = 0.0
        self.clients = {}
        self.numbers = itertools.count(-1, -1)
        self._store = store or MemoryStore()
        self._replies = []
        self._machine = proto.RouterMachine(epoch=1.8e9, entropy=random.randbytes, **options)
        self._events = []
        self.feed(proto.Tick())

    def feed(self, event):
        """Handle an event, and all that follows from it without time passing."""
        self._events.append(event)
        if len(self._events) > 1:
            return  # a client is reacting to an action, and the loop below will get to it
        while self._events:
            self._machine.handle(self._events[0], self.now)
            for action in self._machine.take_actions():
                self._perform(action)
            self._events.pop(0)
            due = self._machine.next_deadline()
            if not self._events and due is not None and due <= self.now:
                self._events.append(proto.Tick())

    def wait(self, seconds, until=bool):
        end = self.now + seconds
        while not until():
            due = self._machine.next_deadline()
            if due is None or due > end:
                self.now = end
                return
            self.now = max(self.now, due)
            self.feed(proto.Tick())

    def ask(self, request):
        """Gives the reply to one of the operator's calls."""
        self.feed(proto.Call(next(self.numbers), request))
        return self._replies.pop().value

    def get(self, path):
        """Gives the status and the text of a page."""
        id, data = next(self.numbers), bytearray()
        self.clients[id] = SimpleNamespace(take=data.extend)
        self.feed(proto.Accepted(id))
        self.feed(proto.Received(id, f"GET {path} HTTP/1.1\r\nHost: router\r\n\r\n".encode()))
        self.feed(proto.Disconnected(id, "closed"))
        head, _, body = data.decode().partition("\r\n\r\n")
        return int(head.split()[1]), body

    def _perform(self, action):
        match action:
            case proto.Load() | proto.Scan() | proto.Commit() | proto.Transact():
                self.feed(self._store.execute(action))
            case proto.Write(connection, data):
                self.feed(proto.Drained(connection, len(data)))
                self.clients[connection].take(data)
            case proto.Close(connection):
                self.clients[connection].ended = True
            case proto.Reply():
                self._replies.append(action)
            case proto.Stopped():
                raise AssertionError(f"a client has stopped the router: {action}")


class Client:
    """One connection. It answers pings unless it is `mute`, and keeps all that it is sent."""

    def __init__(self, rig, target="/ws", headers=()):
        self.status = self.close_code = self.challenge = None
        self.ended = self.mute = False
        self.records = []
        self._rig = rig
        self._id = next(rig.numbers)
        self._calls = itertools.count(1)
        self._replies = {}
        self._socket = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        rig.clients[self._id] = self
        rig.feed(proto.Accepted(self._id))
        self.send(events.Request("router.invalid", target, extra_headers=list(headers)))

    @property
    def open(self):
        return not (self.ended or self.close_code)

    def send(self, event):
        if self.open:
            self._rig.feed(proto.Received(self._id, self._socket.send(event)))

    def hang_up(self):
        self.ended = True
        self._rig.feed(proto.Disconnected(self._id, "closed"))

    def call(self, method, params):
        """Gives the result, the reason of a refusal, or None if there is no reply."""
        id = next(self._calls)
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        self.send(events.TextMessage(codec.encode(request).decode()))
        self._rig.wait(600, until=lambda: id in self._replies or not self.open)
        reply = self._replies.pop(id, {})
        return reply["error"]["data"]["reason"] if "error" in reply else reply.get("result")

    def take(self, data):
        self._socket.receive_data(data)
        for event in self._socket.events():
            match event:
                case events.RejectConnection(status_code=status):
                    self.status = status
                case events.CloseConnection(code=code):
                    self.close_code = code
                case events.Ping() if not self.mute:
                    self.send(event.response())
                case events.TextMessage(data=text):
                    self._take_message(json.loads(text))

    def _take_message(self, message):
        if message.get("method") == "challenge":
            self.challenge = message["params"]
        elif message.get("method") == "feed":
            self.records += message["params"]["records"]
        else:
            self._replies[message.get("id")] = message
