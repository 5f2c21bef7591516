"""The world's faults do what they say, and the machines get through each of them."""

import json

import msgspec
import pytest

from moltzap_proto import (
    ClosedError,
    Collective,
    Notice,
    Reply,
    Report,
    SendError,
    SendInput,
    StoreError,
    calls,
)
from moltzap_sim import (
    Bandwidth,
    ClockJump,
    ClockSkew,
    Crash,
    Damage,
    Delay,
    FailedCommit,
    FailingDisk,
    Fault,
    FirstRelease,
    Fragment,
    FullDisk,
    Jitter,
    LostStore,
    Partition,
    Pause,
    PowerCut,
    Reset,
    Rollback,
    SecondProcess,
    SlowDisk,
    Stall,
    Suspend,
    World,
)
from moltzap_sim.world.happenings import Crashed, Stored
from moltzap_sim.world.plan import among, parse_fault
from moltzap_sim.world.world import EPOCH

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}


def pair(seed=0, **options):
    """Alice and Bob, who have met, with everything that happens from then on in `seen`."""
    world = World(seed, **options)
    world.add_agent("alice")
    world.add_agent("bob")
    world.wait(send(world, "hello"))
    world.wait(world.call("bob", calls.Acknowledge(receive(world).delivery_token)))
    world.seen = []
    world.observe(lambda name, happening: world.seen.append((world.now, name, happening)))
    return world


def send(world, text, key=None):
    return world.call("alice", calls.Send(SendInput("agent:bob", text), key))


def receive(world):
    return world.wait(world.call("bob", calls.Receive()), 600)


def transit(world):
    start = world.now
    send(world, "timed")
    receive(world)
    return world.now - start


def unread(world):
    page = world.wait(world.call("bob", calls.ReadInbox()))
    return [delivery.item.message.content[0].text for delivery in page]


def notices(world, topic):
    return [
        (when, name)
        for when, name, happening in world.seen
        if isinstance(happening, Notice) and happening.topic == topic
    ]


def every_fault(**when):
    for name in ("alice", "bob"):
        for direction in ("up", "down", "both"):
            yield Delay(name, 0.7, direction, **when)
            yield Jitter(name, 0.7, direction, **when)
            yield Fragment(name, 40, direction, **when)
            yield Bandwidth(name, 8000, direction, **when)
            yield Reset(name, direction, **when)
            yield Stall(name, direction, **when)
        yield Partition([name], **when)
    for name in ("alice", "bob", "router"):
        yield from (kind(name, **when) for kind in (Crash, PowerCut, Pause, Suspend, FullDisk))
        yield from (FailedCommit(name, kept, **when) for kept in (False, True))
        yield SlowDisk(name, 0.3, **when)
        yield FailingDisk(name, 0.5, **when)
        yield ClockSkew(name, -3600, 1.5, **when)
        yield ClockJump(name, 3600, **when)


@pytest.mark.parametrize("heartbeat", [None, 15])
@pytest.mark.parametrize("lasts", [2, 50])
def test_every_message_arrives_once_and_in_order_through_each_fault(heartbeat, lasts):
    for seed, fault in enumerate(every_fault(lasts=lasts)):
        world = pair(seed, heartbeat=heartbeat)
        world.plan([msgspec.structs.replace(fault, at=world.now, steps=seed % 9)])
        for text in "abc":
            while True:
                try:
                    world.wait(send(world, text, key=text), 600)
                    break
                except (SendError, ClosedError):
                    world.run(5)
        world.run(150)
        assert [text for text in unread(world) if text != "hello"] == list("abc"), fault


@pytest.mark.parametrize("kind", [Crash, PowerCut])
@pytest.mark.parametrize("name", ["alice", "bob", "router"])
def test_a_process_can_be_killed_at_every_step_of_a_send(kind, name):
    for steps in range(12):
        world = pair(steps)
        world.plan([kind(name, at=world.now, steps=steps, lasts=1)])
        send(world, "once", key="k")
        world.run(60)
        assert any(isinstance(happening, Crashed) for _, _, happening in world.seen)
        world.wait(send(world, "once", key="k"))
        world.run(60)
        assert unread(world).count("once") == 1


def test_a_seed_fixes_everything_and_another_seed_changes_it():
    def history(seed):
        world = pair(seed, faults=[Jitter("bob", 1), Fragment("alice")])
        world.wait(send(world, "again"))
        world.run()
        return world.seen, world.router.disk.rows

    assert history(1) == history(1)
    assert history(1)[0] != history(2)[0]


@pytest.mark.parametrize(
    ("fault", "extra"),
    [
        (Delay("bob", 2, "down"), 2),
        (Delay("bob", 2, "up"), 0),
        (Delay("alice", 2, "up"), 2),
        (Stall("bob", "down", lasts=3), 3),
        (Stall("bob", "up", lasts=3), 0),
        (Pause("router", lasts=4), 4),
        (SlowDisk("router", 1), 1),
    ],
)
def test_faults_cost_the_time_that_they_state(fault, extra):
    world = pair()
    world.run(1)
    world.inject(fault)
    assert transit(world) == pytest.approx(extra, abs=0.01)


