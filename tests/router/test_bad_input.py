"""Bad input gets a clear error and ends its own connection. Nobody else notices."""

import base64
import itertools
import json
import re
from contextlib import suppress

import pytest
from websockets import ConnectionClosed

from moltzap_drivers import MemoryStore
from moltzap_proto import StoreError
from tests.router.wire import (
    UPGRADE,
    Client,
    agent,
    b64,
    eventually,
    get,
    identity,
    post,
    proof,
    raw,
    register,
    router,
)

PAIR = ["alice", "bob"]


@pytest.fixture(scope="module")
def bystanders():
    with router() as url, agent(url, "yan") as yan, agent(url, "zoe") as zoe:
        assert [register(url, name) for name in ("alice", "bob", "eve")] == [{}] * 3
        yield url, yan, zoe


@pytest.fixture
def url(bystanders):
    """After each test, two agents who were connected all along still reach each other."""
    url, yan, zoe = bystanders
    before = zoe.posts()
    yield url
    sent = post("yan", ["yan", "zoe"])
    assert yan.call("append", posts=[sent]) == {}
    assert zoe.posts() == [*before, sent]


def read_until(sock, pattern):
    data = b""
    while not (match := re.search(pattern, data, re.DOTALL)):
        chunk = sock.recv(1 << 16)
        assert chunk, f"the router hung up after {data!r}"
        data += chunk
    return match


def frame(first, payload=b""):
    return bytes([first, 0x80 | len(payload)]) + bytes(4) + payload


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        (b"\x16\x03\x01\x02\x00\x01", 400, "bad HTTP request"),
        (b"hello there\r\n\r\n", 400, "bad HTTP request"),
        (b"GET /ws HTTP/1.1\r\n\r\n", 400, "Host"),
        (b"GET /ws HTTP/1.1\r\nX: " + b"y" * 100_000, 431, "too long"),
        (b"GET /<script> HTTP/1.1\r\nHost: x\r\n\r\n", 404, "is at /ws"),
        (b"GET /ws HTTP/1.1\r\nHost: x\r\n\r\n", 400, "not a websocket upgrade"),
        (UPGRADE.replace(b"GET", b"POST"), 405, "must be GET"),
        (UPGRADE.replace(b"n: 13", b"n: 8"), 400, "Sec-WebSocket-Version"),
        (UPGRADE.replace(b"WebSocket-Key", b"Other"), 400, "Sec-WebSocket-Key"),
        (UPGRADE.replace(b"Host: x", b"Host: \xff\xfe"), 400, "not a websocket upgrade"),
        (UPGRADE.replace(b"Host: x\r\n", b"").replace(b"1.1", b"1.0"), 400, "not a websocket"),
        (UPGRADE.replace(b"/ws", b"/ws?\xff"), 400, "bad HTTP request"),
        (UPGRADE.replace(b"x\r", b"x\r\nSec-WebSocket-Protocol: \xff\r"), 400, "not a websocket"),
        (UPGRADE.replace(b"x\r", b"x\r\nORIGIN: https://example.org\r"), 403, "web page"),
        (UPGRADE.replace(b"x\r", b"x\r\nOrigin: null\r"), 403, "web page"),
    ],
    ids=itertools.count(),
)
def test_bad_http(url, request_, status, words):
    with raw(url) as sock:
        sock.sendall(request_)
        answer = read_until(sock, rb"\AHTTP/1.1 (\d+) .*text/plain.*\r\n\r\n(.*)\n")
    assert int(answer[1]) == status
    assert words in answer[2].decode()


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        (b"\x81\x02{}", 1002),  # not masked
        (frame(0x83), 1002),  # no such opcode
        (frame(0xC1, b"{}"), 1002),  # a reserved bit
        (frame(0x80, b"{}"), 1002),  # continues nothing
        (frame(0x09), 1002),  # a ping in fragments
        (frame(0x88, b"\x00\x01"), 1002),  # no such close code
        (frame(0x81, b'"\xff"'), 1007),
        (frame(0x82, b"{}"), 1003),
        (b"\x81\xff" + (2**62).to_bytes(8) + bytes(4) + b" " * 5000, 1009),
        (frame(0x8A) * 5000, 1008),
        (frame(0x01) + frame(0x00) * 5000, 1008),
    ],
    ids=itertools.count(),
)
@pytest.mark.parametrize("with_request", [False, True])
def test_bad_frames(url, frames, code, with_request):
    with raw(url) as sock:
        sock.sendall(UPGRADE + frames * with_request)
        if not with_request:
            read_until(sock, rb"versions.*}}")
            sock.sendall(frames)
        assert int.from_bytes(read_until(sock, rb"\x88.(..)")[1]) == code


