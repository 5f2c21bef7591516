"""Enough and withdrawal, beside the release's members, daemons and clients."""

import pytest

from moltzap_proto import Answered, CollectiveError, ConnectError, NoAnswer, OperationFailed
from tests.trials.release.support import FORM, WAIT, ask, assert_sound, outcomes, result, take

GROUP = "group:bob,carol"
TUESDAY = {"day": "tue"}


@pytest.mark.parametrize("routers", ["old", "new"])
@pytest.mark.parametrize("how", ["enough", "withdrawn"])
def test_a_released_member_of_a_gather_is_simply_not_told(old, new, routers, how):
    router = {"old": old, "new": new}[routers].router()
    alice, carol, dave = (new.agent(name, router) for name in ("alice", "carol", "dave"))
    bob = old.agent("bob", router)
    id = ask(alice, "gather", "group:bob,carol,dave", enough=1 if how == "enough" else None)
    request = take(bob)
    carol.answer(take(carol), TUESDAY)
    alice.catch_up(timeout=WAIT)
    alice.withdraw(id)
    ended = result(alice, id)
    assert ended.closed_by == how
    assert outcomes(ended) == {"bob": NoAnswer(), "carol": Answered(TUESDAY), "dave": NoAnswer()}

    assert_sound(alice, bob, carol, dave)
    assert list(bob.open_requests()) == [request] and not list(dave.open_requests())
    bob.answer(request, TUESDAY)
    assert_sound(bob, alice)
    assert result(alice, id) == ended and not list(alice.inbox())


def test_a_released_member_takes_a_withdrawn_all_gather_as_a_failure(old, new):
    router = new.router()
    alice, bob, carol = (
        new.agent("alice", router),
        old.agent("bob", router),
        new.agent("carol", router),
    )
    with pytest.raises(CollectiveError, match="agent:bob must upgrade"):
        ask(alice, "all_gather", GROUP, enough=1)
    assert not list(alice.history(GROUP))

    id = ask(alice, "all_gather", GROUP)
    request = take(bob)
    carol.answer(take(carol), TUESDAY)
    alice.withdraw(id)
    assert result(alice, id) == result(carol, id) and result(alice, id).closed_by == "withdrawn"
    assert isinstance(result(bob, id), OperationFailed)
    with pytest.raises(CollectiveError, match="no longer open"):
        bob.answer(request, TUESDAY)


def test_a_released_daemon_refuses_what_it_cannot_do(old, new):
    router = new.router()
    bob, _ = new.agent("bob", router), new.register("carol", router)
    old.register("alice", router)
    alice = new.client(old.daemon("alice"))
    id = ask(alice, "gather", GROUP)
    for call in (
        lambda: alice.gather(GROUP, "Who?", FORM, deadline=5, enough=1),
        lambda: ask(alice, "gather", GROUP, enough=1),
        lambda: alice.withdraw(id),
        lambda: alice.progress(id),
    ):
        with pytest.raises(ConnectError, match="older version"):
            call()
    bob.catch_up(timeout=WAIT)
    assert [request.id for request in bob.open_requests()] == [id]

    command = "-m", "moltzap_drivers", "ask", GROUP, "Tea?", "--deadline", "1", "--profile", "alice"
    with new.spawn(*command) as plain, new.spawn(*command, "--enough", "1") as refused:
        assert b"the deadline passed" in plain.communicate(timeout=WAIT)[0]
        assert refused.wait(WAIT) == 1


def test_a_released_client_can_read_both_endings(old, new):
    router = new.router()
    bob, _ = new.agent("bob", router), new.agent("carol", router)
    new.register("alice", router)
    daemon = new.daemon("alice")
    alice, released = new.client(daemon), old.client(daemon)

    id = ask(alice, "gather", GROUP, enough=1)
    bob.answer(take(bob), TUESDAY)
    ended = take(released)
    assert (ended.id, ended.closed_by, outcomes(ended)["bob"]) == (
        id,
        "deadline",
        Answered(TUESDAY),
    )
    alice.withdraw(ask(alice, "all_gather", GROUP, idempotency_key="second"))
    assert "withdrew" in take(released).error
    with pytest.raises(CollectiveError, match="withdrew"):
        released.all_gather(GROUP, "Which day?", FORM, deadline=600, idempotency_key="second")
