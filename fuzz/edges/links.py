"""Stories of the link and the clocks: when an endpoint dials, gives up, and says so."""

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.limits import DAY
from moltzap_proto.schema.router import CARDS
from moltzap_sim import (
    ClockSkew,
    Delay,
    FailedCommit,
    FullDisk,
    Reset,
    SecondProcess,
    Stall,
    Suspend,
)


def _dials_in(scene, name, seconds):
    link = scene.world.link(name)
    before = link.dials
    scene.run(seconds)
    return link.dials - before


def _deadline_error(scene):
    """By how many seconds the deadline that Alice sets now differs from the right one."""
    clock = scene.world.router.clock
    right, id = clock.read() + clock.epoch + 9000, scene.ask("alice", "agent:bob", deadline=9000)

    def error():
        (request,) = [each for each in scene.read("bob", calls.ReadOpenRequests) if each.id == id]
        return request.deadline_at / 1000 - right

    return error


def dials_back_off_to_half_a_minute(scene):
    scene.meet()
    mend = scene.cut_off("alice")
    # Her last send hurries the dials for 5 s, to one every half second at the most.
    scene.expect_between("the dials of 10 s", _dials_in(scene, "alice", 10), 3, 11)
    scene.run(200)
    scene.expect_between("the dials of 600 s", _dials_in(scene, "alice", 600), 20, 40)
    scene.expect("the problems", scene.problems("alice"), {"network-unavailable"})
    scene.expect("the reports", scene.reports.count(("alice", "network-unavailable")), 1)
    mend()
    scene.expect("a send, which dials at once", scene.say("alice", "agent:bob", "a").pending, False)
    scene.expect("the problems afterwards", scene.problems("alice"), set())
    for _ in range(4):
        scene.world.inject(Reset("alice"))
        scene.expect("the dials just after a reset", _dials_in(scene, "alice", 0.2), 1)
    scene.run(40)
    scene.world.inject(FailedCommit("router"))  # which closes the link, but is the first trouble
    scene.world.call("alice", calls.Send(proto.SendInput("agent:bob", "b")))
    scene.expect("the dials just after that", _dials_in(scene, "alice", 0.2), 1)


def a_send_that_waits_dials_every_second(scene):
    scene.meet()
    mend = scene.cut_off("alice")
    scene.run(200)
    call = scene.world.call("alice", calls.Send(proto.SendInput("agent:bob", "a")))
    scene.run(scene.random.uniform(0.5, 3.5))
    mend()
    scene.expect("the send", scene.finish(call, 1.2).pending, False)


def a_silent_link_is_given_up(scene):
    scene.options["heartbeat"] = 15
    scene.meet()
    scene.expect("the dials of an idle link", _dials_in(scene, "alice", 100), 0)
    scene.say("alice", "agent:bob", "a")
    scene.world.inject(Stall("alice", "down", lasts=100))
    link = scene.world.link("alice")
    dials = link.dials
    scene.expect_between("the silence", scene.seconds_until(lambda: link.dials > dials, 99), 25, 32)
    scene.expect_between("a dial", scene.seconds_until(lambda: link.dials > dials + 1, 99), 10, 11)


def a_call_without_a_reply_ends_its_connection(scene):
    scene.meet()
    link = scene.world.link("alice")
    link.up.rewriters.append(lambda message: [])
    scene.world.call("alice", calls.Send(proto.SendInput("agent:bob", "a")))
    scene.run(scene.random.choice([1, 20]))
    scene.world.call("alice", calls.Send(proto.SendInput("agent:bob", "b")))
    scene.run(1)
    link.up.rewriters.clear()
    scene.run_to(30)
    scene.expect("the dials within 30 s", link.dials, 1)
    scene.run_to(33)
    scene.expect("what came after that", scene.texts("bob"), ["a", "b"])


def a_stuck_router_that_answers_pings_is_given_up(scene):
    """Heartbeats show that the link is alive, but not that the router is getting on with a call."""
    scene.options["heartbeat"] = scene.random.choice([5, 10, 15])
    scene.meet()
    link = scene.world.link("alice")
    link.up.rewriters.append(lambda message: [])  # Pings are not messages, so they still pass.
    scene.world.call("alice", calls.Send(proto.SendInput("agent:bob", "a")))
    scene.run(1)
    link.up.rewriters.clear()
    waited = 1 + scene.seconds_until(lambda: link.dials > 1, 99)
    scene.expect_between("the wait for a reply", waited, 29.9, 32)
    scene.run(1)
    scene.expect("what came after that", scene.texts("bob"), ["a"])


def some_troubles_stop_the_link(scene):
    trouble = scene.random.choice(["replaced", "replaced", "router-changed", "not-registered"])
    scene.options["routers"] = scene.random.choice([1, 2, 3]) if trouble == "replaced" else 1
    scene.meet()
    world = scene.world
    if trouble != "replaced":
        kept = dict(world.router.disk.rows) if trouble == "not-registered" else {}
        kept.pop(CARDS.prefix + b"alice", None)
        world.router.crash()
        world.router.disk.replace(kept)
        world.router.start()
    waiting = world.call("alice", calls.Receive())
    if trouble == "replaced":
        world.inject(SecondProcess("alice", lasts=1))
    scene.expect("a wait", scene.finish(waiting, 5), trouble)
    scene.expect("the problems", scene.problems("alice"), {trouble})
    refusal = trouble if trouble == "not-registered" else "network-unavailable"
    scene.expect("a send", scene.say("alice", "agent:bob", "a"), refusal)
    scene.expect("a read that waits", scene.do("alice", calls.ReadInbox(5)), trouble)
    dials = _dials_in(scene, "alice", 100)  # it asks now and then whether the store is back
    scene.expect(f"{dials} dials", dials == 0 if trouble == "replaced" else 3 <= dials <= 7, True)
    scene.expect("a read after those", scene.do("alice", calls.ReadInbox(5)), trouble)


