"""Stories of links that are slow, routers that miss each other's news, and routers that lie."""

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.limits import KIB
from moltzap_sim import Bandwidth, Delay, DishonestRouter, LostNotifications, LostStore, SlowDisk

from .scene import GROUP


def a_first_send_crosses_the_longest_delay(scene):
    """It must wait for the dial, the rebuild of an empty store, a look-up and its own record."""
    scene.world.inject(Delay("alice", 2))
    scene.world.inject(LostStore("alice"))()
    if scene.random.random() < 0.5:
        sent = scene.say("alice", "agent:bob", "far")
        scene.expect("the send", getattr(sent, "pending", sent), False)
    else:
        scene.expect("the question", scene.ask("alice", "agent:bob")[:4], "col_")
    scene.expect("the dials", scene.world.link("alice").dials, 2)


def a_gather_waits_for_answers_behind_a_slow_feed(scene):
    scene.options["heartbeat"] = 15
    scene.world.first_release.update(scene.random.choice([[], ["alice"]]))
    scene.restart("alice")
    scene.meet()
    id = scene.ask("alice", "agent:bob", deadline=3)
    scene.world.inject(Bandwidth("alice", 8000))
    scene.say("carol", "agent:alice", "x" * 240 * KIB)
    scene.answer("bob", "agent:alice", id)
    result = scene.do("alice", calls.Result(id)).item
    scene.expect("the end", result.closed_by, "settled")
    scene.say("alice", "agent:carol", "y" * 240 * KIB)
    scene.expect("an upload", scene.do("alice", calls.Flush(timeout=120)), None)
    scene.expect("the dials", scene.world.link("alice").dials, 2)


def an_endpoint_reads_no_faster_than_it_stores(scene):
    scene.meet()
    world, received = scene.world, []
    world.inject(SlowDisk("bob", 5))
    world.link("bob").down.taps.append(lambda _, data: received.append(len(data)))
    for _ in range(24):
        world.call("alice", calls.Send(proto.SendInput("agent:bob", "x" * 250 * KIB)))
    scene.run(4)
    scene.expect_between("the MiB on their way to Bob", sum(received) / 2**20, 0.2, 6)


def routers_find_what_they_were_not_told_of(scene):
    scene.options["routers"] = 2
    scene.meet()
    scene.run(scene.random.uniform(0, 5))
    lost = scene.random.random() < 0.5
    if lost:
        scene.world.inject(LostNotifications())
    for name in "alice", "bob":
        scene.say(name, GROUP, name)
    scene.run(5.1 * lost)
    found = [scene.texts(name) for name in ("alice", "bob", "carol")]
    scene.expect(
        "what came", [*found[:2], sorted(found[2])], [["bob"], ["alice"], ["alice", "bob"]]
    )


def a_lie_of_the_routers_is_named(scene):
    scene.meet()
    scene.say("alice", "agent:bob", "first")
    trick, kinds, texts = scene.random.choice(
        [
            ("forge", {"post-unverified", "post-malformed"}, ["first", "second"]),
            ("replay", {"post-replayed"}, ["first", "second"]),
            ("break-chain", {"feed-mismatch"}, ["first"]),
            ("backdate", {"feed-mismatch"}, ["first"]),
        ]
    )
    scene.world.inject(DishonestRouter("bob", [trick], 1))
    scene.say("alice", "agent:bob", "second")
    scene.expect(f"what came after {trick}", scene.texts("bob"), texts)
    if len(texts) == 2:
        scene.may_restart("bob")
    found = scene.problems("bob")
    scene.expect(f"whether {found} names {trick}", bool(found & kinds), True)


STORIES = [
    a_first_send_crosses_the_longest_delay,
    a_gather_waits_for_answers_behind_a_slow_feed,
    an_endpoint_reads_no_faster_than_it_stores,
    routers_find_what_they_were_not_told_of,
    a_lie_of_the_routers_is_named,
]
