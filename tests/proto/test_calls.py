"""Whatever a host puts in a call, it fails that call at worst, and the endpoint carries on."""

import math
from contextlib import suppress

import pytest
from msgspec import structs

from moltzap_proto import (
    Collective,
    CollectiveResponse,
    CollectiveResult,
    Delivery,
    MoltZapError,
    Page,
    SendInput,
    calls,
)
from moltzap_proto.mcp import extension
from moltzap_proto.mcp.server.revisions import for_revision_1
from moltzap_sim import World

ODD = [
    *(None, True, -1, 0, 2**64, 10**400, -0.5, math.nan, math.inf, -math.inf, object()),
    *("", "\ud800", "agent:\ud800", "é" * 300, "00" * 8, "col_" + "A" * 43, b"x"),
    *([], [None], [(1, "2")], [(-(2**70), 2**70)], {}, {1: 2}),
]
FORM = {"type": "object", "properties": {}}
QUESTION = SendInput("agent:bob", "Tea?", Collective("gather", 1, FORM))
ANSWER = SendInput("agent:bob", collective_response=CollectiveResponse("accept", {}))
USUAL = {str | None: "text", str: "agent:bob", int: 1, float: 1, SendInput: QUESTION}


def variants(value):
    """`value` with each field in turn set to each odd value, at any depth."""
    for name, field in structs.asdict(value).items():
        deeper = variants(field) if hasattr(field, "__struct_fields__") else ()
        for odd in [*ODD, *deeper]:
            with suppress(TypeError, ValueError, OverflowError):  # it raises in the host's own code
                yield type(value)(**structs.asdict(value) | {name: odd})


def usual(kind):
    required = [field for field in structs.fields(kind) if field.required]
    return kind(
        *(USUAL.get(field.type, [] if "list" in str(field.type) else None) for field in required)
    )


@pytest.fixture
def world():
    world = World()
    for name in ("alice", "bob"):
        world.add_agent(name)
    world.wait(world.call("bob", calls.Send(SendInput("agent:alice", "Hello"))))
    return world


@pytest.mark.parametrize("name", sorted(extension.CALLS))
def test_odd_arguments_fail_only_their_own_call(world, name):
    first = usual(extension.CALLS[name])
    answers = [calls.Send(input) for input in variants(ANSWER)] if name == "Send" else []
    for request in [first, *variants(first), *answers]:
        call = world.call("alice", request)
        world.run(0.1, until=lambda: call.done)  # noqa: B023
        if call.done:
            with suppress(MoltZapError):
                call.outcome()
        else:
            world.cancel(call)
    assert world.wait(world.call("alice", calls.ReadStatus())).connected


@pytest.mark.parametrize("request_", [None, "status", calls.ReadStatus, calls.Dial()], ids=repr)
def test_what_is_no_call_of_this_machine_fails_alone(world, request_):
    with pytest.raises(TypeError, match="EndpointMachine takes no"):
        world.wait(world.call("alice", request_))
    assert world.wait(world.call("alice", calls.ReadStatus())).unread == 1


def test_a_client_of_the_first_revision_gets_an_ending_that_it_knows():
    def inbox(closed_by):
        result = CollectiveResult("col_1", "gather", "agent:bob", "Tea?", [], 1, closed_by)
        return Page([Delivery("dlv_1", result)], "next")

    assert for_revision_1(inbox("enough")) == inbox("deadline")
    assert for_revision_1(inbox("offline")) == inbox("offline")
