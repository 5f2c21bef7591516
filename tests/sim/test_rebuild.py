"""An agent that has lost its store gets its keys, questions and answers back from the log."""

import pytest

from fuzz.cheating import Cheat
from moltzap_proto import (
    Answered,
    Collective,
    CollectiveError,
    Invalid,
    NoAnswer,
    Notice,
    OperationFailed,
    Policy,
    Scan,
    SendError,
    SendInput,
    calls,
)
from moltzap_proto.limits import DAY
from moltzap_proto.posts.identity import Identity
from moltzap_proto.posts.memo import hide_memo, read_memo
from moltzap_proto.posts.post import Head
from moltzap_proto.schema.router import RECORDS
from moltzap_sim import Bandwidth, Delay, LostStore
from moltzap_sim.router_log import RouterLog
from moltzap_sim.swarm.limits import shrunken
from tests.firewall.support import FORM, GROUP, Society, no_poison

OPS = pytest.mark.parametrize("op", ["gather", "all_gather"])


def lose_store(society, name):
    society.run(1)
    society.inject(LostStore(name))()


def posts(society):
    society.run(20)
    return len(society.router.disk.store.scan(_everything_in(RECORDS)))


def _everything_in(table):
    return Scan(table.prefix, table.prefix + b"\xff" * 64, 10**6, 10**9)


def ending(society, name, sent):
    return society.do(name, calls.Result(sent.operation_id)).item


def test_a_repeated_key_sends_nothing_for_seven_days_from_the_rebuild():
    society = Society()
    first = society.say("bob", "agent:alice", "Done", idempotency_key="order-1")
    society.run(30 * DAY)
    lose_store(society, "bob")
    assert society.say("bob", "agent:alice", "Done", idempotency_key="order-1") == first
    society.run(7 * DAY - 60)
    with pytest.raises(SendError, match="idempotency-conflict"):
        society.say("bob", "agent:alice", "Other", idempotency_key="order-1")
    society.run(120)
    society.say("bob", "agent:alice", "Again", idempotency_key="order-1")
    assert society.texts("alice") == ["Done", "Again"]


@OPS
def test_an_open_question_ends_and_its_key_still_names_it(op):
    society = Society()
    sent = society.ask("alice", GROUP, "Day?", op, idempotency_key="day")
    society.run(1)
    society.answer("bob", "agent:alice" if op == "gather" else GROUP, "mon")
    lose_store(society, "alice")
    assert society.ask("alice", GROUP, "Day?", op, idempotency_key="day") == sent
    result = ending(society, "alice", sent)
    assert [each.outcome for each in result.outcomes] == [Answered({"note": "mon"}), NoAnswer()]
    assert (result.to, result.closed_by) == (sent.to, "deadline")


@OPS
@pytest.mark.parametrize("policy", [None, Policy(incoming=[no_poison])], ids=["open", "firewall"])
def test_nobody_answers_or_closes_twice(op, policy):
    society = Society(alice=policy, bob=policy)
    to = "agent:alice" if op == "gather" else GROUP
    sent = society.ask("alice", GROUP, "Day?", op)
    society.run(1)
    answered = society.answer("bob", to, "mon", sent.operation_id)
    lose_store(society, "bob")
    assert society.inbox("bob") == [] == list(society.do("bob", calls.ReadOpenRequests()))
    assert society.answer("bob", to, "mon", sent.operation_id) == answered
    with pytest.raises(CollectiveError, match="already has your answer"):
        society.answer("bob", to, "tue", sent.operation_id)
    society.answer("carol", to, "tue")
    result, before = ending(society, "alice", sent), posts(society)
    lose_store(society, "alice")
    assert (ending(society, "alice", sent), posts(society)) == (result, before)


def test_a_close_that_was_never_posted_is_posted_after_the_rebuild():
    society = Society()
    sent = society.ask("alice", GROUP, "Day?", "all_gather")
    society.run(1)
    back = society.inject(LostStore("alice", lasts=None))
    for name in ("bob", "carol"):
        society.answer(name, GROUP, name)
    back()
    assert ending(society, "bob", sent).closed_by == "settled" and society.now < 60


@pytest.mark.parametrize("steps", range(1, 40, 6))
def test_a_crash_in_a_rebuild_lets_nothing_out_early(steps):
    society = Society()
    for number in range(6):  # more than one batch of the feed
        society.say("alice", "agent:bob", f"{number}" * 250_000)
    first = society.say("bob", "agent:alice", "Done", idempotency_key="last")
    lose_store(society, "bob")
    for _ in range(steps):
        society.step()
    society.reopen("bob", None)
    assert society.say("bob", "agent:alice", "Done", idempotency_key="last") == first


def test_a_gather_whose_requests_did_not_all_go_out_fails():
    society = Society()
    names = [f"member-{number}" for number in range(6)]
    for name in names:
        society.add_agent(name)
    to, long = "group:" + ",".join(names), "?" * 250_000  # five requests fill the outbox's window
    call = society.call("alice", calls.Send(SendInput(to, long, Collective("gather", 600, FORM))))
    society.run(until=lambda: society.router.disk.store.scan(_everything_in(RECORDS)))
    society.inject(LostStore("alice"))()
    assert call.done
    (delivery,) = society.inbox("alice")
    assert isinstance(delivery.item, OperationFailed) and "rebuilt" in delivery.item.error


