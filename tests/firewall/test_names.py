"""The names that a blocked sender chooses reach the owner, and not the agent."""

from moltzap_proto import AllowedSenders, Policy, calls
from moltzap_sim import DishonestMember
from tests.firewall.support import GROUP, Society


def test_a_group_is_named_in_decisions_only_once_something_in_it_has_passed():
    world = Society(bob=Policy(incoming=[AllowedSenders(["alice"])]))
    world.say("carol", GROUP, "psst")
    world.say("carol", "agent:bob", "psst")

    def shown(**options):
        world.run(1)
        decisions = world.do("bob", calls.ReadDecisions(**options))
        return [(d.sender, d.address) for d in decisions if d.stops]

    direct, hidden = ("agent:carol", "agent:carol"), ("agent:(withheld)", "agent:(withheld)")
    assert shown() == [("agent:carol", "group:(withheld)"), direct]
    assert shown(hide_senders=True) == [("agent:(withheld)", "group:(withheld)"), hidden]
    assert shown(owner_token="any") == [("agent:carol", GROUP), direct]
    world.say("alice", GROUP, "Hello")
    assert shown(hide_senders=True) == [("agent:carol", GROUP), hidden]


def test_status_says_that_a_strangers_post_was_bad_and_not_where_or_why():
    world = Society(bob=Policy(incoming=[AllowedSenders([])]))
    world.inject(DishonestMember("carol", "garbage", times=8))
    for _ in range(8):
        world.say("alice", GROUP, "psst")  # which gives carol her chance
        world.run(1)
    world.run(5)
    assert GROUP in repr(world.do("alice", calls.ReadStatus()).problems)
    problems = world.do("bob", calls.ReadStatus()).problems
    assert problems and all(
        problem.detail.endswith(" of group:(withheld): your owner's log has the detail")
        for problem in problems
    )
