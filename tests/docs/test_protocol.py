"""docs/protocol.md is true of the core, and is enough to write another agent from."""

import hmac
import itertools
import json
import os
import re
from base64 import b64decode
from hashlib import blake2b
from pathlib import Path

import pytest
from websockets.sync.client import connect

from moltzap_proto import Answered, Declined, TextPart, codec, limits
from moltzap_proto.collectives import rules
from moltzap_proto.link.dialect import AGENT, ROUTER, CapabilityList
from moltzap_proto.link.entries import EntryBody
from moltzap_proto.link.messages import Appended, Challenge, Rejection, reply
from moltzap_proto.posts.body import Body, Terms
from moltzap_proto.posts.hashing import format_id
from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.key_change import KeyChange
from moltzap_proto.posts.memo import hide_memo
from moltzap_proto.posts.post import Draft, Head, Role, parse_post, seal
from moltzap_proto.posts.record import next_head
from moltzap_proto.posts.resend import Original, enclose
from moltzap_proto.posts.statement import MAX_BODY, Statement
from moltzap_proto.router.receipts import make_receipt
from tests.conformance.support import FORM, SOON, outcomes, question, text
from tests.docs import from_the_page as page

NEW_SECRET = b"\x09" * 32
RECEIPT_SECRET, RANK = bytes([8]) * 32, (1).to_bytes(4)
TEXT = (Path(__file__).parents[2] / "docs/protocol.md").read_text(encoding="utf-8")
MEMO, SALT = bytes(range(14)), b"\x06" * 10
SECRETS = {"alice": b"\1" * 32, "bob": b"\2" * 32, "carol": b"\3" * 32}
GATHER_NONCE, CHALLENGE_NONCE, ROUTER_ID = b"\4" * 16, b"\5" * 32, "rtr_" + "A" * 22
MARK = b"\7" * 16
STAMP = 1_800_000_000_000
SMALL_FORM = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
ENTRY = b'{"description":"Beams","tags":["steel"]}'
EXAMPLE = b'{"capabilities":["example"]}'


def nonce(n):
    return bytes([16 + n]) * 24


def key(n):
    return bytes([32 + n]) * 32


def published():
    (block,) = re.findall(r"```vectors\n(.*?)```", TEXT, re.DOTALL)
    lines = re.sub(r"\n +", "", block).splitlines()
    return dict(map(str.strip, line.split(":", 1)) for line in lines)


def printed(vectors):
    return {name: v.hex() if isinstance(v, bytes) else v for name, v in vectors.items()}


def by_the_core():
    agents = {name: Identity(name, secret) for name, secret in SECRETS.items()}
    alice, bob, _ = agents.values()
    cards = [agent.card for agent in agents.values()]
    here, head, posts = conversation_id(cards), Head(), {}
    terms = Terms("all_gather", STAMP + 60_000, SMALL_FORM, rules.answer_limit(2))
    bodies = {
        1: codec.encode(Body([TextPart("Grüße")])),
        2: codec.encode(Body([TextPart("OK?")], terms)),
        3: rules.encode_answer({"ok": True}),
        4: codec.encode(rules.CloseBody({"bob": key(3)})),
    }
    vectors = {f"{card.name}'s card": card.encoded for card in cards}
    vectors |= {"alice's id": alice.card.agent_id, "conversation": here}
    for n, body in bodies.items():
        if n == 3:
            draft = Draft(here, head, cards[:2], rules.pad(body), Role.ANSWER, posts[2].id)
        elif n == 4:
            draft = Draft(here, head, (), body, Role.CLOSE, posts[2].id, posts[2].key)
        else:
            draft = Draft(here, head, cards, body)
        posts[n] = seal(draft, bob if n == 3 else alice, {24: nonce(n), 32: key(n)}.get)
        head = next_head(head, STAMP + n, posts[n].id)
        vectors[f"body {n}"] = body.decode()
        vectors |= {f"post id {n}": format_id("pst", posts[n].id), f"record hash {n}": head.hash}
    return vectors | {
        **early_endings_by_the_core(alice, cards, posts[2], vectors),
        **resend_by_the_core(alice, cards, posts[1], bodies[1]),
        "post 1": posts[1].encoded,
        "all_gather id": rules.all_gather_id(posts[2].id),
        "gather id": rules.gather_id(alice.card, GATHER_NONCE),
        "proof": alice.sign(Challenge(ROUTER_ID, CHALLENGE_NONCE, [1]).statement("alice")),
        "statement": Statement.sign(
            alice, ROUTER_ID, "capabilities", 7, CapabilityList(("example",))
        ).signature,
        "entry": Statement.sign(
            alice, ROUTER_ID, "entry", 7, EntryBody("Beams", ("steel",))
        ).signature,
        "rejection": reply(7, Appended((Rejection(1, "membership-invalid"),))).decode(),
        "receipt": make_receipt(RECEIPT_SECRET, alice.card.encoded, 1),
        "alice's fingerprint": alice.card.fingerprint,
        "key change": KeyChange(alice.card.encoded, Identity("alice", NEW_SECRET).card.encoded)
        .after(Head())
        .hash,
        "memo nonce": hide_memo(MEMO, alice, lambda size: SALT),
    }


