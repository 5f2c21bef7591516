"""Real machines joined in memory, on a virtual clock."""

import itertools
import json
import random

import h11

import moltzap_proto as proto
from moltzap_drivers import MemoryStore
from moltzap_proto import calls

TOKEN = "open-sesame"
DAEMON_PORT = 2
URL = f"http://127.0.0.1:{DAEMON_PORT}/mcp"
_ROUTER = "ws://127.0.0.1:1"


class Node:
    def __init__(self, board, machine, store):
        self.board, self.machine, self.store = board, machine, store
        self.links, self.replies = {}, {}
        self.frozen = False
        self.backlog = []
        self.accepted = itertools.count(-1, -1)

    def feed(self, event):
        self.backlog.append(event)

    def step(self):
        """Returns whether anything happened."""
        if self.frozen:
            return False
        events, self.backlog = self.backlog, []
        deadline = self.machine.next_deadline()
        if deadline is not None and deadline <= self.board.now:
            events.append(proto.Tick())
        for event in events:
            self.machine.handle(event, self.board.now)
        actions = self.machine.take_actions()
        for action in actions:
            self.perform(action)
        return bool(events or actions)

    def perform(self, action):
        match action:
            case proto.Load() | proto.Scan() | proto.Commit() | proto.Transact():
                self.feed(self.store.execute(action))
            case proto.Reply():
                self.replies[action.call] = action
            case proto.Connect() if server := self.board.ports.get(action.port):
                self.links[action.connection] = server, server.accept(self, action.connection)
                self.feed(proto.Connected(action.connection))
            case proto.Connect():
                self.feed(proto.Disconnected(action.connection, "refused"))
            case proto.Write() if action.connection in self.links:
                other, id = self.links[action.connection]
                other.feed(proto.Received(id, action.data))
                self.feed(proto.Drained(action.connection, len(action.data)))
            case proto.Close():
                self.hang_up(action.connection)

    def accept(self, other, theirs):
        id = next(self.accepted)
        self.links[id] = other, theirs
        self.feed(proto.Accepted(id))
        return id

    def hang_up(self, connection):
        if link := self.links.pop(connection, None):
            link[0].links.pop(link[1], None)
            link[0].feed(proto.Disconnected(link[1], "closed"))

    def kill(self):
        self.board.nodes.remove(self)
        self.board.ports = {port: n for port, n in self.board.ports.items() if n is not self}
        for connection in list(self.links):
            self.hang_up(connection)

    def start(self, request):
        id = next(self.board.ids)
        self.feed(proto.Call(id, request))
        return id

    def finish(self, id, within=120):
        self.board.run(within, until=lambda: id in self.replies)
        reply = self.replies[id]
        if reply.error:
            raise reply.error
        return reply.value

    def call(self, request):
        return self.finish(self.start(request))

    def say(self, to, text):
        return self.call(calls.Send(proto.SendInput(to, text)))


class Socket:
    """A connection whose bytes a test writes and reads itself."""

    def __init__(self, server):
        self.server, self.links = server, {}
        self.id = server.accept(self, 0)
        self.data, self.closed = b"", False

    def feed(self, event):
        if isinstance(event, proto.Received):
            self.data += event.data
        else:
            self.closed = True

    def write(self, data):
        self.server.feed(proto.Received(self.id, data))
        self.server.board.run(0)
        return self

    def close(self):
        del self.server.links[self.id]
        self.server.feed(proto.Disconnected(self.id, "closed"))
        self.server.board.run(0)

    def post(self, message, line="POST /mcp", **changes):
        return self.write(http(message, line, **changes))

    def response(self):
        """The next response's status, headers and JSON."""
        reader = h11.Connection(h11.CLIENT)
        reader.send(h11.Request(method="POST", target="/", headers=[("Host", "x")]))
        reader.receive_data(self.data)
        head, body = reader.next_event(), b""
        while isinstance(event := reader.next_event(), h11.Data):
            body += event.data
        self.data = reader.trailing_data[0]
        headers = {name.decode(): value.decode() for name, value in head.headers}
        return head.status_code, headers, json.loads(body) if body else None

    def lines(self):
        data, self.data = self.data, b""
        return [json.loads(line) for line in data.splitlines()]


def http(message, line="POST /mcp", **changes):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    headers = {
        "Host": "127.0.0.1:2",
        "Authorization": f"Bearer {TOKEN}",
        "Content_Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "Content_Length": len(body),
    } | changes
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items() if v is not None]
    return f"{line} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool_call(name, id=1, **arguments):
    return request("tools/call", id, name=name, arguments=arguments)


class Switchboard:
    def __init__(self):
        self.now = 0.0
        self.ids = itertools.count(1)
        self.entropy = random.Random(5).randbytes
        self.nodes, self.ports, self.profiles = [], {}, {}
        self.ports[1] = self.add(proto.RouterMachine(epoch=1.7e9, entropy=self.entropy))

    def add(self, machine, store=None):
        self.nodes.append(Node(self, machine, store or MemoryStore()))
        return self.nodes[-1]

    def register(self, name):
        if name not in self.profiles:
            secret, registrar = self.entropy(32), proto.RegistrationMachine(entropy=self.entropy)
            node = self.add(registrar)
            router_id = node.call(calls.Register(name, secret, _ROUTER))
            node.kill()
            profile = {"name": name, "secret": secret, "router_id": router_id}
            profile |= {"server_url": _ROUTER, "epoch": 1.7e9, "entropy": self.entropy}
            self.profiles[name] = profile, MemoryStore()
        return self.profiles[name]

    def endpoint(self, name, **options):
        profile, store = self.register(name)
        return self.add(proto.EndpointMachine(**profile, **options), store)

    def daemon(self, name, token=TOKEN, **options):
        profile, store = self.register(name)
        machine = proto.DaemonMachine(token=token, **profile, **options)
        self.ports[DAEMON_PORT] = self.add(machine, store)
        self.run(0)
        return self.ports[DAEMON_PORT]

    def client(self, token=TOKEN, **options):
        client = self.add(
            proto.McpClientMachine(url=URL, token=token, entropy=self.entropy, **options)
        )
        client.call(calls.Attach())
        return client

    def step(self):
        return any([node.step() for node in list(self.nodes)])  # noqa: C419

    def run(self, seconds, until=lambda: False):
        end = self.now + seconds
        while True:
            while self.step():
                pass
            if until() or self.now >= end:
                return
            deadlines = [node.machine.next_deadline() for node in self.nodes if not node.frozen]
            self.now = min([end, *(deadline for deadline in deadlines if deadline is not None)])
