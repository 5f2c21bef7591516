"""A process remembers its verdicts on signatures, and none may stand in for another."""

import pytest

from moltzap_proto.posts.identity import Identity

ALICE, BOB = Identity("alice", bytes(32)), Identity("bob", b"\1" * 32)


@pytest.mark.parametrize("size", [10, 10_000])
def test_a_verdict_holds_only_for_its_own_key_message_and_signature(size):
    message = b"m" * size
    signature = ALICE.sign(message)
    for _ in range(2):
        assert ALICE.card.signed(message, signature)
        assert not BOB.card.signed(message, signature)
        assert not ALICE.card.signed(message + b"!", signature)
        assert not ALICE.card.signed(message, BOB.sign(message))
        assert not ALICE.card.signed(message[1:], signature + message[:1])
