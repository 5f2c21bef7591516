"""An agent that comes back to deleted records is told what it missed, and carries on."""

import json
from itertools import combinations

import pytest

from moltzap_proto import (
    Answered,
    CollectiveError,
    CollectiveResult,
    Invalid,
    OperationFailed,
    calls,
)
from moltzap_proto.collectives import rules
from moltzap_proto.posts.post import Draft, Head, Role
from moltzap_proto.schema.endpoint import BOOKMARK
from moltzap_sim import Bandwidth, LostStore, Partition, Restore, SlowDisk, Stall
from moltzap_sim.router_log import RouterLog
from moltzap_sim.swarm.limits import shrunken
from tests.firewall.support import GROUP
from tests.sim.deleting import HOUR, Deleting

OPS = pytest.mark.parametrize("op", ["gather", "all_gather"])


def ending(world, name, sent):
    return world.do(name, calls.Result(sent.operation_id)).item


def miss_a_message(world, name="carol"):
    """Have an agent come back to a gap in the group, after one message that it has."""
    world.say("alice", GROUP, "Taken")
    world.leave(name)
    world.say("alice", GROUP, "Missed")
    world.say("alice", GROUP, "Missed too")
    world.run(2 * HOUR)
    world.restart(name)


@pytest.mark.parametrize("routers", [1, 2])
def test_an_agent_is_told_what_it_missed_and_carries_on(routers):
    world = Deleting(expire="1m", routers=routers)
    world.say("alice", GROUP, "Taken")
    world.leave("carol")
    for to in (GROUP, GROUP, "agent:carol"):
        world.say("bob", to, "Missed")
    world.run(80)
    world.say("alice", GROUP, "Kept")
    world.restart("carol")
    (told,) = world.problems("carol").values()
    assert f"2 of {GROUP}" in told and "1 of agent:bob" in told
    world.say("carol", "agent:bob", "I am back")
    assert world.history("carol", GROUP) == world.texts("carol") == ["Taken", "Kept"]
    assert (world.texts("bob")[-1], world.problems("bob")) == ("I am back", {})
    assert world.do("carol", calls.Verify()).problems == []
    assert world.log == []


def test_a_lost_store_is_rebuilt_from_what_is_left():
    world = Deleting(retain="1h")
    world.say("alice", GROUP, "Old")
    world.run(2 * HOUR)
    sent = world.say("bob", GROUP, "New", idempotency_key="key")
    world.inject(LostStore("bob"))()
    assert f"1 of {GROUP}" in world.problems("bob")["records-missed"]
    assert world.say("bob", GROUP, "New", idempotency_key="key") == sent
    assert (world.history("bob", GROUP), world.texts("carol")) == (["New"], ["Old", "New"])


def test_a_gap_in_many_conversations_comes_in_pages():
    world = Deleting(expire="1h")
    world.leave("carol")
    for number in range(20):
        world.add_agent(f"agent-{number}")
        world.say(f"agent-{number}", "agent:carol", "Missed")
    world.run(2 * HOUR)
    world.restart("carol")
    assert "more in 15 other conversations" in world.problems("carol")["records-missed"]
    for number in range(20):
        world.say(f"agent-{number}", "agent:carol", "Taken")
    assert world.texts("carol") == ["Taken"] * 20


def test_a_gap_begins_again_if_deletion_moves_on_between_its_pages():
    def note_page(message):
        if (sent := json.loads(message)).get("method") == "break":
            pages.append((sent["params"]["position"], sent["params"].get("more", False)))
        return [message]

    world, pages = Deleting(expire="1m", routers=2), []
    senders = [f"peer-{number}" for number in range(20)]
    world.leave("carol")
    for name in senders:
        world.add_agent(name)
        world.say(name, "agent:carol", "Missed")
    world.run(30)
    world.say(senders[0], "agent:carol", "Expires while carol is told of the others")
    world.run(50)
    world.link("carol").down.rewriters.append(note_page)
    with shrunken({"router.breaks:_HEADS_AT_ONCE": 1}):
        mend = {each: world.inject(SlowDisk(each.name, 0.2)) for each in world.routers}
        world.restart("carol")
        world.run(until=lambda: pages)
        # Carol's router stays slow to read the pages, while the other goes on deleting.
        mend[next(r for r in world.routers if "carol" not in r._machine._router.online)]()
        world.run(60)
    assert list(dict.fromkeys(pages)) == [(20, True), (21, True), (21, False)]
    (told,) = world.do("carol", calls.ReadStatus()).problems
    assert told.kind == "records-missed"
    for name in senders:
        world.say(name, "agent:carol", "Taken")
    assert world.texts("carol") == ["Taken"] * 20
    assert (world.do("carol", calls.Verify()).problems, world.log) == ([], [])


