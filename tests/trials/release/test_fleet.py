"""The release's agents and routers work beside today's."""

import pytest

from moltzap_proto import Answered, Declined, NoAnswer, SendError
from tests.trials.release.support import ask, assert_sound, outcomes, result, take, text


def test_agents_of_one_version_work_on_a_router_of_the_other(versions):
    agents, routers = versions
    router = routers.router()
    alice, bob, carol = (agents.agent(name, router) for name in ("alice", "bob", "carol"))
    assert list(alice.agents()) == ["agent:alice", "agent:bob", "agent:carol"]
    with pytest.raises(SendError, match="unknown-agent"):
        alice.multicast("agent:nobody", "Hello")

    long = "☃" * 80_000
    assert not alice.multicast("group:bob,carol", long).pending
    assert text(take(bob)) == text(take(carol)) == long
    for op in ("gather", "all_gather"):
        id = ask(alice, op, "group:bob,carol")
        bob.answer(take(bob), {"day": "tue"})
        carol.decline(take(carol))
        assert outcomes(result(alice, id)) == {"bob": Answered({"day": "tue"}), "carol": Declined()}
    assert_sound(alice, bob, carol)


@pytest.mark.parametrize("op", ["gather", "all_gather"])
@pytest.mark.parametrize("routers", ["old", "new"])
def test_old_and_new_members_share_one_operation(versions, routers, op, old, new):
    router = {"old": old, "new": new}[routers].router()
    alice = versions[0].agent("alice", router)
    members = bob, carol = old.agent("bob", router), new.agent("carol", router)

    def ending(id):
        ended = result(alice, id)
        if op == "all_gather":
            assert result(bob, id) == result(carol, id) == ended
        return ended.closed_by, outcomes(ended)

    for answering, declining in (members, members[::-1]):
        id = ask(alice, op, "group:bob,carol")
        answering.answer(take(answering), {"day": "tue ☃"})
        declining.decline(take(declining))
        expected = [Answered({"day": "tue ☃"}), Declined()][:: 1 if answering is bob else -1]
        assert ending(id) == ("settled", dict(zip(("bob", "carol"), expected, strict=True)))

    id = ask(alice, op, "group:bob,carol", deadline=2)
    assert ending(id) == ("deadline", {"bob": NoAnswer(), "carol": NoAnswer()})
    assert_sound(alice, bob, carol)


def test_an_old_and_a_new_router_share_one_postgres_store(postgres, versions):
    """The first version makes the tables, and each router serves an agent of each version."""
    first, second = versions
    here, there = first.router(postgres), second.router(postgres)
    alice, bob = first.agent("alice", here), second.agent("bob", here)
    members = bob, first.agent("carol", there), second.agent("dave", there)

    for number, sender in enumerate(members):
        sender.multicast("group:alice,bob,carol,dave", str(number))
        for reader in (alice, *members):
            assert reader is sender or text(take(reader)) == str(number)
    id = ask(alice, "all_gather", "group:bob,carol,dave")
    for member in members:
        member.answer(take(member), {"day": member.address})
    ended = result(alice, id)
    assert [each.outcome.content["day"] for each in ended.outcomes] == [m.address for m in members]
    assert [result(member, id) for member in members] == [ended] * 3
    assert_sound(alice, *members)

    # The second version has left the store in a state that the first can still open.
    first.register("erin", first.router(postgres))
    assert "agent:erin" in list(bob.agents())
