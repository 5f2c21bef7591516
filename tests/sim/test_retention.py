"""What a router deletes with `retain` and `expire`, and what it must keep."""

import pytest

from moltzap_proto import RouterMachine, ServiceConfigError, calls
from moltzap_proto.admin.agents import ListAgents
from moltzap_proto.admin.keys import Revoke
from moltzap_proto.admin.retention import ResumeDeletion
from moltzap_proto.limits import DAY
from moltzap_proto.schema.migration import MARK
from moltzap_proto.schema.router import FEEDS, RECORDS
from moltzap_sim import ClockJump, ClockSkew, Damage, LostStore, PowerCut, SlowDisk
from moltzap_sim.router_log import rows_of
from tests.firewall.support import GROUP
from tests.sim.deleting import HOUR, Deleting


def format_of(world):
    return MARK.decode(world.router.disk.rows[MARK.prefix]).format


def test_nothing_is_deleted_unless_asked():
    world = Deleting()
    world.say("alice", GROUP, "Hello")
    world.run(1000 * DAY)
    assert (world.stored(), format_of(world)) == (1, 1)


def test_a_post_goes_when_it_is_old_and_all_have_taken_it():
    world = Deleting(retain="2d")
    world.leave("carol")
    world.say("alice", GROUP, "For all")
    use = world.use("alice")
    world.say("alice", "agent:bob", "For bob")
    world.run(2 * DAY - HOUR)
    assert (world.stored(), format_of(world)) == (2, 1)
    world.run(3 * HOUR)
    assert (world.stored(), format_of(world), world.use("alice")) == (1, 2, use)
    world.run(10 * DAY)
    assert [each.untaken for each in world.admin(ListAgents()).agents] == [0, 0, 1]
    world.restart("carol")
    assert (world.texts("carol"), world.problems("carol")) == (["For all"], {})
    world.run(2 * HOUR)
    assert (world.stored(), world.use("alice"), world.log) == (0, 0, [])
    assert len(list(rows_of(FEEDS, world.router.disk.rows))) == 3  # one at each floor


def test_a_conversation_goes_on_after_all_of_it_has_been_deleted():
    world = Deleting(retain="1h")
    world.say("alice", "agent:bob", "One")
    world.run(2 * HOUR)
    assert world.stored() == 0
    for name in ("router", "bob"):
        world.host(name).crash()
        world.restart(name)
    world.say("alice", "agent:bob", "Two")
    assert (world.texts("bob"), world.problems("bob")) == (["One", "Two"], {})


def test_what_an_agent_reports_as_taken_survives_a_power_cut():
    for attempt in range(8):
        world = Deleting(retain="1m")
        world.host("bob").disk._random.seed(attempt)
        world.say("alice", "agent:bob", "Keep this")
        world.run(20)
        heal = world.inject(PowerCut("bob"))
        world.run(200)
        assert world.stored() == 0
        heal()
        assert (world.texts("bob"), world.problems("bob")) == (["Keep this"], {})


def test_a_post_that_is_received_but_not_yet_stored_is_kept():
    world = Deleting(retain="1m")
    world.run(5)
    world.inject(SlowDisk("bob", 300))
    world.say("alice", "agent:bob", "Hello")
    world.run(200)
    assert world.stored() == 1


def test_two_routers_delete_each_post_once():
    world = Deleting(routers=2, retain="20s")
    for number in range(30):
        world.say("alice", GROUP, f"Number {number}")
        world.run(1)
    world.run(40)
    deleted = [
        each._machine._router.monitor.totals["records_deleted_total"] for each in world.routers
    ]
    assert (world.stored(), sum(deleted), world.use("alice"), world.log) == (0, 30, 0, [])
    assert len(world.texts("carol")) == 30


def test_nothing_expires_that_an_agent_of_the_first_release_lacks():
    world = Deleting(old=["bob"], retain="1d", expire="2d")
    world.leave("bob")
    world.say("alice", "agent:bob", "Still here")
    world.run(30 * DAY)
    world.restart("bob")
    assert world.texts("bob") == ["Still here"]
    world.run(DAY + 2 * HOUR)  # the first hello that shows it is not yet believed
    assert world.stored() == 1
    world.run(DAY)
    assert (world.stored(), world.problems("bob")) == (0, {})


def test_an_agent_that_is_shut_out_for_its_version_holds_nothing_back():
    world = Deleting(old=["bob"], expire="1h", min_link_version=2)
    world.leave("bob")
    world.say("alice", "agent:bob", "Hello")
    world.run(2 * HOUR)
    assert world.stored() == 0