def test_a_forked_answer_between_a_gathers_requests_counts_in_a_rebuild_too():
    with shrunken({"mailbox.outbox:_WINDOW_POSTS": 1}):
        society = Society()
        log = RouterLog(society)
        society.run(1)
        society.inject(Delay("alice", 0.5))
        call = society.call(
            "alice", calls.Send(SendInput(GROUP, "?", Collective("gather", 9, FORM)))
        )
        society.run(until=lambda: log.entries)
        cheat = Cheat(society, "bob")
        cheat._append(cheat._answer(log.entries[0], b"null", seen=Head(1, bytes(32))))
        sent = society.wait(call)
        assert [entry.author for entry in log.entries] == ["alice", "bob", "alice"]
        first = ending(society, "alice", sent)
        assert first.outcomes[0].outcome == Invalid("unreadable")
        lose_store(society, "alice")
        assert ending(society, "alice", sent).outcomes == first.outcomes


def test_a_memo_shows_nothing_to_others_and_never_makes_the_same_nonce():
    entropy = Society().random_for("test").randbytes
    alice, bob = Identity("alice", b"a" * 32), Identity("bob", b"b" * 32)
    first, second = (hide_memo(bytes(14), alice, entropy) for _ in range(2))
    assert first[:10] != second[:10] and first[10:] != second[10:]
    assert read_memo(first, alice) == bytes(14) != read_memo(first, bob)


def test_a_close_that_a_rebuild_has_put_off_reveals_only_the_answers_that_were_enough():
    society = Society()
    question = SendInput(GROUP, "Day?", Collective("all_gather", 600, FORM, enough=1))
    sent = society.do("alice", calls.Send(question))
    society.run(1)
    restart = society.inject(LostStore("alice"))
    for name in ("carol", "bob"):
        society.answer(name, GROUP, "mon")
    restart()
    assert ending(society, "alice", sent).closed_by == "enough"
    close = RouterLog(society).entries[-1].body
    assert b"carol" in close and b"bob" not in close


def backed_up(society, name):
    """Back up an agent's store. The function that this gives puts the backup in its place."""
    society.run(1)
    host = society.host(name)
    rows = dict(host.disk.rows)

    def restore():
        society.run(1)
        host.crash()
        host.disk.replace(rows)
        society.restart(name)
        society.run(1)

    return restore


@OPS
@pytest.mark.parametrize("policy", [None, Policy(incoming=[no_poison])], ids=["open", "firewall"])
def test_a_store_from_a_backup_takes_in_what_was_sent_since_and_says_so(op, policy):
    society = Society(bob=policy)
    to = "agent:alice" if op == "gather" else GROUP
    early = society.ask("alice", GROUP, "Before?", op)
    restore = backed_up(society, "bob")
    late = society.ask("alice", GROUP, "After?", op)
    society.run(1)
    for request in (late, early):
        society.answer("bob", to, "mon", request.operation_id)
    first = society.say("bob", "agent:alice", "Done", idempotency_key="order-1")
    own = society.ask("bob", GROUP, "Mine?", op, deadline=100)
    restore()
    assert society.say("bob", "agent:alice", "Done", idempotency_key="order-1") == first
    assert society.inbox("bob") == [] == list(society.do("bob", calls.ReadOpenRequests()))
    assert ending(society, "bob", own).closed_by == "deadline"
    problems = society.do("bob", calls.ReadStatus()).problems
    assert [problem.kind for problem in problems] == ["store-behind"]


@OPS
def test_a_question_that_is_overdue_in_a_backup_ends_as_it_did(op):
    society = Society()
    sent = society.ask("alice", GROUP, "Day?", op, deadline=30)
    restore = backed_up(society, "alice")
    society.say("alice", "agent:bob", "Hurry")
    society.answer("bob", "agent:alice" if op == "gather" else GROUP, "mon")
    result, before = ending(society, "alice", sent), posts(society)
    restore()
    assert (ending(society, "alice", sent).outcomes, posts(society)) == (result.outcomes, before)


def test_status_says_why_a_rebuilding_reader_is_offered_nothing():
    society = Society()
    for number in range(3):
        society.say("alice", "agent:bob", f"{number}" * 250_000)
    society.inject(Bandwidth("bob", 8000))
    lose_store(society, "bob")
    society.run(60)
    status = society.do("bob", calls.ReadStatus())
    assert status.unread and [problem.kind for problem in status.problems] == ["rebuilding"]


@pytest.mark.parametrize("power", [False, True], ids=["crash", "power-cut"])
@pytest.mark.parametrize("page", [2, 256])
def test_a_crash_as_a_rebuild_ends_does_not_tell_observers_of_an_item_twice(page, power):
    society, told = Society(), []
    for number in range(5):
        society.say("alice", "agent:bob", str(number))

    def note(name, happening):
        if name == "bob" and isinstance(happening, Notice) and happening.topic == "delivery":
            told.append(happening.value.item.message.text)

    with shrunken({"endpoint.rebuilder:_PAGE": page}):
        lose_store(society, "bob")
        society.observe(note)
        society.run(20, until=lambda: told)
        society.host("bob").crash(power=power)
        society.restart("bob")
        assert society.texts("bob") == list("01234")
    assert told and told == sorted(set(told))
