"""One machine with a memory store and one connection, whose other end the fuzzer plays."""

from random import Random

import wsproto

import moltzap_proto as proto
from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import codec
from moltzap_proto.link import messages
from moltzap_proto.posts.body import Body, Terms
from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.post import Draft, Head, Sealed, post_id, seal
from moltzap_proto.posts.record import Record, next_head
from moltzap_proto.schema.endpoint import SCHEMA
from moltzap_proto.schema.migration import MARK
from moltzap_sim.world.frames import frame

NOW = 1_800_000_000_000
ROUTER_ID = "rtr_" + "A" * 22
SECRETS = {name: name.encode().ljust(32) for name in ("alice", "bob", "carol")}
AGENTS = {name: Identity(name, secret) for name, secret in SECRETS.items()}
DIRECT = [AGENTS["alice"].card, AGENTS["bob"].card]
GROUP = [agent.card for agent in AGENTS.values()]
FORM = {"type": "object", "properties": {"day": {"type": "string", "enum": ["mon", "tue"]}}}
CHALLENGE = messages.Challenge(ROUTER_ID, bytes(32), [1])
MESSAGE = codec.encode(Body([proto.TextPart("hello"), proto.DataPart({"n": [1.5, None]})]))
ALL_GATHER = codec.encode(Body([proto.TextPart("day?")], Terms("all_gather", NOW + 9, FORM, 99)))
GATHER = codec.encode(Body([proto.TextPart("day?")], Terms("gather", NOW + 9, FORM, 99, bytes(16))))


class Bench:
    """Runs one machine in place, and keeps what it writes and replies."""

    def __init__(self, machine: proto.Machine, connection: int) -> None:
        self.machine = machine
        self.connection = connection
        self.store = MemoryStore()
        self.written = bytearray()
        self.replies: list[proto.Reply] = []
        self.now = 0.0

    def handle(self, event: proto.Event) -> None:
        self.machine.handle(event, self.now)
        while actions := self.machine.take_actions():
            for action in actions:
                match action:
                    case proto.Load() | proto.Scan() | proto.Commit() | proto.Transact():
                        self.machine.handle(self.store.execute(action), self.now)
                    case proto.Write():
                        self.written += action.data
                        self.machine.handle(
                            proto.Drained(action.connection, len(action.data)), self.now
                        )
                    case proto.Reply():
                        self.replies.append(action)
                    case proto.Stopped():
                        raise AssertionError(f"a peer's bytes stopped the machine: {action}")

    def receive(self, data: bytes) -> None:
        self.handle(proto.Received(self.connection, data))

    def receive_messages(self, lines: bytes) -> None:
        for line in lines.decode(errors="replace").encode().split(b"\n"):
            self.receive(frame(line, from_agent=self.connection < 0))

    def call(self, request: object):
        self.replies.clear()
        self.handle(proto.Call(id(request), request))
        self.handle(proto.Tick())
        for _ in range(20):  # a first read gives the router some time to answer
            if not self.replies:
                self.wait(2)
        (reply,) = self.replies
        assert reply.error is None, reply
        return reply.value

    def wait(self, seconds: float = 60) -> None:
        self.now += seconds
        self.handle(proto.Tick())


def alice(stage: int = 3, kind=proto.EndpointMachine) -> Bench:
    """An endpoint that has dialled (0), got its websocket (1), said hello (2), or is online."""
    machine = kind(
        name="alice",
        secret=SECRETS["alice"],
        server_url="ws://router.invalid/ws",
        router_id=ROUTER_ID,
        epoch=NOW / 1000,
        entropy=Random(0).randbytes,
    )
    bench = Bench(machine, 1)
    # With an empty store it would show nothing until a router had answered its first sync.
    mark = SCHEMA.new_mark(f"alice ({AGENTS['alice'].card.agent_id}) at {ROUTER_ID}")
    bench.store.execute(proto.Commit({MARK.prefix: MARK.encode(mark)}, sync=False))
    bench.handle(proto.Tick())
    bench.handle(proto.Connected(1))
    if stage > 0:
        server = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        server.receive_data(bytes(bench.written))
        bench.receive(server.send(wsproto.events.AcceptConnection()))
    if stage > 1:
        bench.receive_messages(messages.notification("challenge", CHALLENGE))
    if stage > 2:
        bench.receive_messages(messages.reply(1, messages.Time(NOW)))
    return bench


def sealed(author: str, cards: list, body: bytes, **changes) -> Sealed:
    fields = {"conversation": conversation_id(cards), "seen": Head(), "readers": cards}
    return seal(Draft(body=body, **fields | changes), AGENTS[author], Random(body).randbytes)


def feed(cards: list, posts: list[bytes]) -> bytes:
    """The notification that brings these posts as a conversation's first."""
    head, records = Head(), []
    for post in posts:
        head = next_head(head, NOW, post_id(post))
        members = None if records else [card.encoded for card in cards]
        records.append(Record(conversation_id(cards), head.sequence, NOW, head.hash, post, members))
    return messages.notification("feed", messages.Feed(0, records))


def show_everything(bench: Bench) -> None:
    """Whatever got in must also come out, as JSON and as a model's text."""
    for delivery in bench.call(proto.calls.ReadInbox()):
        codec.encode(delivery)
        proto.render_item(delivery.item, "Answer.").encode()
    codec.encode(bench.call(proto.calls.ReadStatus()))
