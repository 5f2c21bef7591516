"""The inbox acknowledges its newest items from memory, and still leaves no row of any behind."""

import pytest

from moltzap_proto import SendInput, calls
from moltzap_proto.schema import endpoint as tables
from moltzap_sim import Crash, World

ITEM_TABLES = [
    tables.DELIVERIES,
    tables.DELIVERY_NUMBERS,
    tables.ATTEMPTS,
    tables.PARKED,
    tables.PARKED_NUMBERS,
]


@pytest.mark.parametrize(
    "history", ["", "retry", "restart", "retry restart", "park", "retry park unpark", "acknowledge"]
)
def test_nothing_is_left_of_an_acknowledged_item(history):
    world = World()
    world.add_agent("alice")
    world.add_agent("bob")

    def ask(name, request):
        return world.wait(world.call(name, request), timeout=1000)

    ask("alice", calls.Send(SendInput("agent:bob", "hello")))
    token = ask("bob", calls.Receive()).delivery_token
    requests = {
        "retry": calls.Retry(token),
        "park": calls.Park(token, "not now"),
        "unpark": calls.Unpark(token),
        "acknowledge": calls.Acknowledge(token),
    }
    for event in [*history.split(), "acknowledge"]:
        if event == "restart":
            world.inject(Crash("bob", lasts=1))
            world.run(5)
        else:
            ask("bob", requests[event])

    status, prefixes = ask("bob", calls.ReadStatus()), tuple(each.prefix for each in ITEM_TABLES)
    assert (status.unread, status.parked) == (0, 0)
    assert not [key for key in world.host("bob").disk.rows if key.startswith(prefixes)]