def early_endings_by_the_core(alice, cards, request, earlier):
    here, direct = earlier["conversation"], conversation_id(cards[:2])
    seen = {n: Head(n, earlier[f"record hash {n}"]) for n in (1, 3)}
    terms = Terms("all_gather", STAMP + 60_000, SMALL_FORM, rules.answer_limit(2), enough=1)
    close = rules.GatherCloseBody(rules.gather_id(alice.card, GATHER_NONCE), "enough")
    withdrawal = codec.encode(rules.CloseBody())
    drafts = {
        5: Draft(here, seen[1], cards, codec.encode(Body([TextPart("OK?")], terms))),
        6: Draft(here, seen[3], (), withdrawal, Role.CLOSE, request.id, request.key),
        7: Draft(direct, Head(), cards[:2], codec.encode(close), Role.CLOSE, b"\6" * 32),
    }
    vectors = {}
    for n, draft in drafts.items():
        post = seal(draft, alice, {24: nonce(n), 32: key(n)}.get)
        vectors |= {f"body {n}": draft.body.decode(), f"post id {n}": format_id("pst", post.id)}
    return vectors


def early_endings_by_the_page(alice, cards, request, earlier):
    here, direct = earlier["conversation"], page.conversation_of(cards[:2])
    seen = {n: (n, earlier[f"record hash {n}"]) for n in (1, 3)}
    body = {n: published()[f"body {n}"].encode() for n in (5, 6, 7)}
    derived = page.hashed("close", key(2), nonce(6))
    posts = {
        5: alice.post(here, seen[1], cards, body[5], nonce(5), key(5)),
        6: alice.post(here, seen[3], [], body[6], nonce(6), derived, 2, page.id_of(request)),
        7: alice.post(direct, (0, page.ZEROS), cards[:2], body[7], nonce(7), key(7), 2, b"\6" * 32),
    }
    ids = {f"post id {n}": page.spelled("pst_", page.id_of(post)) for n, post in posts.items()}
    return ids | {f"body {n}": each.decode() for n, each in body.items()}


def resend_by_the_core(alice, cards, first, body):
    body = enclose(Original(parse_post(first.encoded), first.key, body, STAMP + 1, MARK))
    draft = Draft(conversation_id(cards), Head(), cards, body)
    return {"post id 8": format_id("pst", seal(draft, alice, {24: nonce(8), 32: key(8)}.get).id)}


def resend_by_the_page(alice, cards, first, body):
    claim = {"id": page.spelled("pst_", page.id_of(first)), "header": page.split(first)[0]}
    claim |= {"key": key(1), "stamp": STAMP + 1, "restore": MARK}
    body = f'{{"first":{page.to_json(claim)},{body[1:]}'.encode()
    post = alice.post(page.conversation_of(cards), (0, page.ZEROS), cards, body, nonce(8), key(8))
    return {"post id 8": page.spelled("pst_", page.id_of(post))}


