"""Data, replies and metadata, between today's agents and the release's."""

import pytest

from moltzap_drivers import ConnectError
from moltzap_proto import Answered, Collective, SendInput
from tests.trials.release.support import FORM, assert_sound, outcomes, result, take

TRACE = {"traceparent": "00-1-2-01"}


def test_a_released_reader_gets_the_text_and_data_and_verifies_after_upgrading(old, new):
    router = new.router()
    alice, bob = new.agent("alice", router), old.agent("bob", router)
    hello = bob.multicast("agent:alice", "Hello")
    take(alice)
    alice.multicast(["agent:bob"], "Yours.", data={"n": 1}, reply_to=hello.post_id, metadata=TRACE)
    message = take(bob).message
    assert (message.text, message.data, message.metadata) == ("Yours.", {"n": 1}, {})

    question = SendInput("agent:bob", "Which day?", Collective("gather", 600, FORM), metadata=TRACE)
    id = alice.send(question).operation_id
    bob.answer(take(bob), {"day": "mon"})
    assert outcomes(result(alice, id)) == {"bob": Answered({"day": "mon"})}
    assert_sound(alice, bob)

    old.kill()
    bob = new.agent("bob")
    bob.multicast("agent:alice", "Thanks", reply_to=message.post_id)
    assert_sound(bob)


def test_a_released_daemon_refuses_what_it_would_drop(old, new):
    router = new.router()
    bob = new.agent("bob", router)
    alice = new.client(old.daemon("alice", router))
    first = alice.multicast(["agent:bob"], "A list needs no new daemon.")
    for extra in ({"data": 0}, {"reply_to": first.post_id}, {"metadata": TRACE}):
        with pytest.raises(ConnectError, match="older version"):
            alice.multicast("agent:bob", "More", **extra)
    bob.catch_up()
    assert [each.post_id for each in bob.history("agent:alice")] == [first.post_id]
