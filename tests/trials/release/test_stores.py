"""The release is killed in the middle of everything, and today's code finishes what it began.

Five agents each leave a different kind of work undone:

- alice has asked a gather and an all_gather. Each has bob's answer and lacks carol's.
- bob has answered both. He has an unread message, and posts in his outbox.
- carol has both requests open, and a stored problem.
- dave has a firewall, with checks queued and texts withheld.
- erin has every answer to her all_gather, and its close is in her outbox.
"""

import shutil
from types import SimpleNamespace

import pytest

from moltzap_proto import Answered, CollectiveError, Declined, SendError, StoreError, Withheld
from tests.router.postgres import sql
from tests.trials.release.support import (
    PROGRAMS,
    WAIT,
    ask,
    assert_sound,
    outcomes,
    port_of,
    result,
    take,
    text,
)

NAMES = ["alice", "bob", "carol", "dave", "erin"]
ROUTER_TABLES = {"mark", "clock", "card", "members", "head", "record", "feed", "position"}
SHARED_ROUTER_TABLES = ROUTER_TABLES | {"round", "seat"}
TUESDAY = Answered({"day": "tue"})


def store_of(version, name):
    return version.home / "profiles" / name / "store.db"


def leave_unfinished(old, router_store):
    """Put the release into the state above, kill it, and give the ids of what it began."""
    old.load(PROGRAMS / "mid_flight.py")
    router = old.router(router_store)
    for name in NAMES:
        old.register(name, router)
    alice = old.open("open_with_slow_clock", "alice", old.home)
    bob, carol, erin = old.agent("bob"), old.agent("carol"), old.agent("erin")
    dave = old.open("open_screened", "dave", old.home, stalls=True)
    left = SimpleNamespace(port=port_of(router))

    left.closing = ask(erin, "all_gather", "group:bob,carol")
    old.close(erin)
    for member in (bob, carol):
        member.answer(take(member), {"day": "tue"})
    store = old.call("FailsAfterPosting", store_of(old, "erin"))
    with pytest.raises(StoreError, match="a post is in the outbox"):
        old.agent("erin", store=store).result(left.closing, timeout=WAIT)

    left.censored = ask(dave, "gather", "agent:carol")
    carol.answer(take(carol), {"day": "withheld"})
    assert isinstance(outcomes(result(dave, left.censored))["carol"], Withheld)
    carol.multicast("agent:dave", "withheld")

    left.gather = ask(alice, "gather", "group:bob,carol", idempotency_key="gather")
    left.all_gather = ask(alice, "all_gather", "group:bob,carol")
    for _ in range(2):
        left.answered = take(bob)
        bob.answer(left.answered, {"day": "tue"})
    left.sent = alice.multicast("agent:bob", "unread", idempotency_key="sent")
    left.token = bob.receive(timeout=WAIT).token
    old.call("send_empty_post", carol, "agent:dave")
    for agent in (alice, carol):
        assert agent.catch_up(timeout=WAIT)

    # A check that never ends holds up the rest of its conversation: a request and a result.
    left.queued_result = ask(dave, "gather", "agent:bob")
    request = take(bob)
    bob.multicast("agent:dave", "slow")
    left.queued_request = ask(bob, "gather", "agent:dave")
    bob.answer(request, {"day": "tue"})
    bob.multicast("group:carol,dave", "last")
    assert text(take(dave)) == "last"
    assert dave.status().unread == 0
    old.close(router)
    old.call("leave_unsent", bob, "agent:alice", "unsent")
    old.call("leave_unsent", dave, "agent:bob", "checked but unsent")
    old.kill()
    return left


def tables_in(keys):
    return {key.partition(b"/")[0].decode() for key in keys}