def by_the_page():
    agents = {name: page.Agent(name, secret) for name, secret in SECRETS.items()}
    alice, bob, _ = agents.values()
    cards = [agent.card for agent in agents.values()]
    here, seen, posts = page.conversation_of(cards), (0, page.ZEROS), {}
    vectors = {f"{name}'s card": agent.card for name, agent in agents.items()}
    vectors |= {"alice's id": page.spelled("agt_", alice.card[32:64]), "conversation": here}
    for n in (1, 2, 3, 4):
        vectors[f"body {n}"] = published()[f"body {n}"]
        body = vectors[f"body {n}"].encode()
        if n == 3:
            post = bob.post(
                here, seen, cards[:2], body.ljust(1024), nonce(n), key(n), 1, page.id_of(posts[2])
            )
        elif n == 4:
            derived = page.hashed("close", key(2), nonce(n))
            post = alice.post(here, seen, [], body, nonce(n), derived, 2, page.id_of(posts[2]))
        else:
            post = alice.post(here, seen, cards, body, nonce(n), key(n))
        posts[n], seen = post, (n, page.record_hash(seen[1], n, STAMP + n, post))
        vectors[f"post id {n}"] = page.spelled("pst_", page.id_of(post))
        vectors[f"record hash {n}"] = seen[1]
    mask = blake2b(SALT, key=page.hashed("memo", SECRETS["alice"]), digest_size=14).digest()
    return vectors | {
        **early_endings_by_the_page(alice, cards, posts[2], vectors),
        **resend_by_the_page(alice, cards, posts[1], vectors["body 1"]),
        "post 1": posts[1],
        "all_gather id": page.spelled("col_", page.hashed("all_gather", page.id_of(posts[2]))),
        "gather id": page.spelled("col_", page.hashed("gather", alice.card[32:64], GATHER_NONCE)),
        "proof": alice.proof(CHALLENGE_NONCE, ROUTER_ID),
        "statement": alice.statement("capabilities", ROUTER_ID, 7, EXAMPLE)["signature"],
        "entry": alice.statement("entry", ROUTER_ID, 7, ENTRY)["signature"],
        "rejection": page.to_json(json.loads(re.search(r'{"jsonrpc.*"rejected".*', TEXT)[0])),
        "receipt": RANK
        + hmac.digest(RECEIPT_SECRET, b"moltzap/1/receipt\0" + RANK + alice.card, "sha256"),
        "alice's fingerprint": page.hashed("fingerprint", alice.card)[:16].hex("-", 2),
        "key change": page.hashed(
            "key-change", bytes(32), alice.card, type(alice)("alice", NEW_SECRET).card
        ),
        "memo nonce": SALT + bytes(a ^ b for a, b in zip(MEMO, mask, strict=True)),
    }


@pytest.mark.parametrize("build", [by_the_core, by_the_page])
def test_the_vectors(build):
    assert printed(build()) == published()


def test_the_limits():
    size = limits.describe_size
    for row in (
        f"Members | {limits.MAX_MEMBERS}",
        f"Content, as JSON | {size(limits.MAX_CONTENT)}",
        f"Post | {size(limits.MAX_POST)}",
        f"Form | {size(limits.MAX_FORM)} and {limits.MAX_FIELDS} fields",
        f"Answer | {size(limits.MAX_ANSWER)}, or {size(limits.MAX_ALL_ANSWERS)}",
        f"Deadline | {limits.MIN_DEADLINE} s to {limits.MAX_DEADLINE // limits.DAY} days",
        f"JSON nesting | {limits.MAX_DEPTH}",
        f"Websocket message | {size(limits.MAX_MESSAGE)}",
        f"Stops at {size(limits.MAX_PAGE)}",
        f"closes aside | {limits.MAX_OUTBOX:,}",
        f"{size(MAX_BODY)} as JSON, with {limits.MAX_TAGS} tags of {limits.MAX_TAG} characters",
        f"Directory query | {limits.MAX_QUERY} characters",
        f"Idempotency key | {limits.MAX_IDEMPOTENCY_KEY} characters",
    ):
        assert row in TEXT


