"""What version 0.2 stored in the middle of its work opens whole, and that work can be finished.

`write_stored.py` tells the story behind these files.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from moltzap_drivers import FileKeyValueStore, ServiceRpcError, blocking, load_profile
from moltzap_drivers.backups.profile import restore_profile
from moltzap_drivers.backups.router import restore_router
from moltzap_drivers.tapes import entries
from moltzap_drivers.tapes.file import read_tape
from moltzap_proto import Collective, Declined, SendInput
from moltzap_proto.admin.agents import ListAgents
from moltzap_sim import CollectiveEnded, PostArrived
from tests.promises.write_stored import (
    FORM,
    HOUR,
    WAIT,
    WRITTEN,
    admin,
    network,
    quietly,
    wall_clock_at,
)
from tests.sim.support import society


@pytest.fixture
def home(tmp_path):
    with wall_clock_at(WRITTEN + 600):
        yield shutil.copytree(Path(__file__).parent / "stored/format-2", tmp_path / "home")


def texts(endpoint, address):
    return [message.text for message in endpoint.history(address)]


def finish_the_questions(alice, bob, dave):
    requests = list(dave.open_requests())
    assert sorted(request.op for request in requests) == ["all_gather", "gather"]
    for request in requests:
        dave.answer(request, {"lines": []})
        result = alice.result(request.id, timeout=WAIT).item
        assert result.closed_by == "enough"
        assert result.answers() == {
            "agent:bob": {"lines": [{"sku": request.op}]},
            "agent:dave": {"lines": []},
        }
        if request.op == "all_gather":
            assert bob.result(request.id, timeout=WAIT).item.outcomes == result.outcomes
        again = SendInput("group:bob,dave", "What?", Collective(request.op, HOUR, FORM, enough=2))
        assert alice.send(again, idempotency_key=request.op).operation_id == request.id
    ended = SendInput("agent:bob", "Ended?", Collective("gather", HOUR, FORM))
    id = alice.send(ended, idempotency_key="ended").operation_id
    assert [each.outcome for each in alice.result(id, timeout=0).item.outcomes] == [Declined()]


@pytest.mark.parametrize("restored", [False, True], ids=["as left", "from her backup"])
def test_an_agent_finishes_what_it_had_begun(home, restored):
    if restored:
        shutil.rmtree(home / "profiles/alice")
        restore_profile(home / "alice.backup", None, home, quietly)
    with network(home, "alice", "bob", "dave") as (alice, bob, dave):
        alice.flush(timeout=WAIT)
        assert bob.receive(timeout=WAIT).item.message.text == "unsent"

        with closing(FileKeyValueStore(home / "checkpoints.db")) as checkpoints:
            turn = blocking.HarnessClient.wrap(alice, checkpoints).next_turn(timeout=WAIT)
            message = turn.item.message
            assert (message.text, message.data, turn.attempt) == ("retried ☃", {"n": 1}, 2)
            assert message.metadata == {"trace": "t1"}
            assert "context" not in turn.prompt.split()  # an earlier turn has shown that
            turn.done()

        (parked,) = alice.parked()
        assert (parked.item.message.text, parked.parked) == ("parked", "not now")
        parked.retry()
        (stopped,) = [decision for decision in alice.decisions() if decision.refusal]
        alice.release(stopped.check_id)
        assert [each.item.message.text for each in alice.inbox()] == ["parked", "withheld"]

        finish_the_questions(alice, bob, dave)
        assert alice.status().policy.rules == ["allowed-senders"]
        assert [each.verify().problems for each in (alice, bob, dave)] == [[], [], []]


def test_a_gap_a_restore_and_forgetting_stay_as_they_were_passed(home):
    with network(home, "alice", "bob", "dave") as (alice, bob, dave):
        assert {"records-missed", "router-restored"} <= {
            problem.kind for problem in alice.status().problems
        }
        assert texts(bob, "agent:alice")[:2] == ["missed", "restored"]
        assert texts(alice, "agent:bob")[:2] == ["restored", "turn"]
        dave.multicast("agent:alice", "remembered")
        assert alice.catch_up(timeout=WAIT)
        assert texts(alice, "agent:dave") == ["What?", "remembered"]


def test_a_changed_key_reads_its_past_and_can_still_be_trusted(home):
    assert len(load_profile("carol", home=home).former_secrets) == 1
    (home / "profiles/carol/store.db").unlink()  # so that only her former secret opens the past
    with network(home, "alice", "bob", "carol") as (alice, bob, carol):
        assert texts(alice, "agent:carol") == texts(carol, "agent:alice") == ["old key", "new key"]
        keys = bob.keys_of("carol")
        assert keys.held == {carol.keys_of("carol").fingerprint: 1}
        bob.trust("carol", keys.offered)
        assert texts(bob, "agent:carol") == ["old key", "held"]


def test_a_router_keeps_its_revocations_entries_and_codes(home):
    agents = admin(home, ListAgents()).agents
    assert [agent.name for agent in agents if agent.revoked_at] == ["eve"]
    with network(home, "dave") as (dave,):
        assert [entry.address for entry in dave.directory(tag="steel")] == ["agent:bob"]
    invite, reissue = (home / "codes.txt").read_text().split()
    with blocking.serve_router(home / "router.db", port=0, invite_only=True) as router:
        blocking.register("eve", router.url, home=home, reissue=reissue)
        blocking.register("frank", router.url, home=home, invite=invite)
        with pytest.raises(ServiceRpcError, match="invite"):
            blocking.register("grace", router.url, home=home, invite=invite)


def test_a_routers_backup_restores(home):
    (home / "router.db").unlink()
    restore_router(str(home / "router.db"), home / "router.backup", quietly, revocations_lost=True)
    (home / "profiles/dave/store.db").unlink()
    with network(home, "alice", "bob", "dave") as (alice, bob, dave):
        alice.flush(timeout=WAIT)
        assert bob.receive(timeout=WAIT).item.kind == "operationFailed"  # the open all_gather
        assert bob.receive(timeout=WAIT).item.message.text == "unsent"
        assert texts(dave, "group:alice,bob") == ["context", "What?"]


def test_a_tape_can_be_read(home):
    """Only the version that made a tape is sure to replay it to the same actions."""
    began, *rest, ended = read_tape(home / "router.tape")
    assert (began.kind, began.version, ended.why) == ("router", "0.2.0", "closed")
    handled = [entry for entry in rest if isinstance(entry, entries.Handled)]
    events = {type(entries.read_event(entry, None)).__name__ for entry in handled}
    assert {"Call", "Accepted", "Received", "Loaded", "Committed", "Stop"} <= events


def test_a_ledger_opens(home):
    ledger = society.open_ledger(home / "ledger")
    assert sum(1 for _ in ledger.events(CollectiveEnded)) == 3 and any(ledger.events(PostArrived))
    assert sum(1 for _ in ledger.records) == ledger.completion.record_count
