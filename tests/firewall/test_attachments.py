"""Data, metadata and nested answers, as the firewall sees them."""

import pytest

from moltzap_proto import (
    Acknowledgements,
    Collective,
    CollectiveResponse,
    FirewallSendError,
    PlainLanguage,
    Policy,
    SendInput,
    Withheld,
    calls,
)
from tests.firewall.support import FORM, GROUP, Society, no_poison

DEEP = {"a": [{"b": ["fine", "POISON"]}]}
POISONED = [
    SendInput("agent:bob", data=DEEP),
    SendInput("agent:bob", "Fine.", data=[{"POISON": 1}]),
    SendInput("agent:bob", "Fine.", metadata={"note": "POISON"}),
    SendInput("agent:bob", "Fine.", metadata={"POISON": ""}),
    SendInput("agent:bob", "Fine?", Collective("gather", 60, FORM), metadata={"note": "POISON"}),
]


def test_nothing_that_a_message_carries_goes_out_unchecked():
    world = Society(alice=Policy(outgoing=[no_poison]))
    for input in POISONED:
        with pytest.raises(FirewallSendError):
            world.do("alice", calls.Send(input))
    assert not world.inbox("bob")


def test_nothing_that_a_message_carries_comes_in_unchecked():
    world = Society(bob=Policy(incoming=[no_poison]))
    for input in POISONED:
        world.do("alice", calls.Send(input))
    assert not world.inbox("bob") and not world.history("bob", "agent:alice")
    withheld = world.withheld("bob")
    assert ["POISON" in world.text("bob", each) for each in withheld] == [True] * len(POISONED)
    world.do("bob", calls.Release(withheld[2].check_id))
    assert [each.item.message.metadata for each in world.inbox("bob")] == [{"note": "POISON"}]


def test_a_nested_answer_is_checked_at_every_depth():
    world = Society(alice=Policy(incoming=[no_poison]), carol=Policy(outgoing=[no_poison]))
    world.run(5)
    form = {"type": "object", "properties": {"a": {"type": "array"}}}
    id = world.ask("alice", GROUP, "Well?", form=form, deadline=5).operation_id
    world.run(1)
    answer = calls.Send(SendInput("agent:alice", None, None, CollectiveResponse("accept", DEEP)))
    world.do("bob", answer)
    with pytest.raises(FirewallSendError):
        world.do("carol", answer)
    assert isinstance(world.do("alice", calls.Result(id)).item.outcomes[0].outcome, Withheld)


def test_rules_of_style_judge_only_the_text():
    world = Society(alice=Policy(outgoing=[PlainLanguage(["send_message"]), Acknowledgements()]))
    json = '{"tool": "send_message"}'
    for input in (
        SendInput(GROUP, data=[1, 2]),
        SendInput(GROUP, "Thanks!", data={"raw": json}),
        SendInput(GROUP, "The order is attached.", metadata={"raw": json}),
    ):
        world.do("alice", calls.Send(input))
    assert len(world.inbox("bob")) == 3
    for input in (
        SendInput(GROUP, json, data=1),
        SendInput(GROUP, "Thanks!", metadata={"a": "b7"}),
    ):
        with pytest.raises(FirewallSendError):
            world.do("alice", calls.Send(input))