def assert_every_table_has_rows(old, router_store):
    """On copies, because even reading a store tidies what the kill has left behind."""
    old.load(PROGRAMS / "mid_flight.py")
    copy = shutil.copytree(old.home, old.home.with_name(f"{old.home.name}-copy"))
    if router_store:
        keys = [key for (key,) in sql(router_store, "select key from moltzap_rows")]
        assert tables_in(keys) == SHARED_ROUTER_TABLES
    else:
        assert tables_in(old.call("rows_of", copy / "router.db")) == ROUTER_TABLES
    rows = [old.call("rows_of", copy / "profiles" / name / "store.db") for name in NAMES]
    filled = set().union(*map(tables_in, rows))
    assert filled | SHARED_ROUTER_TABLES == old.call("all_tables")
    for table in (b"check-queue/", b"check-parked/"):
        entries = b"".join(row for key, row in rows[3].items() if key.startswith(table))
        assert b'"Posted"' in entries and b'"Ended"' in entries


@pytest.mark.parametrize(
    ("database", "not_upgraded"), [("sqlite", []), ("postgres", []), ("sqlite", ["bob", "carol"])]
)
def test_todays_code_finishes_what_the_release_began(old, new, database, not_upgraded, request):
    router_store = request.getfixturevalue("postgres") if database == "postgres" else None
    left = leave_unfinished(old, router_store)
    assert_every_table_has_rows(old, router_store)

    new.load(PROGRAMS / "mid_flight.py")
    new.router(router_store, left.port)
    alice, bob, carol, erin = (
        (old if name in not_upgraded else new).agent(name)
        for name in ("alice", "bob", "carol", "erin")
    )
    dave = new.open("open_screened", "dave", new.home, stalls=False)

    # What was unread comes again under its token, and what was unsent goes out, once.
    delivery = bob.receive(timeout=WAIT)
    assert (text(delivery.item), delivery.token) == ("unread", left.token)
    delivery.acknowledge()
    unsent = take(alice)
    again = bob.multicast("agent:alice", "unsent", idempotency_key="unsent")
    assert (text(unsent), unsent.message.post_id) == ("unsent", again.post_id)
    assert alice.multicast("agent:bob", "unread", idempotency_key="sent") == left.sent
    with pytest.raises(SendError, match="idempotency-conflict"):
        alice.multicast("agent:bob", "something else", idempotency_key="sent")
    assert ask(alice, "gather", "group:bob,carol", idempotency_key="gather") == left.gather

    closed = result(erin, left.closing)
    assert outcomes(closed) == {"bob": TUESDAY, "carol": TUESDAY}
    assert result(bob, left.closing) == result(carol, left.closing) == closed

    # An answer that was given stands, and the open requests can still be answered.
    assert list(bob.open_requests()) == []
    with pytest.raises(CollectiveError, match="already has your answer"):
        bob.decline(left.answered)
    requests = [take(carol), take(carol)]
    assert {each.id for each in carol.open_requests()} == {left.gather, left.all_gather}
    for each in requests:
        carol.decline(each)
    for id in (left.gather, left.all_gather):
        assert outcomes(ended := result(alice, id)) == {"bob": TUESDAY, "carol": Declined()}
    assert result(bob, left.all_gather) == result(carol, left.all_gather) == ended
    assert text(take(carol)) == "last"

    # The queued checks settle in their order, and the owner can release what was withheld.
    assert text(take(dave)) == "slow"
    dave.answer(take(dave), {"day": "tue"})
    assert outcomes(take(dave)) == {"bob": TUESDAY}
    assert outcomes(result(bob, left.queued_request)) == {"dave": TUESDAY}
    stopped = [each.check_id for each in dave.decisions() if each.refusal]
    assert [dave.withheld_text(id) for id in stopped] == ["day: withheld", "withheld"]
    for id in stopped:
        dave.release(id)
    assert outcomes(take(dave)) == {"carol": Answered({"day": "withheld"})}
    assert text(take(dave)) == "withheld"

    assert text(take(bob)) == "checked but unsent"
    assert_sound(alice, bob, erin)
    for agent in (carol, dave):
        assert agent.catch_up(timeout=WAIT) and agent.verify().problems == []
        assert [each.kind for each in agent.status().problems] == ["post-empty"]
    for agent in (alice, bob, carol, dave, erin):
        assert list(agent.inbox()) == []