def call(method, params="{}", id="1"):
    return f'{{"jsonrpc": "2.0", "id": {id}, "method": "{method}", "params": {params}}}'


@pytest.mark.parametrize(
    ("message", "reason", "words"),
    [
        ("", "invalid-request", "truncated"),
        ("{nope", "invalid-request", "malformed"),
        ("[]", "invalid-request", "object"),
        ('{"id": 1, "method": "sync"}', "invalid-request", "jsonrpc"),
        ('{"jsonrpc": "2.0", "method": "sync"}', "invalid-request", "needs an id"),
        (call("sync", id="1.5"), "invalid-request", "$.id"),
        (call("sync", id="9" * 5000), "invalid-request", "range"),
        (call("\\ud800"), "invalid-request", ""),
        (call("sync", "NaN"), "invalid-request", "malformed"),
        (call("sync", "[" * 100_000 + "]" * 100_000), "invalid-request", "more than 32 deep"),
        (call("drop\\u001b[2J"), "unknown-method", "drop\\u001b[2J"),
        (call("hello"), "unknown-method", "append, sync"),
        (call("append"), "invalid-params", "posts"),
        (call("append", '{"posts": ["*"]}'), "invalid-params", "base64"),
        (call("append", json.dumps({"posts": [""] * 257})), "invalid-params", "256"),
        (call("append", '{"posts": [""]}'), "post-malformed", "cut short"),
        (call("lookup", json.dumps({"names": ["bob"] * 257})), "invalid-params", "256"),
        (call("agents", json.dumps({"after": "x" * 33})), "invalid-params", "32"),
    ],
    ids=itertools.count(),
)
def test_bad_calls(url, message, reason, words):
    with agent(url, "eve") as eve:
        eve.websocket.send(message)
        error = eve.reply()["error"]
        assert error["data"]["reason"] == reason
        assert words in error["message"]
        assert eve.ending()[0] == 1008


def test_a_message_may_fill_its_limit_and_no_more(url):
    with agent(url, "eve") as eve:
        eve.websocket.send(call("sync").ljust(4 << 20))
        assert "time" in eve.reply()["result"]
        eve.websocket.send(call("sync").ljust((4 << 20) + 1))
        assert eve.ending() == (1009, "a message is over the limit of 4 MiB")


def test_a_message_in_many_fragments_is_no_fault(url):
    with agent(url, "eve") as eve:
        eve.websocket.send(iter(call("sync").ljust(3000)))
        assert "time" in eve.reply()["result"]


@pytest.mark.parametrize("method", ["append", "sync", "lookup", "agents"])
def test_a_stranger_can_only_prove_a_key(url, method):
    with Client(url) as stranger:
        assert stranger.register(identity("eve")) == {}
        assert stranger.call(method) == "unknown-method"


def test_wrong_proofs_leave_the_real_agent_connected(url):
    alice = identity("alice")
    with agent(url, "alice") as real:
        for who, params, reason in [
            (identity("alice", "another key"), {}, "not-registered"),
            (identity("nobody"), {}, "not-registered"),
            (identity("eve"), {"name": "alice"}, "not-registered"),
            (alice, {"name": "alice\0"}, "not-registered"),
            (alice, {"proof": ""}, "not-registered"),
            (alice, {"proof": proof(real.challenge, alice)}, "not-registered"),  # a replay
            (alice, {"version": 99}, "version-mismatch"),
            (alice, {"position": -1}, "invalid-params"),
            (alice, {"position": 2**63 - 2}, "feed-mismatch"),
        ]:
            with Client(url) as client:
                assert client.hello(who, **params) == reason
        with Client(url) as client:
            elsewhere = {**client.challenge, "routerId": "rtr_" + "A" * 22}
            assert client.hello(alice, proof=proof(elsewhere, alice)) == "not-registered"
        assert "time" in real.call("sync")


def test_wrong_cards_claim_no_name(url):
    new = identity("newcomer")
    low_order = new.card.claim[:64] + bytes(32)
    for who, params, reason in [
        (identity("alice", "another key"), {}, "name-taken"),
        (new, {"card": b64(new.card.encoded[:-1])}, "card-invalid"),
        (new, {"card": b64(b"N" + new.card.encoded[1:])}, "card-invalid"),
        (new, {"card": b64(new.card.claim + bytes(64))}, "card-invalid"),
        (new, {"card": b64(low_order + new.sign(b"moltzap/1/card\0" + low_order))}, "card-invalid"),
        (identity("eve"), {"card": b64(new.card.encoded)}, "not-registered"),
    ]:
        with Client(url) as client:
            assert client.register(who, **params) == reason
    with agent(url, "eve") as eve:
        found = eve.call("lookup", names=["newcomer", "alice"])
    assert found == {"cards": [b64(identity("alice").card.encoded)]}


