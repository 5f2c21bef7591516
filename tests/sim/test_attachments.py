"""Replies to posts that are old or not yet sent, and what a ledger says of a message."""

import pytest

from moltzap_proto import DataPart, SendError, SendInput, calls
from moltzap_sim import Partition, PostSent, Simulator
from tests.firewall.support import GROUP, Society


def reply(world, to, post_id):
    return world.do("alice", calls.Send(SendInput(to, "As I said.", reply_to=post_id)))


def test_a_reply_may_be_to_a_post_that_is_pages_back_or_still_in_the_outbox():
    world = Society()
    world.say("alice", GROUP, "Hello")
    first = world.say("alice", "agent:bob", "First")
    for number in range(300):
        last = world.call("alice", calls.Send(SendInput("agent:bob", data=number)))
    world.wait(last, timeout=600)
    assert not reply(world, "agent:bob", first.post_id).pending

    world.inject(Partition(["alice"]))
    unsent = world.say("alice", "agent:bob", "Unsent")
    assert unsent.pending and reply(world, "agent:bob", unsent.post_id).pending
    for to, post_id in [(GROUP, unsent.post_id), ("agent:bob", "pst_" + "A" * 43)]:
        with pytest.raises(SendError, match="no message at this address"):
            reply(world, to, post_id)


def test_a_ledger_holds_all_that_a_message_carried():
    async def program(run):
        alice, _ = [await run.network.endpoint(name) for name in ("alice", "bob")]
        first = await alice.multicast(["agent:bob"], "Hello")
        await alice.multicast("agent:bob", data=[1], reply_to=first.post_id, metadata={"a": "b"})

    society = Simulator.define("tests.attachments/v1")
    result = society.run(society.agents(), program, check_invariants=True)
    result.raise_for_failure()
    first, second = society.open_ledger(result.ledger).events(PostSent)
    assert (first.reply_to, first.metadata) == (None, {})
    assert (second.content, second.reply_to) == ([DataPart([1])], first.post_id)
    assert second.metadata == {"a": "b"}
