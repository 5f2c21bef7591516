"""A client of one version drives a daemon of the other."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from moltzap_proto import (
    Answered,
    CollectiveError,
    Declined,
    FirewallSendError,
    ReadError,
    SendError,
)
from tests.trials.release.support import (
    FORM,
    WAIT,
    ask,
    assert_sound,
    outcomes,
    result,
    take,
    text,
)

POLICY = """
format = "moltzap.message-policy/v1"
mode = "enforcement"
incoming = [{ use = "allowed-senders", agents = ["bob"] }]
outgoing = [{ use = "credentials" }]
"""


def test_every_call_of_a_client(versions):
    clients, daemons = versions
    router = daemons.router()
    profile = clients.register("alice", router)
    (clients.home / "profiles/alice/policy.toml").write_text(POLICY)
    alice = clients.client(daemons.daemon("alice"))
    bob, carol = daemons.agent("bob", router), daemons.agent("carol", router)

    sent = alice.multicast("agent:bob", "Lunch? ☃", idempotency_key="lunch")
    assert alice.multicast("agent:bob", "Lunch? ☃", idempotency_key="lunch") == sent
    assert text(take(bob)) == "Lunch? ☃"
    bob.multicast("agent:alice", "At noon?")
    (waiting,) = alice.inbox(wait=WAIT)
    assert waiting.item == take(alice) and text(waiting.item) == "At noon?"
    assert alice.history("agent:bob")[-1] == waiting.item.message
    assert [each.address for each in alice.conversations()] == ["agent:bob"]
    assert list(alice.agents()) == ["agent:alice", "agent:bob", "agent:carol"]

    id = ask(bob, "all_gather", "group:alice,carol")
    request = take(alice)
    assert list(alice.open_requests()) == [request]
    with pytest.raises(CollectiveError) as refused:
        alice.answer(request, {})
    assert [each.field for each in refused.value.failure.fields] == ["day"]
    alice.answer(request, {"day": "tue"})
    carol.decline(take(carol))
    assert result(alice, id) == result(bob, id) == result(carol, id)

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(alice.gather, "agent:bob", "Which day?", FORM, deadline=WAIT)
        bob.answer(take(bob), {"day": "wed"})
        assert outcomes(asking.result()) == {"bob": Answered({"day": "wed"})}
    id = ask(bob, "gather", "agent:alice")
    alice.decline(take(alice))
    assert outcomes(result(bob, id)) == {"alice": Declined()}

    carol.multicast("agent:alice", "Psst")
    assert alice.catch_up(timeout=WAIT)
    (stopped,) = [each.check_id for each in alice.decisions() if each.refusal]
    assert alice.withheld_text(stopped, owner_token=profile.owner_token) == "Psst"
    assert alice.release(stopped, owner_token=profile.owner_token).released
    assert text(take(alice)) == "Psst"

    with pytest.raises(FirewallSendError):
        alice.multicast("agent:bob", "The password is in postgres://app:s3cr3tPw9x@db/app")
    with pytest.raises(SendError, match="unknown-agent"):
        alice.multicast("agent:nobody", "Is anyone there?")
    with pytest.raises(ReadError, match="invalid-address"):
        alice.history("bob")
    with pytest.raises(TimeoutError):
        alice.receive(timeout=0)
    assert_sound(alice)


def test_turns_and_commands(versions):
    clients, daemons = versions
    router = daemons.router()
    daemon, bob = daemons.daemon("alice", router), daemons.agent("bob", router)
    daemons.register("carol", router)

    store = clients.call("MemoryKeyValueStore")
    alice = clients.open("aio.acquire_harness_client", daemon.mcp_url, store, token=daemon.token)
    alice.start_conversation(["bob", "carol"], "Lunch is on Tuesday.")
    assert text(take(bob)) == "Lunch is on Tuesday."
    bob.multicast("agent:alice", "Where?")
    turn = alice.next_turn(timeout=WAIT)
    assert turn.text == "Where?" and "Lunch is on Tuesday." in turn.prompt
    turn.reply("In the park.")
    assert text(take(bob)) == "In the park."

    # A command finds the daemon through the profile, and goes through it.
    send = ["-m", "moltzap_drivers", "send", "agent:bob", "At noon.", "--profile=alice", "--json"]
    with clients.spawn(*send) as command:
        assert json.loads(command.stdout.read())["pending"] is False
    assert text(take(bob)) == "At noon."
