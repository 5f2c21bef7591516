"""A flooder is slowed and a stalled agent is held, at no cost to others. Time is virtual here."""

import json
import math
import os

import pytest

import moltzap_proto as proto
from moltzap_drivers import MemoryStore
from tests.router.wire import UPGRADE, b64, identity, post, proof


class Bench:
    """A router machine whose store and network take no time."""

    def __init__(self, **limits):
        self.machine = proto.RouterMachine(epoch=0, entropy=os.urandom, heartbeat=None, **limits)
        self.store = MemoryStore()
        self.now = 0.0
        self.peers = {}
        self.storage = []
        self.give(proto.Tick())

    def give(self, event):
        self.machine.handle(event, self.now)
        while actions := self.machine.take_actions():
            for action in actions:
                match action:
                    case proto.Write():
                        self.peers[action.connection].on_write(action.data)
                    case proto.PauseReading() | proto.ResumeReading():
                        self.peers[action.connection].paused = type(action) is proto.PauseReading
                    case proto.Load() | proto.Scan() | proto.Transact():
                        self.storage.append(action)
                        self.machine.handle(self.store.execute(action), self.now)

    def run(self, seconds):
        end = self.now + seconds
        while True:
            for peer in self.peers.values():
                peer.transmit()
            if (deadline := self.machine.next_deadline()) is None or deadline > end:
                break
            self.now = max(self.now, deadline)
            self.give(proto.Tick())
        self.now = end


class Peer:
    """An agent's end of a connection. While `stalled`, it takes nothing from the router."""

    def __init__(self, bench, name):
        self.bench, self.id = bench, -1 - len(bench.peers)
        self.paused = self.stalled = False
        self.unsent, self.unread = bytearray(), bytearray()
        self.messages = []
        bench.peers[self.id] = self
        bench.give(proto.Accepted(self.id))
        bench.give(proto.Received(self.id, UPGRADE))
        who = identity(name)
        signed = proof(self.messages[0]["params"], who)
        self.call("register", version=1, card=b64(who.card.encoded), proof=signed)
        self.call("hello", version=1, name=name, proof=signed)
        self.transmit()
        del self.messages[:3]

    @property
    def replies(self):
        return [message["result"] for message in self.messages if "id" in message]

    @property
    def posts(self):
        feeds = [message["params"] for message in self.messages if "id" not in message]
        return [record["post"] for feed in feeds for record in feed["records"]]

    def call(self, method, **params):
        data = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        data = data.ljust(126)
        size = (
            b"\xfe" + len(data).to_bytes(2)
            if len(data) < 65536
            else b"\xff" + len(data).to_bytes(8)
        )
        self.unsent += b"\x81" + size + bytes(4) + data

    def transmit(self):
        while self.unsent and not self.paused:
            data = bytes(self.unsent[:65536])
            del self.unsent[:65536]
            self.bench.give(proto.Received(self.id, data))

    def on_write(self, data):
        self.unread += data
        if not self.stalled:
            self.read()

    def read(self):
        data, self.unread = bytes(self.unread), bytearray()
        self.bench.machine.handle(proto.Drained(self.id, len(data)), self.bench.now)
        at = data.index(b"\r\n\r\n") + 4 if data.startswith(b"HTTP") else 0
        while at < len(data):
            extra = {126: 2, 127: 8}.get(data[at + 1], 0)
            start = at + 2 + extra
            end = start + (int.from_bytes(data[at + 2 : start]) if extra else data[at + 1])
            if data[at] == 0x81:
                self.messages.append(json.loads(data[start:end]))
            at = end


def posts(count, author="eve", others=("bob",), size=1):
    return [post(author, [author, *others], bytes(size)) for _ in range(count)]


def test_a_flooder_is_confirmed_later_in_order_and_never_refused():
    bench = Bench(post_rate=20)
    eve, alice, bob = (Peer(bench, name) for name in ("eve", "alice", "bob"))
    flood = posts(500)
    eve.call("append", posts=flood[:250])
    eve.call("append", posts=flood[250:])
    bench.run(0)
    burst = len(bob.posts)
    assert burst == pytest.approx(20, abs=1)  # a second's worth, saved up
    bench.run(5)
    assert (len(bob.posts), eve.replies) == (pytest.approx(burst + 100, abs=1), [])
    alice.call("append", posts=posts(1, "alice"))
    alice.transmit()
    assert alice.replies == [{}]
    bench.run(20)
    assert (eve.replies, eve.posts) == ([{}, {}], flood)


