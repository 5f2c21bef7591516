"""Posts as a member may write them. They are signed here, so that the fuzzer gets past that.

The first byte says what the rest is: a whole post, a card, or the body of a message, of a
request, of an answer or of a close.
"""

from contextlib import suppress

from moltzap_proto import calls, codec
from moltzap_proto.collectives.rules import CloseBody
from moltzap_proto.posts.hashing import domain
from moltzap_proto.posts.identity import SIGNATURE_SIZE, Card, Fault
from moltzap_proto.posts.post import Role

from ._bench import (
    AGENTS,
    ALL_GATHER,
    DIRECT,
    GATHER,
    GROUP,
    MESSAGE,
    Bench,
    alice,
    feed,
    sealed,
    show_everything,
)

_REQUEST = sealed("bob", GROUP, ALL_GATHER)


def run(data: bytes) -> Bench | None:
    part, data = data[0] % 6 if data else 0, data[1:]
    if part == 5:
        with suppress(Fault):
            Card.checked(data)
        return None
    if part == 0:
        posts = [_REQUEST.encoded, AGENTS["bob"].sign(domain("post") + data) + data]
    elif part in (1, 2):
        posts = [sealed("bob", DIRECT if part == 1 else GROUP, data).encoded]
    else:
        posts = _all_gather(*((data, None) if part == 3 else (b"null", data)))
    bench = alice()
    bench.receive_messages(feed(DIRECT if part == 1 else GROUP, posts))
    assert bench.call(calls.ReadStatus()).connected, "a member has stopped the link"
    show_everything(bench)
    assert bench.call(calls.Verify()).records == len(posts)
    return bench


def _all_gather(answer: bytes, close: bytes | None) -> list[bytes]:
    answers = {
        name: sealed(name, GROUP, body, role=Role.ANSWER, request=_REQUEST.id)
        for name, body in (("alice", b"{}"), ("carol", answer))
    }
    if close is None:
        close = codec.encode(CloseBody({name: each.key for name, each in answers.items()}))
    closing = {"role": Role.CLOSE, "request": _REQUEST.id, "request_key": _REQUEST.key}
    posts = [_REQUEST, *answers.values(), sealed("bob", GROUP, close, readers=(), **closing)]
    return [post.encoded for post in posts]


def samples() -> list[bytes]:
    answer = sealed("bob", GROUP, b"null", role=Role.ANSWER, request=_REQUEST.id)
    return [
        b"\0" + sealed("bob", GROUP, MESSAGE).encoded[SIGNATURE_SIZE:],
        b"\0" + answer.encoded[SIGNATURE_SIZE:],
        b"\1" + MESSAGE,
        b"\1" + GATHER,
        b"\2" + ALL_GATHER,
        b'\3{"day":"mon"}  ',
        b"\4" + codec.encode(CloseBody({"carol": bytes(32)})),
        b"\5" + GROUP[0].encoded,
    ]
