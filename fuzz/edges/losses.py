"""Stories of operations that go on after the router has deleted or lost some records."""

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.collectives import rules
from moltzap_sim import Crash, RejectedPosts, Restore
from moltzap_sim.router_log import RouterLog

from ..cheating import Cheat
from .scene import FORM, GROUP, NAMES


def an_answer_that_a_member_cannot_check_fails_its_all_gather(scene):
    """Carol has missed records 2 and 3, but the gap has told her the hash of the last."""
    scene.options["router_options"] = {"expire": "1m"}
    log = RouterLog(scene.world)
    scene.meet()
    scene.world.host("carol").crash()
    for text in "Missed", "Missed too":
        scene.say("alice", GROUP, text)
    scene.run(90)
    scene.world.restart("carol")
    scene.run(1)
    bob = Cheat(scene.world, "bob")
    for sequence in 1, 2, 3:
        scene.ask("alice", GROUP, "all_gather", deadline=5)
        body, seen = rules.pad(rules.encode_answer({"day": "mon"})), log.entries[sequence - 1].head
        bob._append(bob._answer(log.entries[-1], body, seen=seen))
        scene.run(6)
    scene.expect("alice's endings", scene.endings("alice"), ["deadline"] * 3)
    scene.expect("carol's endings", scene.endings("carol"), ["deadline", "failed", "deadline"])


def a_close_passes_the_quota_although_its_request_is_deleted(scene):
    scene.options["router_options"] = {"quota": 3000, "retain": "1m"}
    id = scene.ask("alice", GROUP, "all_gather", deadline=600)
    scene.run(120)
    scene.may_restart("router")
    for size in 1000, 100, 1:  # until not even the smallest message fits
        sends = (scene.say("alice", "agent:bob", "x" * size) for _ in range(20))
        scene.expect("whether the quota fills", any(each.rejected for each in sends), True)
    for name in "bob", "carol":
        scene.answer(name, GROUP, id)
    scene.run(1)
    for name in NAMES:
        scene.expect(f"{name}'s last ending", scene.endings(name)[-1:], ["settled"])


def a_gather_is_pending_while_one_request_waits_behind_a_lost_message(scene):
    world, member = scene.world, scene.random.choice(["bob", "carol"])
    restore = world.inject(Restore())
    world.inject(Crash(member, lasts=5))
    scene.say("alice", f"agent:{member}", "Lost")
    accept = world.inject(RejectedPosts("alice", 1))
    restore()
    scene.run(40)  # by now the tries to send it again are many seconds apart
    accept()
    terms = proto.Collective("gather", 3600, FORM)
    for pending in True, False:
        sent = scene.say("alice", GROUP, "When?", "key", collective=terms)
        scene.run(0.1)
        scene.expect("the requests", len(scene.items(member, proto.CollectiveRequest)), 1 - pending)
        scene.expect("whether the send is pending", sent.pending, pending)
        scene.do("alice", calls.Flush())


STORIES = [
    an_answer_that_a_member_cannot_check_fails_its_all_gather,
    a_close_passes_the_quota_although_its_request_is_deleted,
    a_gather_is_pending_while_one_request_waits_behind_a_lost_message,
]
