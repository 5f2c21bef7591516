"""The router's store is restored from a backup, and its agents heal by themselves."""

import asyncio
from functools import partial

import pytest

from moltzap_proto import (
    Collective,
    CollectiveError,
    CollectiveResponse,
    Multicast,
    NotConnectedError,
    OperationFailed,
    SendInput,
    calls,
)
from moltzap_proto.admin.registration import Reopen
from moltzap_proto.schema.router import CARDS
from moltzap_sim import (
    Crash,
    FalseMarks,
    FirstRelease,
    Invariants,
    LostStore,
    Partition,
    PostCommitted,
    PostSent,
    PowerCut,
    RejectedPosts,
    Restore,
    Rollback,
    SecondProcess,
    World,
)
from moltzap_sim.swarm.limits import shrunken
from moltzap_sim.world.faults import Reissue, Revoke
from tests.sim.support import chat, echo, events, run

GROUP = "group:alice,bob,carol"
FORM = {"type": "object", "properties": {"day": {"type": "string"}}}


class Fleet(World):
    """Alice, bob and carol, with every invariant watching."""

    def __init__(self, **options):
        super().__init__(**options)
        self.invariants = Invariants(self)
        for name in ("alice", "bob", "carol"):
            self.add_agent(name)
        self.run(1)

    def ask(self, name, request):
        return self.wait(self.call(name, request), 600)

    def send(self, name, to, text=None, key=None, **rest):
        return self.ask(name, calls.Send(SendInput(to, text, **rest), key))

    def history(self, name, at):
        return [each.text for each in self.invariants.facts.read_all(name, calls.ReadHistory(at))]

    def items(self, name):
        return [each.item for each in self.invariants.facts.read_all(name, calls.ReadInbox())]

    def texts(self, name):
        return [item.message.text for item in self.items(name) if isinstance(item, Multicast)]

    def problems(self, name):
        return {each.kind: each.detail for each in self.ask(name, calls.ReadStatus()).problems}

    def check(self):
        self.invariants.settle()
        self.invariants.check_at_rest()


@pytest.mark.parametrize(("routers", "restart"), [(1, True), (2, False)])
def test_lost_messages_come_again_in_order_and_before_the_outbox(routers, restart):
    world = Fleet(routers=routers)
    world.send("alice", GROUP, "kept")
    restore = world.inject(Restore(restart))
    reach_carol = world.inject(Partition(["carol"]))
    sent = [world.send("alice", GROUP, f"lost {n}") for n in (1, 2)]
    world.run(1)
    before = world.ask("bob", calls.ReadInbox()).items
    checkpoint = world.ask("bob", calls.ReadTranscript(GROUP)).checkpoint
    reach_alice = world.inject(Partition(["alice"]))
    sent.append(world.send("alice", GROUP, "waited", reply_to=sent[0].post_id))
    for heal in (restore, reach_alice, reach_carol):
        heal()
    world.run(90)
    sent.append(world.send("alice", GROUP, "new", reply_to=sent[-1].post_id))
    world.run(1)

    everything = ["kept", "lost 1", "lost 2", "waited", "new"]
    for name in ("alice", "bob", "carol"):
        assert world.history(name, GROUP) == everything
        assert list(world.problems(name)) == ["router-restored"]
    assert world.texts("bob") == world.texts("carol") == everything
    assert [item.message.post_id for item in world.items("carol")[1:]] == [
        result.post_id for result in sent
    ]
    assert world.ask("bob", calls.ReadInbox()).items[:3] == before
    later = world.ask("bob", calls.ReadTranscript(GROUP, cursor=checkpoint))
    assert [message.text for message in later.items] == ["waited", "new"]
    assert "lost 2 record(s)" in world.problems("alice")["router-restored"]
    world.check()


def test_a_conversation_that_the_backup_lacks_begins_again():
    world = Fleet()
    restore = world.inject(Restore())
    world.send("alice", "agent:bob", "hello")
    world.send("bob", "agent:alice", "hello yourself")
    restore()
    world.run(5)
    world.send("alice", "agent:bob", "still there?")
    world.inject(LostStore("bob", lasts=1))
    world.run(5)
    assert world.history("alice", "agent:bob") == ["hello", "hello yourself", "still there?"]
    assert world.texts("bob") == ["hello", "still there?"]
    world.check()


def test_an_operation_that_spans_the_mark_fails_for_those_who_lack_its_result():
    world = Fleet()
    question = Collective("all_gather", 600, FORM)
    id = world.send("alice", GROUP, "Which day?", collective=question).operation_id
    world.run(1)
    restore = world.inject(Restore())
    world.send("carol", GROUP, collective_response=CollectiveResponse("accept", {"day": "Mo"}, id))
    world.inject(Crash("carol", lasts=10))
    world.send("bob", GROUP, collective_response=CollectiveResponse("accept", {"day": "Tu"}, id))
    world.run(1)
    restore()
    world.run(60)
    alices, bobs, carols = (world.ask(name, calls.Result(id)).item for name in world.agents)
    assert alices.outcomes == bobs.outcomes
    assert isinstance(carols, OperationFailed)
    assert "restored" in carols.error
    world.check()


