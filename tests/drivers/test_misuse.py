"""A host's mistake raises from that call, and the endpoint carries on."""

import pytest

MISTAKES = {
    "acknowledge": lambda alice: alice.acknowledge(None),
    "result": lambda alice: alice.result(alice.multicast("agent:bob", "hi").operation_id),
    "history": lambda alice: alice.history(["bob"]),
    "context": lambda alice: alice.get_context(None),
    "cursor": lambda alice: alice.inbox(cursor=1),
    "agents": lambda alice: alice.agents(cursor=1),
    "limit": lambda alice: alice.inbox(limit=1.5),
    "wait": lambda alice: alice.inbox(wait="1"),
    "timeout": lambda alice: alice.receive(timeout="1"),
    "send": lambda alice: alice.send({"to": "agent:bob", "text": "hi"}),
}


def test_an_argument_of_the_wrong_type(router):
    with router.open("alice") as alice:
        for name, mistake in MISTAKES.items():
            with pytest.raises(TypeError):
                mistake(alice)
            assert alice.status().agent_name == "alice", name
