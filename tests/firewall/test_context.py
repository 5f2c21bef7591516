"""A message that the owner releases is news, wherever it stands in its conversation."""

import pytest

from moltzap_proto import Checkpoints, ContextOptions, Get, Policy, Put, calls, render_content
from tests.firewall.support import Society, no_poison


def context(society, saved, depth):
    """The texts that are new to bob's conversation with carol."""
    options = ContextOptions(max_messages_per_conv=depth)
    program, reply = Checkpoints("bob").context("agent:carol", options, peek=False), None
    while True:
        try:
            request = program.send(reply)
        except StopIteration as end:
            return [render_content(m.content) for block in end.value for m in block.messages]
        if isinstance(request, Get):
            reply = saved.get(request.key)
        elif isinstance(request, Put):
            saved[request.key] = request.value
        else:
            reply = society.do("bob", request)


@pytest.mark.parametrize("later", [[], ["e"], ["e", "f", "g"]])
def test_a_released_message_is_in_the_next_context_and_nothing_is_repeated(later):
    society, saved = Society(bob=Policy(incoming=[no_poison])), {}
    for text in ("POISON", "a", "b", "c", "d"):
        society.say("alice", "agent:bob", text)
    (held,) = society.withheld("bob")
    assert context(society, saved, 3) == ["b", "c", "d"]
    society.do("bob", calls.Release(held.check_id))
    society.run(1)
    for text in later:
        society.say("alice", "agent:bob", text)
    society.run(1)
    assert context(society, saved, 3) == ["POISON", *later][-3:]
    assert context(society, saved, 3) == []
