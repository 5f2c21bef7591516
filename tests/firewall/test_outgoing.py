"""What the firewall lets an agent send."""

import pickle

import pytest

from moltzap_proto import (
    CollectiveError,
    Feedback,
    Finding,
    FirewallSendError,
    Policy,
    SendInput,
    TextRule,
    calls,
)
from moltzap_sim import Partition
from tests.firewall.support import GROUP, Society, judging, no_poison

STRICT = Policy(outgoing=[no_poison])
SLOW = Policy(
    text_rules=[TextRule("kind", "norm", "Be kind.", direction="outgoing")],
    provider=judging(lambda _: ("complies", 1)),
)


@pytest.mark.parametrize("failure_delivery", ["result", "inbound"])
def test_a_refused_send_raises_and_leaves_no_post(failure_delivery):
    world = Society(alice=STRICT)
    form = {"type": "object", "properties": {"POISON": {"type": "string"}}}
    options = {"failure_delivery": failure_delivery, "idempotency_key": "k"}
    for send in (
        lambda: world.say("alice", GROUP, "POISON", **options),
        lambda: world.ask("alice", GROUP, "POISON?", **options),
        lambda: world.ask("alice", GROUP, "Fine?", "all_gather", form, **options),
    ):
        with pytest.raises(FirewallSendError, match="Stay away") as refused:
            send()
        error = pickle.loads(pickle.dumps(refused.value))
        assert (error.refusal, error.feedback) == (
            "prohibited",
            [Feedback("stop", "Stay away from it.")],
        )
        assert world.withheld("alice")[-1].check_id == error.check_id
    assert len(world.withheld("alice")) == 3  # a gather is checked once
    assert world.do("alice", calls.Verify()).records == 0
    assert not world.inbox("alice") and not world.inbox("bob")
    assert not any(b"POISON" in value for value in world.rows("alice"))


def test_a_refused_answer_leaves_the_request_open():
    world = Society(bob=STRICT)
    id = world.ask("alice", "agent:bob", "Notes?").operation_id
    world.run(1)
    with pytest.raises(FirewallSendError):
        world.answer("bob", "agent:alice", "some\nPOISON")
    world.answer("bob", "agent:alice", "fine")
    assert world.do("alice", calls.Result(id)).item.outcomes[0].outcome.content == {"note": "fine"}


def test_guidance_comes_with_the_result_and_again_with_its_key():
    world = Society(alice=Policy("guidance", outgoing=[no_poison]))
    first = world.say("alice", "agent:bob", "POISON", idempotency_key="k")
    assert [entry.rule_id for entry in first.guidance.instructions] == ["no_poison"]
    assert world.say("alice", "agent:bob", "POISON", idempotency_key="k") == first
    assert world.texts("bob") == ["POISON"]
    assert len(world.do("alice", calls.ReadDecisions())) == 1


def test_a_request_that_expires_during_the_check_is_not_sent():
    world = Society(alice=SLOW)
    with pytest.raises(CollectiveError) as refused:
        world.ask("alice", "agent:bob", "Quick?", deadline=1)
    assert refused.value.failure.kind == "deadline-passed"

    world.ask("bob", "agent:alice", "Quick?", deadline=2)
    world.run(1.5)
    with pytest.raises(CollectiveError) as refused:
        world.answer("alice", "agent:bob", "just now")
    assert refused.value.failure.kind == "deadline-passed"
    assert world.history("bob", "agent:alice") == ["Quick?"]


def test_sends_made_together_keep_their_order_and_a_shared_key_sends_once():
    world = Society(alice=SLOW)
    sends = [
        world.call("alice", calls.Send(SendInput("agent:bob", text), text))
        for text in ("one", "two", "one", "three")
    ]
    results = [world.wait(send) for send in sends]
    assert results[0] == results[2]
    assert world.texts("bob") == ["one", "two", "three"]


def test_rules_count_sends_that_the_router_has_not_confirmed():
    def two_at_most(candidate):
        return Finding("revise", "Enough.", "wait") if len(candidate.history) >= 2 else None

    world = Society(alice=Policy(outgoing=[two_at_most]))
    world.say("alice", "agent:bob", "one")
    world.inject(Partition(["alice"]))
    assert world.say("alice", "agent:bob", "two").pending
    with pytest.raises(FirewallSendError, match="next: wait"):
        world.say("alice", "agent:bob", "three")


def test_a_rule_knows_whether_our_own_question_is_open_there():
    asking = []
    world = Society(alice=Policy(outgoing=[lambda candidate: asking.append(candidate.asking)]))
    world.ask("alice", "agent:bob", "First?")
    world.say("alice", "agent:bob", "Still there?")
    world.say("alice", "agent:carol", "Elsewhere.")
    world.answer("bob", "agent:alice", "yes")
    world.run(1)
    world.say("alice", "agent:bob", "Done.")
    assert asking == [False, True, False, False]