def test_a_healed_fault_leaves_no_trace():
    world = pair()
    heal = world.inject(Delay("bob", 2))
    heal()
    heal()
    assert transit(world) < 0.01


def test_jitter_varies_and_fragments_take_a_step_each():
    world = pair()
    heal = world.inject(Jitter("bob", 1, "down"))
    times = [transit(world) for _ in range(10)]
    assert 0.2 < max(times) - min(times) < 1
    heal()
    world.inject(Fragment("bob", 1))
    before = world.steps
    transit(world)
    assert world.steps - before > 500


@pytest.mark.parametrize("heartbeat", [None, 15])
@pytest.mark.parametrize("fault", [Stall("bob"), PowerCut("router"), Pause("router")])
def test_silence_ends_a_connection_with_or_without_heartbeats(heartbeat, fault):
    world = pair(heartbeat=heartbeat)
    world.inject(fault)
    world.run(60)
    (when,) = [when for when, name in notices(world, "disconnect") if name == "bob"]
    assert 15 < when < 31


def test_a_partition_refuses_dials_until_it_ends():
    world = pair()
    world.inject(Partition(["bob"], lasts=100))
    assert 100 < transit(world) < 131
    assert [name for _, name in notices(world, "connect")] == ["bob"]


def test_a_reader_that_takes_nothing_holds_the_router_back():
    world = pair()
    world.inject(Stall("bob", "down", lasts=20))
    written = []
    world.link("bob").down.rewriters.append(lambda message: written.append(message) or [message])
    for _ in range(20):
        world.wait(send(world, "x" * 100_000))
    assert len(written) < 5
    assert [len(receive(world).item.message.content[0].text) for _ in range(20)] == [100_000] * 20


def test_a_power_cut_loses_only_a_suffix_of_the_unsynced_commits():
    losses = set()
    for seed in range(10):
        world = pair(seed)
        world.run(1)  # in which bob stores alice's receipt
        world.seen.clear()
        states = [dict(world.host("bob").disk.rows)]
        for text in "abcd":
            world.wait(send(world, text))
            world.run(1)
            states.append(dict(world.host("bob").disk.rows))
        commits = [h for _, name, h in world.seen if name == "bob" and isinstance(h, Stored)]
        assert [commit.sync for commit in commits] == [False] * 4
        world.inject(PowerCut("bob"))
        lost = world.seen[-1][2].lost
        if lost <= 4:
            assert world.host("bob").disk.rows == states[4 - lost]
        losses.add(lost)
    assert len(losses) > 2


def test_a_full_disk_fails_the_send_and_the_process_restarts_when_there_is_room():
    world = pair()
    world.inject(FullDisk("alice", lasts=10))
    with pytest.raises(SendError, match="persistence-failed"):
        world.wait(send(world, "lost"))
    world.run(5)
    assert not world.host("alice").up
    world.run(6)
    world.wait(send(world, "kept"))
    world.run()
    assert unread(world) == ["kept"]


def test_a_crash_ends_calls_and_lasts_until_every_outage_is_over():
    world = pair()
    call = world.call("bob", calls.Receive())
    world.inject(Crash("bob", lasts=10))
    world.inject(Crash("bob", lasts=1))
    assert isinstance(call.error, ClosedError)
    world.run(5)
    assert isinstance(world.call("bob", calls.Ready()).error, ClosedError)
    world.run(6)
    assert unread(world) == []


def test_clock_faults_move_stamps_and_timers():
    world = pair(faults=[ClockSkew("router", 3600)])
    send(world, "stamped")
    assert receive(world).item.message.sent_at // 1000 == EPOCH + 3600
    for fault, seconds in (ClockJump("bob", 70), 30), (ClockSkew("bob", rate=2), 50):
        start, call = world.now, world.call("bob", calls.Receive(timeout=100))
        world.inject(fault)
        world.run(until=lambda call=call: call.done)
        assert world.now - start == pytest.approx(seconds)


def test_a_narrow_link_takes_time_by_size_and_speeds_up_when_it_heals():
    for lasts, seconds in (None, 8), (3, 3):
        world = pair()
        world.inject(Bandwidth("bob", 10_000, "down", lasts=lasts))
        send(world, "x" * 60_000)  # which is 80,000 bytes as base64
        receive(world)
        assert seconds <= world.now < seconds + 0.6


def test_a_sleeping_computer_stops_its_timers_but_not_the_wall_clock():
    world = pair()
    start, call = world.now, world.call("bob", calls.Receive(timeout=100))
    world.run(10)
    world.inject(Suspend("bob", lasts=3600))
    world.run(until=lambda: call.done)
    assert world.now - start == pytest.approx(3700)
    assert world.host("bob").clock.wall() == pytest.approx(EPOCH + world.now, abs=0.001)