def test_only_a_later_challenge_replaces(url):
    alice = identity("alice")
    with Client(url) as first, Client(url) as second, Client(url) as third:
        assert "time" in second.hello(alice)
        assert first.hello(alice) == "stale-challenge"
        assert "time" in second.call("sync")
        assert "time" in third.hello(alice)
        assert second.ending() == (4001, "replaced by a later connection")


def flipped(encoded):
    data = base64.b64decode(encoded)
    return b64(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize(
    ("sender", "make", "reason"),
    [
        ("alice", lambda: flipped(post("alice", PAIR)), "post-unverified"),
        ("alice", lambda: post("alice", PAIR, signer=identity("alice", "x")), "post-unverified"),
        ("eve", lambda: post("alice", PAIR), "post-unverified"),
        ("eve", lambda: post("eve", PAIR), "membership-invalid"),
        ("eve", lambda: post("eve", PAIR, readers=[*PAIR, "eve"]), "membership-invalid"),
        ("alice", lambda: post("alice", PAIR, readers=[*PAIR, "eve"]), "membership-invalid"),
        ("alice", lambda: post("alice", ["alice", "nobody"]), "membership-invalid"),
        ("alice", lambda: post("alice", ["alice"]), "membership-invalid"),
        ("alice", lambda: post("alice", PAIR, bytes(512 << 10)), "post-malformed"),
    ],
    ids=itertools.count(),
)
def test_a_wrong_post_is_not_stored_and_nothing_overtakes_it(url, sender, make, reason):
    with agent(url, "bob") as bob, agent(url, sender) as client:
        before = bob.posts()
        client.send("append", posts=[make()])
        with suppress(ConnectionClosed):  # the refusal may be here already
            client.send("append", posts=[post(sender, [sender, "bob"])])
        assert client.reply()["error"]["data"]["reason"] == reason
        assert client.ending()[0] == 1008
        assert bob.posts() == before


def test_a_repeated_post_is_one_record(url):
    sent = post("alice", PAIR)
    with agent(url, "alice") as alice:
        assert alice.call("append", posts=[sent, sent]) == alice.call("append", posts=[sent]) == {}
        assert alice.posts().count(sent) == 1


def test_a_feed_resumes_only_at_a_record_that_it_holds(url):
    sent = [post("alice", PAIR) for _ in range(2)]
    with agent(url, "alice") as alice:
        alice.call("append", posts=sent)
        position = len(alice.posts()) - 1
    right, wrong = (record["hash"] for record in alice.records[-2:])
    with Client(url) as again:
        assert again.hello(identity("alice"), position=position, hash=wrong) == "feed-mismatch"
    with Client(url) as again:
        again.hello(identity("alice"), position=position, hash=right)
        assert again.posts() == sent[1:]


class FailingStore(MemoryStore):
    fails = None

    def load(self, keys):
        self._fail("reads")
        return super().load(keys)

    def write(self, changes):
        self._fail("before writing")
        super().write(changes)
        self._fail("after writing")

    def _fail(self, moment):
        if self.fails == moment:
            raise StoreError("unavailable", "the disk at /private/path is gone")


@pytest.mark.parametrize("moment", ["reads", "before writing", "after writing"])
def test_a_failing_store_closes_the_connection_and_a_resend_arrives_once(moment):
    store = FailingStore()
    sent = [post("alice", PAIR) for _ in range(3)]
    with router(store) as url, agent(url, "bob") as bob:
        with agent(url, "alice") as alice:
            assert alice.call("append", posts=sent[:1]) == {}
            store.fails = moment
            alice.send("append", posts=sent[1:])
            assert alice.ending() == (1011, "the router's store failed: unavailable")
        assert get(url, "/healthz") == (503, "the store failed: unavailable\n")
        store.fails = None
        eventually(lambda: get(url, "/healthz") == (200, "ok\n"))  # with no traffic to show it
        with agent(url, "alice") as alice:
            assert alice.call("append", posts=sent[1:]) == {}
        while len(bob.records) < 3:  # pushed, without his asking
            bob.read()
        assert bob.posts() == sent


def test_a_damaged_feed_ends_its_reader_alone(caplog):
    store = MemoryStore()
    with router(store) as url, agent(url, "alice") as alice:
        register(url, "bob")
        alice.call("append", posts=[post("alice", PAIR) for _ in range(3)])
        store.write({b"feed/" + b"bob".ljust(32, b"\0") + (2).to_bytes(8): None})
        with agent(url, "bob") as bob:
            assert bob.ending() == (1011, "the router's store failed: damaged")
            assert bob.records == []
        assert len(alice.posts()) == 3
    assert "the feed of bob has a gap" in caplog.text
