"""A provider that is slow, busy or away gives no verdict, and loses no message."""

import pytest

from moltzap_proto import Assessed, FirewallSendError, Judgment, Policy, TextRule, calls
from tests.firewall.support import Society, judging

POLICY = Policy(
    text_rules=[TextRule("kind", "safety", "Be kind.")], provider=judging(lambda _: ("complies", 1))
)


class Server:
    """A model server for bob that works on `slots` requests at once, also on abandoned ones."""

    def __init__(self, world, seconds=4, slots=1):
        self.world, self.seconds, self.free_at = world, seconds, [0] * slots
        self.error, self.asked = lambda text: None, []
        world.host("bob").assess = self.assess

    def assess(self, action, answer):
        text, now = action.candidate.text, self.world.schedule.now
        self.asked.append(text)
        if error := self.error(text):
            self.world.schedule.after(0.01, lambda: answer(Assessed(action.id, error=error)))
            return
        self.free_at.sort()
        self.free_at[0] = max(self.free_at[0], now) + self.seconds
        judgment = Judgment("violates" if "rude" in text else "complies", 1)
        reply = Assessed(action.id, {rule.id: judgment for rule in action.rules})
        self.world.schedule.after(self.free_at[0] - now, lambda: answer(reply))


def backlog(world):
    status = world.do("bob", calls.ReadStatus())
    return status.unchecked, [problem.kind for problem in status.problems]


@pytest.mark.parametrize(("seconds", "slots", "within"), [(4, 1, 50), (12, 1, 200), (4, 8, 16)])
def test_messages_from_many_conversations_all_arrive(seconds, slots, within):
    world, names = Society(bob=POLICY), [f"peer-{n}" for n in range(12)]
    Server(world, seconds, slots)
    for name in names:
        world.add_agent(name)
        world.say(name, "agent:bob", name)
    world.run(0.5)
    assert backlog(world) == (12, [])
    world.run(within)
    assert backlog(world) == (0, [])
    assert sorted(world.texts("bob")) == sorted(names) and not world.withheld("bob")


@pytest.mark.parametrize("error", ["the model's server answered HTTP 429", "ConnectionError"])
def test_what_came_in_during_an_outage_is_held_and_then_judged_in_order(error):
    world = Society(bob=POLICY)
    server = Server(world)
    server.error = lambda text: error
    for text in ("one", "rude", "two", "three"):
        world.say("alice", "agent:bob", text)
    world.run(300)
    world.reopen("bob", POLICY)
    world.run(300)
    assert world.texts("bob") == [] and backlog(world) == (4, ["check-unavailable"])
    assert len(server.asked) < 100

    server.error = lambda text: None
    world.run(60)
    assert world.texts("bob") == ["one", "two", "three"] and backlog(world) == (0, [])
    assert [d.refusal for d in world.do("bob", calls.ReadDecisions())] == [
        *(None, "prohibited", None, None)
    ]


@pytest.mark.parametrize("pause", [0, 0.3, 7])
def test_the_owner_can_release_a_text_that_waits_for_the_provider(pause):
    world = Society(bob=POLICY)
    Server(world).error = lambda text: "down"
    world.say("alice", "agent:bob", "urgent")
    assert world.do("bob", calls.CatchUp(timeout=10))
    (held,) = world.withheld("bob")
    world.run(pause)
    assert world.text("bob", held) == "urgent"
    world.do("bob", calls.Release(held.check_id))
    assert world.texts("bob") == ["urgent"] and backlog(world) == (0, [])


def test_a_text_that_the_provider_cannot_judge_stays_held_and_lets_the_next_ones_by():
    world = Society(bob=POLICY)
    Server(world, 1).error = lambda text: "garbled" if text == "odd" else None
    for text in ("odd", "next"):
        world.say("alice", "agent:bob", text)
    assert world.texts("bob") == ["next"]
    assert [d.refusal for d in world.withheld("bob")] == ["check-unavailable"]


def test_a_result_waits_for_its_answers_to_be_judged():
    world = Society(bob=POLICY)
    server = Server(world)
    asked = world.ask("bob", "agent:alice", "Well?")
    server.error = lambda text: "down"
    world.run(1)
    world.answer("alice", "agent:bob", "fine")
    world.run(100)
    assert world.inbox("bob") == []
    server.error = lambda text: None
    result = world.do("bob", calls.Result(asked.operation_id)).item
    assert result.outcomes[0].outcome.content == {"note": "fine"}


def test_a_send_outlasts_one_refusal_and_fails_closed_in_an_outage():
    world, errors = Society(bob=POLICY), ["HTTP 429"]
    server = Server(world)
    server.error = lambda text: errors.pop() if errors else None
    world.say("bob", "agent:alice", "first")
    server.error = lambda text: "down"
    with pytest.raises(FirewallSendError) as error:
        world.say("bob", "agent:alice", "second")
    assert (error.value.refusal, error.value.feedback[0].next_action) == (
        "check-unavailable",
        "wait",
    )
    assert world.texts("alice") == ["first"]