@pytest.mark.parametrize("kept", [False, True])
def test_a_failed_commit_is_kept_or_lost_as_the_fault_says(kept):
    world = pair()
    world.inject(FailedCommit("alice", kept))
    with pytest.raises(SendError, match="outcome-unknown"):
        world.wait(send(world, "in doubt"))
    world.run(60)
    assert unread(world) == ["in doubt"] * kept


def test_a_lost_store_is_rebuilt_from_the_log():
    world = pair()
    world.inject(LostStore("bob", lasts=1))
    assert not world.host("bob").disk.rows
    world.run(60)
    assert unread(world) == ["hello"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_rollback_restores_what_the_router_held_when_it_began(restart):
    world = pair()
    backup, restore = dict(world.router.disk.rows), world.inject(Rollback(restart))
    world.wait(send(world, "forgotten"))
    assert world.router.disk.rows != backup
    restore()
    assert world.router.disk.rows == backup
    assert any(isinstance(happening, Crashed) for _, _, happening in world.seen) == restart


@pytest.mark.parametrize("copied", [False, True])
def test_a_second_process_takes_the_agents_place(copied):
    world = pair()
    world.inject(SecondProcess("bob", copied))
    world.run(1)
    world.wait(send(world, "for the second"))
    world.run(1)
    assert unread(world) == []
    assert len(world.wait(world.call("bob#2", calls.ReadInbox()))) == (1 if copied else 2)


def test_an_agent_of_the_first_release_speaks_its_link_until_it_is_upgraded():
    world, said = pair(), []
    world.link("bob").up.rewriters.append(lambda message: said.append(message) or [message])
    world.inject(FirstRelease("bob", lasts=1))
    world.run(2)
    hellos = [json.loads(message)["params"] for message in said if b'"hello"' in message]
    assert [hello["version"] for hello in hellos] == [1, 2]


def test_damage_stops_whoever_reads_it_until_it_is_put_right():
    world = pair()
    world.wait(send(world, "spoilt"))
    world.run(1)
    world.inject(Crash("bob", lasts=0))
    world.inject(Damage("bob", "inbox", lasts=10))
    world.run(1)
    with pytest.raises(StoreError, match="damaged"):
        unread(world)
    world.run(20)
    assert unread(world) == ["spoilt"]


def test_idle_time_takes_no_steps():
    world = pair()
    question = SendInput("agent:bob", "When?", Collective("gather", 30 * 86400, FORM))
    result = world.wait(world.call("alice", calls.Ask(question)))
    assert result.closed_by == "deadline"
    assert world.now > 30 * 86400
    assert world.steps < 200


def test_a_cancelled_call_gets_no_reply_and_consumes_nothing():
    world = pair()
    call = world.call("bob", calls.Receive())
    world.cancel(call)
    world.wait(send(world, "still here"))
    assert receive(world).item.message.content[0].text == "still here"
    replies = [h.call for _, name, h in world.seen if name == "bob" and isinstance(h, Reply)]
    assert not call.done and call.id not in replies


def test_a_plan_is_plain_data():
    plan = list(every_fault(at=1.5, lasts=2))
    assert [parse_fault(fault) for fault in json.loads(msgspec.json.encode(plan))] == plan
    assert msgspec.to_builtins(Crash("bob", at=1)) == {"kind": "crash", "target": "bob", "at": 1}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "flood"}, "the kinds are .*crash"),
        ({"kind": "crash"}, "missing required field `target`"),
        ({"kind": "crash", "target": "bob", "last": 3}, "unknown field `last`"),
        ({"kind": "delay", "agent": "bob", "seconds": -1}, "seconds must be 0 or more"),
        ({"kind": "crash", "target": "bobb"}, "nobody in this world is called 'bobb'"),
        ({"kind": "stall", "agent": "router"}, "named by its agent"),
    ],
)
def test_a_bad_fault_is_refused_by_its_cause(fault, message):
    with pytest.raises(ValueError, match=message):
        pair().inject(fault)


class Stutter(Fault, frozen=True, tag="test-stutter"):
    agent: str

    def inflict(self, world):
        def twice(message):
            return [message] * (2 if b'"feed"' in message else 1)

        return among(twice, world.link(self.agent).down.rewriters)


def test_a_fault_from_another_module_can_rewrite_the_feed():
    world = pair()
    world.inject({"kind": "test-stutter", "agent": "bob"})
    world.inject(Reset("bob"))  # so that a handshake passes the rewriter too
    world.wait(send(world, "twice"))
    world.run()
    reports = [h.problem.kind for _, _, h in world.seen if isinstance(h, Report)]
    assert "feed-mismatch" in reports
    assert unread(world) == ["twice"]


def test_a_message_can_be_slipped_into_a_link():
    world = pair()
    forged = b'{"jsonrpc":"2.0","id":"x","method":"append","params":{"posts":["AAAA"]}}'
    assert world.link("alice").insert("up", forged)
    world.run(0.01)
    reports = [(name, h.problem.detail) for _, name, h in world.seen if isinstance(h, Report)]
    assert any(name == "router" and "post-malformed" in detail for name, detail in reports)
    world.inject(Partition(["alice"]))
    assert not world.link("alice").insert("up", forged)