def test_a_revoked_name_holds_nothing_back_for_longer_than_the_retention():
    world = Deleting(retain="2h")
    world.leave("carol")
    world.say("alice", GROUP, "Before")
    world.run(10 * HOUR)
    world.admin(Revoke("carol"))
    world.run(HOUR)
    assert world.stored() == 1
    world.run(2 * HOUR)
    assert world.stored() == 0


def test_a_hello_that_a_crash_takes_back_does_not_count():
    world = Deleting(old=["bob"], retain="1h")
    world.run(5)
    before = dict(world.host("bob").disk.rows)
    world.say("alice", "agent:bob", "Hello")
    for rows in (None, before):
        world.leave("bob")
        if rows:
            world.run(5 * DAY)
            world.host("bob").disk.replace(rows)
        world.restart("bob")
    assert (world.texts("bob"), world.problems("bob")) == (["Hello"], {})


def test_an_agent_of_the_first_release_that_has_lost_its_store_is_told_to_upgrade():
    world = Deleting(old=["bob"], retain="1h")
    world.say("alice", "agent:bob", "Hello")
    world.run(3 * DAY)
    world.inject(LostStore("bob"))()
    assert "upgrade" in world.problems("bob")["feed-mismatch"]


def jump_while_running(world):
    world.inject(ClockSkew("router", 200 * DAY))


def leap_while_running(world):
    world.inject(ClockJump("router", 200 * DAY))


def jump_across_a_restart(world):
    world.router.crash()
    world.inject(ClockSkew("router", 200 * DAY))
    world.restart("router")


@pytest.mark.parametrize("jump", [jump_while_running, leap_while_running, jump_across_a_restart])
def test_after_a_jump_of_the_clock_deletion_waits_for_the_operator(jump):
    world = Deleting(expire="180d")
    world.say("alice", GROUP, "Hello")
    assert world.admin(ResumeDeletion()) is None
    jump(world)
    world.run(HOUR)
    world.router.crash()  # which must not make it forget
    world.restart("router")
    world.run(HOUR)
    assert (world.stored(), world.log.count("deletion-waits")) == (1, 2)
    assert (
        b"moltzap_deletion_waits 1"
        in repr(world.router._machine._router.page(b"/metrics")).encode()
    )
    assert world.admin(ResumeDeletion()) == pytest.approx(200 * DAY, abs=HOUR)
    world.run(5)
    assert world.stored() == 0


def test_time_that_did_not_pass_makes_no_post_older():
    world = Deleting(retain="3d")
    world.say("alice", GROUP, "Before")
    world.run(DAY)
    world.inject(ClockSkew("router", 200 * DAY))()
    world.run(5)
    world.admin(ResumeDeletion(wrong_clock=True))
    world.say("alice", GROUP, "After")
    for days, left in ((1.9, 2), (0.2, 1), (0.8, 1), (0.2, 0)):
        world.run(days * DAY)
        assert world.stored() == left


def test_a_clock_that_is_put_right_before_it_stamps_anything_leaves_no_trace():
    world = Deleting(expire="3d")
    world.say("alice", GROUP, "Hello")
    for name in world.agents:
        world.leave(name)
    put_right = world.inject(ClockSkew("router", 200 * DAY))
    world.run(HOUR)
    world.router.crash()
    put_right()
    world.restart("router")
    assert world.admin(ResumeDeletion()) is None
    for days, left in ((2.8, 1), (0.3, 0)):
        world.run(days * DAY)
        assert world.stored() == left


def test_a_damaged_record_is_reported_and_holds_up_no_other_feed():
    world = Deleting(retain="1h")
    world.say("alice", "agent:bob", "Spoilt")
    world.run(20)
    world.inject(Damage("router", RECORDS.name, "remove"))
    world.add_agent("dave")
    world.say("carol", "agent:dave", "Sound")
    world.run(2 * HOUR)
    assert (world.stored(), set(world.log)) == (1, {"store-failed"})
    assert world.do("dave", calls.ReadStatus()).connected


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"retain": "30"}, "retain must be a time .* like 30d.* not '30'"),
        ({"expire": "0d"}, "expire must be a time"),
        ({"expire": float("nan")}, "expire must be a time"),
        ({"retain": True}, "retain must be a time"),
        (
            {"retain": "30d", "expire": "12h"},
            r"retain \(30d\) must not be longer than expire \(12h\)",
        ),
    ],
)
def test_a_bad_period_is_refused(options, complaint):
    with pytest.raises(ServiceConfigError, match=complaint):
        RouterMachine(epoch=0, entropy=bytes, **options)