def the_first_read_sees_the_waiting_mail(scene):
    scene.meet()
    scene.world.inject(Delay("bob", scene.random.choice([0, 0.7, 2])))
    reads = [calls.ReadInbox(), calls.ReadHistory("agent:alice"), calls.ReadOpenRequests()]
    for count, request in enumerate(scene.random.sample(reads, 3), 1):
        scene.world.host("bob").crash()
        scene.ask("alice", "agent:bob", deadline=9000)
        scene.world.restart("bob")
        scene.expect(repr(request), len(scene.do("bob", request).items), count)
    scene.cut_off("bob")
    scene.restart("bob")
    scene.finish(scene.world.call("bob", calls.ReadInbox()), 7)


def a_full_router_disk_is_named(scene):
    scene.meet()
    mend = scene.world.inject(FullDisk("router"))
    scene.expect("a send", scene.say("alice", "agent:bob", "kept").pending, True)
    for _ in range(5):
        scene.run(scene.random.uniform(0, 3))
        scene.expect("the problems", scene.problems("alice"), {"router-failing"})
    mend()
    scene.run(35)
    scene.expect("the problems afterwards", scene.problems("alice"), set())
    scene.expect("what came", scene.texts("bob"), ["kept"])
    told = [kind for name, kind in scene.reports if name == "router" and kind.startswith("store")]
    scene.expect("the router's log", told, ["store-failed", "store-recovered"])
    scene.world.inject(Delay("alice", 1))
    scene.world.call("alice", calls.Send(proto.SendInput("agent:bob", "on its way")))
    scene.expect("the problems while a later post waits", scene.problems("alice"), set())


def a_wrong_clock_sets_right_deadlines(scene):
    """What the endpoint has learnt of the router's time also serves it when it starts offline."""
    scene.meet()
    scene.world.inject(ClockSkew("alice", scene.random.choice([-DAY, -60, 60, DAY])))
    scene.may_restart("alice")
    scene.run(scene.random.choice([0, 100]))
    scene.expect_between("the error online", _deadline_error(scene)(), -0.2, 0.2)
    mend = scene.cut_off("alice")
    scene.may_restart("alice")
    if scene.random.random() < 0.5:
        scene.world.inject(Suspend("alice", lasts=3000))
        scene.run(3001)
    error = _deadline_error(scene)
    mend()
    scene.run(31)
    scene.expect_between("the error offline", error(), -1.5, 1.5)


def a_slow_clock_is_corrected_before_a_question(scene):
    scene.meet()
    scene.world.inject(ClockSkew("alice", rate=scene.random.choice([0.9, 1.1])))
    scene.run(scene.random.choice([80, 2000]))
    scene.expect_between("the error", _deadline_error(scene)(), -0.2, 0.2)


def stamps_never_go_back(scene):
    mend = scene.world.inject(ClockSkew("router", 3600))
    scene.run(1)
    scene.expect_between("a deadline's error after a leap", _deadline_error(scene)(), -0.2, 0.2)
    scene.say("alice", "agent:carol", "before")
    mend()
    scene.may_restart("router", power=True)
    scene.run(50)
    scene.say("alice", "agent:carol", "after")
    before, after = scene.read("alice", calls.ReadHistory, "agent:carol")
    scene.expect_between("the time between", (after.sent_at - before.sent_at) / 1000, 49, 51)
    told = {kind for name, kind in scene.reports if name == "router"}
    scene.expect("the router's log", told, {"clock-leapt", "clock-ahead"})


def a_clock_that_is_set_back_revives_no_request(scene):
    id = scene.ask("alice", "agent:bob", deadline=5)
    scene.run(10)
    scene.say("alice", "agent:bob", "a")
    scene.run(0.1)
    scene.cut_off("bob")
    scene.world.host("bob").crash()
    scene.world.inject(ClockSkew("bob", -3600))
    scene.world.restart("bob")
    scene.expect("the open requests", scene.read("bob", calls.ReadOpenRequests), [])
    scene.expect("an answer", scene.answer("bob", "agent:alice", id), "request-expired")


STORIES = [
    dials_back_off_to_half_a_minute,
    a_send_that_waits_dials_every_second,
    a_silent_link_is_given_up,
    a_call_without_a_reply_ends_its_connection,
    a_stuck_router_that_answers_pings_is_given_up,
    some_troubles_stop_the_link,
    the_first_read_sees_the_waiting_mail,
    a_full_router_disk_is_named,
    a_wrong_clock_sets_right_deadlines,
    a_slow_clock_is_corrected_before_a_question,
    stamps_never_go_back,
    a_clock_that_is_set_back_revives_no_request,
]
