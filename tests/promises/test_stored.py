"""What version 0.1 has stored opens, whole, in this one."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from moltzap_drivers import FileKeyValueStore, blocking
from moltzap_proto import Answered, Declined, render_content
from moltzap_sim import CollectiveEnded, ExternalCalled
from tests.sim.support import Noted, society


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "home")


def test_profiles_stores_and_checkpoints_carry_on(home):
    with blocking.serve_router(home / "router.db", port=0) as router:
        profiles = [blocking.register(name, router.url, home=home) for name in ("alice", "bob")]
        with (
            blocking.open_endpoint(profiles[0]) as alice,
            blocking.open_endpoint(profiles[1]) as bob,
            closing(FileKeyValueStore(home / "checkpoints.db")) as checkpoints,
        ):
            alice.flush(timeout=30)
            assert bob.catch_up(timeout=30)
            turn = blocking.HarnessClient.wrap(bob, checkpoints).next_turn(timeout=30)
            texts = [render_content(message.content) for message in turn.coalesced_messages]
            assert (texts, len(turn.context_blocks)) == (["unread ☃", "unsent"], 0)

            (question,) = bob.history("group:alice,carol")
            result = bob.result(question.operation_id, timeout=0).item
            assert result == alice.result(question.operation_id, timeout=0).item
            assert [each.outcome for each in result.outcomes] == [
                Answered({"day": "tue"}),
                Declined(),
            ]
            (stopped,) = [decision for decision in bob.decisions() if decision.refusal]
            assert bob.withheld_text(stopped.check_id) == "withheld"
            assert (bob.verify().records, bob.verify().problems) == (8, [])

        # The router's whole log is there too: an agent who has lost its store gets it back.
        (home / "profiles/alice/store.db").unlink()
        with blocking.open_endpoint(profiles[0]) as alice:
            assert alice.catch_up(timeout=30) and alice.verify().records == 7


def test_a_ledger_opens(home):
    ledger = society.open_ledger(home / "ledger")
    counts = [
        sum(1 for _ in ledger.events(kind)) for kind in (CollectiveEnded, ExternalCalled, Noted)
    ]
    assert counts == [3, 5, 20]
    assert sum(1 for _ in ledger.records) == ledger.completion.record_count