def test_requests_end_at_the_mark_and_an_unsent_answer_is_dropped_with_a_word():
    world = Fleet()
    id = world.send("alice", GROUP, "Day?", collective=Collective("gather", 600, FORM)).operation_id
    answer = CollectiveResponse("accept", {"day": "Mo"}, id)
    world.run(1)
    world.inject(Partition(["bob"], lasts=20))
    unsent = world.send("bob", "agent:alice", collective_response=answer)
    world.inject(Restore())()
    world.run(90)
    assert isinstance(world.ask("alice", calls.Result(id)).item, OperationFailed)
    told = world.items("bob")[-1]
    assert (told.id, "answer to agent:alice was dropped" in told.error) == (unsent.post_id, True)
    with pytest.raises(CollectiveError, match="no longer open"):
        world.send("carol", "agent:alice", collective_response=answer)
    world.check()


def test_a_rejected_resend_is_kept_and_holds_back_only_its_own_conversation():
    world = Fleet()
    restore = world.inject(Restore())
    world.inject(Crash("bob", lasts=5))
    for n in range(8):
        world.send("alice", "agent:bob", f"lost {n}")
    world.inject(Partition(["alice"], lasts=6))
    waiting = world.send("alice", "agent:bob", "waited")
    accept = world.inject(RejectedPosts("alice", 1))
    restore()
    world.run(40)
    assert "agent:bob" in world.problems("alice")["resend-waiting"]
    assert world.send("alice", "agent:bob", "later", reply_to=waiting.post_id).pending
    accept()
    assert not world.send("alice", "agent:carol", "elsewhere").pending
    assert world.ask("alice", calls.ReadStatus()).pending == 10
    world.inject(RejectedPosts("alice", 0.3, lasts=200))
    world.ask("alice", calls.Flush())
    world.run(1)
    assert "resend-waiting" not in world.problems("alice")
    # The last is no resend, so if its turn comes while posts are rejected it may fail like any.
    later = [] if "post-rejected" in world.problems("alice") else ["later"]
    assert world.texts("bob") == [*(f"lost {n}" for n in range(8)), "waited", *later]
    world.check()


@pytest.mark.parametrize("held_back", ["bob", "carol"])
def test_a_gather_is_pending_while_any_of_its_requests_waits_behind_a_resend(held_back):
    world = Fleet()
    restore = world.inject(Restore())
    world.inject(Crash(held_back, lasts=5))
    world.send("alice", f"agent:{held_back}", "lost")
    accept = world.inject(RejectedPosts("alice", 1))
    restore()
    world.run(40)
    accept()
    question = SendInput(GROUP, "When?", Collective("gather", 3600, FORM))
    send = calls.Send(question, idempotency_key="once")
    assert world.ask("alice", send).pending
    world.ask("alice", calls.Flush())
    assert not world.ask("alice", send).pending
    world.check()


def test_a_backup_that_an_earlier_restore_passed_over_can_be_restored_after_all():
    world = Fleet()
    older = world.inject(Restore())
    world.send("alice", GROUP, "one")
    newer = world.inject(Restore())
    world.send("alice", GROUP, "two")
    older()
    world.run(5)
    world.inject(Crash("carol", lasts=20))
    world.send("alice", GROUP, "three")
    newer()
    world.run(60)
    assert world.texts("bob") == world.texts("carol") == ["one", "two", "three"]
    assert list(world.problems("bob")) == ["router-restored"]
    world.check()


def test_an_older_copy_of_a_profile_does_not_send_again_what_was_resent_long_ago():
    world = Fleet()
    restore = world.inject(Restore())
    first = world.send("alice", "agent:bob", "lost", key="k")
    world.run(1)
    alice, log = world.host("alice"), world.invariants.facts.log
    copy = dict(alice.disk.rows)
    restore()
    world.run(5)
    for rows in (copy, {}):
        alice.crash()
        alice.disk.replace(rows)
        alice.start()
        world.run(5)
        assert world.send("alice", "agent:bob", "lost", key="k") == first
        assert [entry.message_id for entry in log.feeds["bob"]] == [first.post_id]