class Link:
    """The page's link, on another websocket library than ours."""

    def __init__(self, socket):
        self.socket, self.ids = socket, itertools.count(1)
        self.posts, self.seen = [], (0, page.ZEROS)
        self.challenge = json.loads(socket.recv(SOON))["params"]

    def call(self, method, **params):
        id = next(self.ids)
        self.socket.send(
            page.to_json({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        while (message := json.loads(self.socket.recv(SOON))).get("id") != id:
            assert (message["method"], message["params"]["after"]) == ("feed", len(self.posts))
            for record in message["params"]["records"]:
                post, sequence = b64decode(record["post"]), self.seen[0] + 1
                self.seen = (
                    sequence,
                    page.record_hash(self.seen[1], sequence, record["stamp"], post),
                )
                assert self.seen == (record["sequence"], b64decode(record["hash"]))
                assert ("cards" in record) == (sequence == 1)
                self.posts.append(post)
        return message["result"]


def test_an_agent_written_from_the_page_takes_part_in_an_all_gather(router):
    dave = page.Agent("dave", os.urandom(32))
    with (
        connect(router.url, proxy=None) as socket,
        router.open("alice") as alice,
        router.open("bob") as bob,
    ):
        link = Link(socket)
        proof = dave.proof(b64decode(link.challenge["nonce"]), link.challenge["routerId"])
        link.call("register", version=1, card=dave.card, proof=proof)
        link.call("hello", version=1, name="dave", proof=proof)
        assert link.call("agents", after="bob") == {"names": ["carol", "dave"], "more": False}
        found = link.call("lookup", names=["alice", "bob", "dave", "zed"])["cards"]
        alices, bobs, _ = cards = list(map(b64decode, found))
        here = page.conversation_of(cards)

        def send(readers, body, *role):
            post = dave.post(here, link.seen, readers, body, os.urandom(24), os.urandom(32), *role)
            link.call("append", posts=[post])

        send(cards, b'{"content": [{"type": "text", "text": "Hello"}]}')
        assert text(bob.receive(timeout=SOON).item) == "Hello"
        id = alice.send(question("group:bob,dave", "all_gather")).operation_id
        bob.decline(bob.receive(timeout=SOON).item)
        now = link.call("sync")["time"]
        _, request, blind = link.posts
        request_key = dave.key_of(request, alices)
        terms = json.loads(page.body_of(request, request_key, alices))["collective"]
        assert terms.pop("deadlineAt") - now <= 61_000
        assert terms == {"op": "all_gather", "requestedSchema": FORM, "answerLimit": 32768}
        with pytest.raises(KeyError):
            dave.key_of(blind, bobs)

        send([alices, dave.card], b'{"day": "tue"}'.ljust(1024), 1, page.id_of(request))
        result = bob.result(id, timeout=SOON).item
        assert outcomes(result) == {"bob": Declined(), "dave": Answered({"day": "tue"})}
        link.call("sync")
        close = link.posts[-1]
        close_key = page.hashed("close", request_key, page.nonce_of(close))
        keys = json.loads(page.body_of(close, close_key, alices))["keys"]
        assert page.body_of(blind, b64decode(keys["bob"]), bobs) == b"null".ljust(1024)


def test_an_agent_written_from_the_page_makes_statements_and_has_a_post_rejected(router):
    dave, stranger = page.Agent("dave", os.urandom(32)), page.Agent("zed", os.urandom(32))
    with connect(router.url, proxy=None) as socket:
        link = Link(socket)
        router_id = link.challenge["routerId"]
        proof = dave.proof(b64decode(link.challenge["nonce"]), router_id)
        first, newer, older = (
            dave.statement("capabilities", router_id, n, EXAMPLE) for n in (0, 9, 8)
        )
        link.call("register", version=2, card=dave.card, proof=proof, statement=first)
        welcome = link.call("hello", version=2, name="dave", proof=proof)
        assert "capabilities" in welcome["capabilities"] and welcome["statement"]["version"] == 0
        link.call("publish", statement=newer), link.call("publish", statement=older)
        alices, daves = link.call("capabilities", names=["alice", "zed", "dave"])["statements"]
        assert daves == json.loads(page.to_json(newer))
        assert json.loads(b64decode(alices["body"])) == {"capabilities": list(AGENT.capabilities)}

        entry = dave.statement("entry", router_id, 1, ENTRY)
        assert link.call("publish", statement=entry) == {}
        listed = {"statement": entry, "card": dave.card, "online": True}
        assert link.call("directory", tag="STEEL") == json.loads(
            page.to_json({"entries": [listed]})
        )

        def post_to(card):
            cards, random = [card, dave.card], (os.urandom(24), os.urandom(32))
            return dave.post(page.conversation_of(cards), link.seen, cards, b"{}", *random)

        alice = b64decode(link.call("lookup", names=["alice"])["cards"][0])
        posts = [post_to(alice), post_to(stranger.card), post_to(alice)]
        rejected = [{"index": 1, "reason": "membership-invalid"}]
        assert link.call("append", posts=posts) == {"rejected": rejected}
        link.call("sync")
        assert link.posts == posts[::2]


def test_every_capability_is_listed():
    for capability in (*AGENT.capabilities, *ROUTER.capabilities):
        assert f"\n| `{capability}` | A" in TEXT
