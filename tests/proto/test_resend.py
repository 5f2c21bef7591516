"""A message that is sent again proves which post was its first, and can prove nothing false."""

import os

import pytest

from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.post import Draft, Head, Role, parse_post, seal
from moltzap_proto.posts.resend import Original, enclose, find_original

ALICE, BOB, MALLORY = (Identity(name, os.urandom(32)) for name in ("alice", "bob", "mallory"))
EVERYONE = [ALICE.card, BOB.card, MALLORY.card]
BODY = b'{"content":[{"type":"text","text":"Pay 5},"}]}'


def sealed(author, body=BODY, cards=EVERYONE, *rest):
    post = seal(Draft(conversation_id(cards), Head(), cards, body, *rest), author, os.urandom)
    return Original(parse_post(post.encoded), post.key, body, 7, b"m" * 16)


def read(author, body, cards=EVERYONE):
    return find_original(sealed(author, body, cards).post, body)


def test_the_reader_gets_the_first_post_back():
    first = sealed(ALICE)
    found = read(ALICE, enclose(first))
    assert (found.post.id, found.body, found.stamp) == (first.post.id, BODY, 7)


def test_a_new_key_may_send_again_what_the_former_one_sent_to_the_same_members():
    renewed, first = Identity("alice", os.urandom(32)), sealed(ALICE)
    assert read(renewed, enclose(first), [renewed.card, *EVERYONE[1:]]).post.id == first.post.id


@pytest.mark.parametrize(
    ("author", "body"),
    [
        (MALLORY, enclose(sealed(ALICE))),
        (ALICE, enclose(sealed(ALICE)).replace(b"Pay 5", b"Pay 6")),
        (ALICE, enclose(sealed(ALICE, BODY, EVERYONE[:2]))),
        (ALICE, enclose(sealed(ALICE, BODY, EVERYONE, Role.ANSWER, b"r" * 32))),
        (ALICE, b'{"first":"pst_x",' + BODY[1:]),
        (ALICE, b'{"first":{"id":"\xff"},' + BODY[1:]),
    ],
    ids=["another's", "reworded", "from elsewhere", "an answer", "no object", "no text"],
)
def test_a_false_claim_leaves_the_post_with_its_own_id(author, body):
    assert read(author, body) is None