def test_the_first_release_stops_if_it_is_past_the_backup_and_heals_once_upgraded():
    world = Fleet()
    restore = world.inject(Restore())
    upgrades = [world.inject(FirstRelease(name)) for name in ("bob", "carol")]
    world.run(5)
    world.send("bob", "agent:alice", "lost")
    restore()
    world.run(5)
    assert "feed-mismatch" in world.problems("bob")
    assert not world.send("carol", "agent:alice", "past the mark").pending
    for upgrade in upgrades:
        upgrade()
    world.run(5)
    assert list(world.problems("bob")) == list(world.problems("carol")) == ["router-restored"]
    assert world.texts("alice") == ["lost", "past the mark"]
    assert [entry.author for entry in world.invariants.facts.log.feeds["alice"]] == ["carol", "bob"]


def test_undoing_a_restore_by_hand_stops_the_agents_until_the_store_is_marked():
    world = Fleet()
    undo = world.inject(Rollback(restart=True))
    world.inject(Restore())()
    world.run(5)
    undo()
    world.run(5)
    assert "mark the store" in world.problems("alice")["feed-mismatch"]


@pytest.mark.parametrize("trouble", ["router-changed", "feed-mismatch", "not-registered"])
def test_an_agent_that_met_the_wrong_store_comes_back_after_the_restore(trouble):
    world = World()
    for name in ("alice", "bob"):
        world.add_agent(name)
    ask, disk = partial(Fleet.ask, world), world.router.disk
    ask("alice", calls.Send(SendInput("agent:bob", "kept")))
    restore, old = world.inject(Restore()), dict(disk.rows)
    world.host("bob").crash()
    ask("alice", calls.Send(SendInput("agent:bob", "lost")))
    last = dict(disk.rows)
    if trouble == "not-registered":
        del old[CARDS.prefix + b"alice"]
    world.router.crash()
    disk.replace({} if trouble == "router-changed" else old)
    world.router.start()
    world.run(100)
    with pytest.raises(NotConnectedError, match=trouble):
        ask("alice", calls.Receive())
    world.router.crash()
    world.run(100)  # a router that is away for a while must not end the waiting
    disk.replace(last)
    restore()
    world.router.start()
    world.restart("bob")
    world.run(35)
    assert trouble not in [each.kind for each in ask("alice", calls.ReadStatus()).problems]
    assert not ask("alice", calls.Send(SendInput("agent:bob", "new"))).pending
    world.run(1)
    texts = [each.item.message.text for each in ask("bob", calls.ReadInbox())]
    assert texts == ["kept", "lost", "new"]


def test_a_mark_that_the_router_shows_to_only_some_comes_to_light():
    world = Fleet()
    world.inject(FalseMarks("carol", "hide"))
    world.inject(Restore())()
    world.run(5)
    assert not world.problems("carol")
    world.send("bob", GROUP, "first since")
    world.run(1)
    assert "agent:bob says" in world.problems("carol")["restore-unseen"]
    assert world.texts("carol") == ["first since"]
    world.check()


@pytest.mark.parametrize("author", ["alice", "bob"])
def test_peers_bring_back_the_name_of_an_agent_who_is_away(author):
    world = Fleet()
    restore = world.inject(Restore(lacks=("bob", "carol")))
    world.send(author, "agent:bob" if author == "alice" else "agent:alice", "lost")
    world.run(1)
    world.host("bob").crash()
    restore()
    world.run(5)
    assert not world.send("alice", "agent:bob", "since").pending
    assert not world.send("carol", "agent:alice", "nobody had my receipt but me").pending
    assert set(world.problems("alice")) == {"router-restored"}
    world.host("bob").start()
    world.run(5)
    assert world.texts("bob") == ["lost", "since"][author == "bob" :]
    world.check()


def test_an_agent_that_joins_after_a_restore_is_not_troubled_with_it():
    world = Fleet()
    world.inject(Restore())()
    world.run(1)
    world.ask("router", Reopen())
    world.add_agent("dave")
    world.send("alice", "agent:dave", "welcome")
    world.run(1)
    assert (world.texts("dave"), world.problems("dave")) == (["welcome"], {})


@pytest.mark.parametrize("stolen", [False, True])
def test_a_new_key_sends_again_what_the_former_one_sent_unless_a_thief_had_that(stolen):
    world = Fleet()
    restore, reach_carol = world.inject(Restore()), world.inject(Partition(["carol"]))
    if stolen:
        world.inject(Crash("alice", lasts=3))
        world.inject(SecondProcess("alice", False, lasts=2))
        world.send("alice#2", GROUP, "by the thief")
        world.run(5)
    world.send("alice", GROUP, "by the owner")
    world.inject(Reissue("alice"))
    world.run(5)
    restore()
    reach_carol()
    world.run(60)
    for name in ("bob", "carol"):
        world.ask(name, calls.Trust("alice", world.fingerprint("alice")))
    world.run(5)
    assert world.texts("bob") == ["by the thief"] * stolen + ["by the owner"]
    assert world.texts("carol") == ["by the owner"]
    assert ("also used elsewhere" in world.problems("alice")["router-restored"]) == stolen