@pytest.mark.parametrize("slow", [SlowDisk("router", 0.2), Bandwidth("carol", 2000, "down")])
def test_a_router_goes_on_deleting_while_it_sends_a_long_gap(slow):
    def note_page(message):
        if json.loads(message).get("method") == "break":
            pages.append(message)
        return [message]

    world, pages = Deleting(expire="1m"), []
    peers = [f"peer-{number}" for number in range(6)]
    world.leave("carol")
    for name in peers:
        world.add_agent(name)
    # A round of deletion takes a turn for each feed, and the gap one for each of its 50 pages.
    for size in (2, 3, 4):
        for others in combinations(peers, size):
            world.say("alice", f"group:carol,{','.join(others)}", "Missed")
    world.run(30)
    world.say("alice", "agent:carol", "Expires while carol is told of the others")
    world.run(55)
    world.link("carol").down.rewriters.append(note_page)
    with shrunken({"router.breaks:_HEADS_AT_ONCE": 1}):
        world.inject(slow)
        world.restart("carol")
        world.run(until=lambda: pages)
        assert world.stored() == 1
        world.run(until=lambda: not world.stored())
        assert BOOKMARK.decode(world.host("carol").disk.rows[BOOKMARK.prefix]).position == 0
    world.run(120)
    assert "records-missed" in world.problems("carol")


def test_a_gap_before_a_restore_leaves_the_records_between_them():
    world = Deleting(expire="1h")
    world.leave("carol")
    world.say("alice", GROUP, "Missed")
    world.run(2 * HOUR)
    world.say("alice", GROUP, "In the backup")
    restore = world.inject(Restore())
    world.say("alice", GROUP, "Sent again")
    restore()
    world.restart("carol")
    assert world.texts("carol") == ["In the backup", "Sent again"]
    assert world.problems("carol").keys() == {"records-missed", "router-restored"}


def test_what_a_restore_lost_is_sent_again_even_if_its_mark_lies_in_a_gap():
    world = Deleting(expire="1h")
    world.say("alice", GROUP, "In the backup")
    restore = world.inject(Restore())
    world.leave("bob")
    world.say("carol", GROUP, "Lost")
    world.leave("carol")
    restore()
    world.restart("bob")
    for text in ("Missed", "Missed too"):
        world.say("alice", GROUP, text)
    world.run(2 * HOUR)
    world.restart("carol")
    assert world.texts("bob") == ["In the backup", "Missed", "Missed too", "Lost"]
    assert world.problems("carol").keys() == {"records-missed", "router-restored"}
    assert world.do("carol", calls.Verify()).problems == []


def test_a_reader_that_falls_behind_the_expiry_while_connected_gets_a_gap():
    world = Deleting(expire="1m")
    world.run(5)
    world.inject(Bandwidth("bob", 8000, "down"))
    for number in range(8):
        world.say("alice", "agent:bob", str(number).ljust(250_000, "."))
    world.run(600)
    world.say("alice", "agent:bob", "Last")
    told = world.problems("bob")["records-missed"]
    unread = world.do("bob", calls.ReadStatus()).unread
    assert unread > 1 and f"{9 - unread} of agent:alice" in told
    assert world.log == []


@OPS
def test_answers_in_a_gap_are_not_taken_for_silence(op):
    world = Deleting(expire="1h")
    sent = world.ask("alice", GROUP, "Which day?", op, deadline=4 * HOUR)
    world.leave("alice")
    world.answer("bob", GROUP if op == "all_gather" else "agent:alice", "Monday")
    world.run(5 * HOUR)
    world.restart("alice")
    failure = ending(world, "alice", sent)
    assert isinstance(failure, OperationFailed) and "deleted" in failure.error


def test_a_gap_in_another_conversation_leaves_an_operation_open():
    world = Deleting(expire="1h")
    sent = world.ask("alice", "agent:bob", "Which day?", deadline=4 * HOUR)
    world.leave("alice")
    world.say("carol", "agent:alice", "Missed")
    world.run(2 * HOUR)
    world.answer("bob", "agent:alice", "Monday")
    world.restart("alice")
    assert ending(world, "alice", sent).outcomes[0].outcome == Answered({"note": "Monday"})