def test_a_burst_lets_other_connections_in_between():
    bench = Bench(post_rate=200)
    eve, alice, bob = (Peer(bench, name) for name in ("eve", "alice", "bob"))
    eve.call("append", posts=posts(100))
    alice.call("append", posts=(quiet := posts(1, "alice")))
    bench.run(0)
    assert len(bob.posts) == 101
    assert bob.posts.index(quiet[0]) <= 16


def test_reconnecting_clears_no_debt():
    bench = Bench(post_rate=10)
    bob = Peer(bench, "bob")
    for _ in range(3):
        Peer(bench, "eve").call("append", posts=posts(60))
        bench.run(1)
    assert len(bob.posts) == pytest.approx(10 + 30, abs=2)


@pytest.mark.parametrize(("members", "size", "units"), [(2, 40 << 10, 11), (32, 1, 3)])
def test_large_posts_and_large_groups_count_for_more(members, size, units):
    bench = Bench(post_rate=6)
    others = [f"agent-{number}" for number in range(members - 1)]
    eve, *_ = (Peer(bench, name) for name in ("eve", *others))
    for sent in posts(30, others=others, size=size):
        eve.call("append", posts=[sent])
    bench.run(5)
    assert len(eve.replies) == pytest.approx(36 / units, abs=1)


def test_padding_counts_as_much_as_posts():
    bench = Bench(post_rate=6)
    eve = Peer(bench, "eve")
    for _ in range(30):
        eve.call("append", posts=[], padding=" " * (40 << 10))
    bench.run(5)
    assert len(eve.replies) == pytest.approx(36 / 11, abs=1)


@pytest.mark.parametrize("flood", ["append", "sync", "ping"])
def test_the_router_stops_reading_a_flood(flood):
    bench = Bench(post_rate=10)
    eve, _ = Peer(bench, "eve"), Peer(bench, "bob")
    params = {"posts": posts(1)} if flood == "append" else {}
    if flood == "ping":
        eve.unsent += b"\x89\x80\0\0\0\0" * 500_000
    while len(eve.unsent) < 3_000_000:
        eve.call(flood, **params)
    before = len(eve.unsent)
    bench.run(10)
    assert eve.paused
    assert before - len(eve.unsent) <= 1 << 20


def test_a_stalled_reader_is_owed_little_and_later_gets_everything():
    bench = Bench()
    eve, bob = Peer(bench, "eve"), Peer(bench, "bob")
    bob.stalled = True
    sent = posts(40, size=200_000)
    for each in sent:
        eve.call("append", posts=[each])
    bench.run(60)
    assert len(eve.replies) == 40
    assert len(bob.unread) < 1 << 20
    bob.stalled = False
    bob.read()
    bench.give(proto.Tick())
    assert bob.posts == sent


def test_small_calls_with_large_replies_do_not_pile_up():
    bench = Bench()
    names = [f"agent-{number}" for number in range(100)]
    eve, *_ = (Peer(bench, name) for name in ("eve", *names))
    eve.stalled = True
    for _ in range(500):
        eve.call("agents")
        eve.call("lookup", names=names)
    bench.run(60)
    assert 2 << 20 < len(eve.unread) < (2 << 20) + 30_000
    eve.stalled = False
    eve.read()
    bench.give(proto.Tick())
    bench.run(0)
    assert len(eve.replies) == 1000


def test_alone_a_router_spends_one_commit_on_an_append_or_a_hello_and_none_on_idling():
    bench = Bench(post_rate=math.inf)
    eve, _ = Peer(bench, "eve"), Peer(bench, "bob")
    eve.call("append", posts=posts(1))
    bench.run(1)
    bench.storage.clear()
    eve.call("append", posts=posts(50))
    bench.run(3600)
    assert list(map(type, bench.storage)) == [proto.Transact]
    Peer(bench, "bob")
    assert list(map(type, bench.storage[1:])).count(proto.Transact) == 1  # it stores the time told