def test_a_lost_message_waits_for_a_changed_key_and_is_given_up_for_a_revoked_one():
    world = Fleet()
    restore = world.inject(Restore())
    for name in ("bob", "carol"):
        world.inject(Crash(name, lasts=20))
    _, refused = (world.send("alice", f"agent:{name}", "lost") for name in ("bob", "carol"))
    world.inject(Reissue("bob"))
    world.inject(Revoke("carol"))
    world.run(5)
    restore()
    world.run(60)
    assert [item.id for item in world.items("alice")] == [refused.post_id]
    assert "key-changed" in world.problems("alice")["resend-waiting"]
    world.ask("alice", calls.Trust("bob", world.fingerprint("bob")))
    world.ask("alice", calls.Flush())
    world.run(1)
    assert world.texts("bob") == ["lost"]


@pytest.mark.parametrize("restart", [False, True])
def test_more_than_a_window_of_posts_behind_a_parked_message_hold_back_no_other_address(restart):
    with shrunken({"mailbox.outbox:_WINDOW_POSTS": 3}):
        world = Fleet()
        restore = world.inject(Restore())
        world.send("alice", "agent:bob", "lost")
        accept = world.inject(RejectedPosts("alice", 1))
        restore()
        world.run(70)
        later = [f"later {n}" for n in range(7)]
        for text in later:
            world.ask("alice", calls.Send(SendInput("agent:bob", text), wait=False))
        accept()
        assert not world.send("alice", "agent:carol", "elsewhere").pending
        assert world.ask("alice", calls.ReadStatus()).pending == 8
        if restart:
            world.inject(Crash("alice"))()
        world.send("alice", "agent:bob", "last")
        world.ask("alice", calls.Flush())
        world.run(1)
        assert world.texts("bob") == ["lost", *later, "last"]
        world.check()


def test_a_lost_message_that_a_new_key_could_not_read_is_no_repeat():
    world = Fleet()
    world.send("alice", GROUP, "kept")
    world.inject(Reissue("bob"))
    world.run(5)
    restore = world.inject(Restore())
    world.send("alice", GROUP, "lost")
    world.ask("alice", calls.Trust("bob", world.fingerprint("bob")))
    assert world.texts("bob") == ["kept"]
    restore()
    world.run(5)
    assert world.texts("bob") == ["kept", "lost"]


def test_a_ledger_shows_a_resent_message_as_sent_once_and_committed_twice():
    async def program(run):
        conversation = await chat(run)
        await asyncio.sleep(2)
        await conversation.send("lost")
        await asyncio.sleep(30)

    result = run(program, {"faults": [Restore(at=1, lasts=2)]}, echo=echo)
    result.raise_for_failure()
    sent = [event.post_id for event in events(result, PostSent)]
    assert len(sent) == 2
    assert sorted(event.post_id for event in events(result, PostCommitted)) == sorted(2 * sent)


def test_a_backup_from_before_any_post_is_given_no_date():
    world = World()
    world.add_agent("alice")
    restore = world.inject(Restore())
    world.add_agent("bob")
    Fleet.ask(world, "alice", calls.Send(SendInput("agent:bob", "lost")))
    restore()
    world.run(5)
    (problem,) = Fleet.ask(world, "alice", calls.ReadStatus()).problems
    assert "restored to its state before its first post" in problem.detail


def test_a_lost_message_that_was_given_up_is_not_taken_up_again_by_a_later_restore():
    world = Fleet()
    older = world.inject(Restore())
    world.send("alice", "agent:bob", "only in the newer backup")
    newer = world.inject(Restore())
    given_up = world.send("alice", "agent:bob", "in neither")
    reissue = world.inject(Revoke("bob"))
    world.run(5)
    older()
    world.run(5)
    assert world.items("alice")[-1].id == given_up.post_id
    world.send("alice", "agent:carol", "so that the two histories part")
    reissue()
    world.run(5)
    world.ask("alice", calls.Trust("bob", world.fingerprint("bob")))
    newer()
    world.run(90)
    feed = world.invariants.facts.log.feeds["bob"]
    assert given_up.post_id not in [entry.message_id for entry in feed]


@pytest.mark.parametrize("seed", range(3))
def test_a_power_cut_does_not_undo_giving_up_a_lost_message(seed):
    world = Fleet(seed=seed)
    restore = world.inject(Restore())
    world.send("alice", "agent:bob", "lost")
    world.inject(Revoke("bob"))
    world.run(5)
    restore()
    world.run(5)
    told = world.items("alice")
    world.inject(Partition(["alice"]))
    world.inject(PowerCut("alice"))()
    assert world.items("alice") == told != []