def test_a_request_whose_close_may_be_in_a_gap_takes_no_answer():
    world = Deleting(expire="1h")
    sent = world.ask("alice", "agent:bob", "Which day?", deadline=4 * HOUR)
    world.leave("bob")
    world.do("alice", calls.Withdraw(sent.operation_id))
    world.run(2 * HOUR)
    world.restart("bob")
    world.run(5)
    with pytest.raises(CollectiveError, match="no longer open"):
        world.answer("bob", "agent:alice", "Monday", sent.operation_id)


def test_a_question_that_is_asked_on_coming_back_is_not_failed_by_the_gap():
    world = Deleting(expire="1h")
    miss_a_message(world)
    sent = world.ask("carol", GROUP, "What did I miss?", "all_gather", deadline=5)
    assert isinstance(ending(world, "carol", sent), CollectiveResult)


def lose_the_confirmation(world, send):
    """Have the router record a post of alice's, and delete it from her feed before she sees it."""
    world.say("alice", "agent:bob", "First")
    heal = world.inject(Stall("alice", "down"))
    sent = send()
    world.host("alice").crash()
    heal()
    world.run(2 * HOUR)
    return sent


def test_a_request_that_expired_unconfirmed_is_not_asked_again():
    world = Deleting(expire="1h")
    sent = lose_the_confirmation(world, lambda: world.ask("alice", "agent:bob", "Well?"))
    world.restart("alice")
    assert isinstance(ending(world, "alice", sent), OperationFailed)
    assert (world.problems("bob"), world.stored()) == ({}, 0)


@pytest.mark.parametrize("held_for_carol", [False, True])
def test_a_message_that_expired_unconfirmed_is_confirmed_and_delivered_once(held_for_carol):
    world = Deleting(expire="1h", old=["carol"] * held_for_carol)
    world.say("alice", GROUP, "Hello")
    if held_for_carol:
        world.leave("carol")

    def send():
        return world.say("alice", GROUP, "Once", idempotency_key="key")

    sent = lose_the_confirmation(world, send)
    assert sent.pending
    world.restart("alice")
    world.do("alice", calls.Flush(timeout=60))
    assert (send().post_id, send().pending) == (sent.post_id, False)
    assert world.history("alice", GROUP) == world.history("bob", GROUP) == ["Hello", "Once"]
    assert world.problems("bob") == {}


def test_a_seen_inside_a_gap_is_reported_and_its_message_delivered():
    world = Deleting(expire="1h")
    world.leave("carol")
    world.say("alice", GROUP, "Seen by bob")
    world.run(20)
    heal = world.inject(Partition(["bob"]))
    world.say("bob", GROUP, "Written long ago")
    world.say("alice", GROUP, "Later")
    world.run(50 * 60)
    heal()
    world.run(30 * 60)
    world.restart("carol")
    assert world.texts("carol") == ["Written long ago"]
    assert "saw record 1" in world.problems("carol")["seen-unchecked"]
    assert world.do("carol", calls.Verify()).problems == []


def answer_with_an_old_seen(world, log, requester, seen):
    """Bob answers an all_gather, and says that the last record that he has is an old one."""
    request = log.entries[-1]
    readers = [log.identity(name).card for name in sorted({requester, "bob"})]
    body = rules.pad(rules.encode_answer({"note": "Monday"}))
    draft = Draft(request.record.conversation, seen, readers, body, Role.ANSWER, request.post.id)
    world.host("bob")._machine._box.outbox.add(draft)
    world.host("bob").flush_soon()


@pytest.mark.parametrize(
    ("requester", "true_hash", "alices", "carols"),
    [
        ("alice", False, Invalid("unreadable"), Invalid("unreadable")),
        ("carol", False, Invalid("unreadable"), Invalid("unreadable")),
        ("carol", True, Invalid("unreadable"), Invalid("unreadable")),
        ("alice", True, Answered({"note": "Monday"}), None),
    ],
)
def test_a_seen_that_only_some_can_check_never_splits_a_result(
    requester, true_hash, alices, carols
):
    world = Deleting(expire="1h")
    log = RouterLog(world)
    miss_a_message(world)
    seen = log.entries[1].head if true_hash else Head(2, bytes(32))
    sent = world.ask(requester, GROUP, "Which day?", "all_gather", deadline=30)
    world.run(5)
    answer_with_an_old_seen(world, log, requester, seen)
    for name, due in (("alice", alices), ("carol", carols)):
        item = ending(world, name, sent)
        bobs = [each.outcome for each in getattr(item, "outcomes", ()) if "bob" in each.member]
        assert bobs == [due] if due else isinstance(item, OperationFailed)
