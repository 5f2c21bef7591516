"""After a restore, the release reads what is sent again, and heals once it has upgraded."""

import pytest

from moltzap_proto import NotConnectedError
from tests.router.wire import command
from tests.trials.release.support import WAIT, port_of, take, text

GROUP = "group:alice,bob,carol"


def test_a_mixed_fleet_gets_each_message_once(old, new, tmp_path):
    router, backup = new.router(), tmp_path / "backup"
    port, store = port_of(router), new.home / "router.db"
    alice, bob = new.agent("alice", router), old.agent("bob", router)
    old.register("carol", router)
    alice.multicast(GROUP, "kept")
    assert command(new.home, "admin", "--store", store, "backup", backup).returncode == 0
    alice.multicast(GROUP, "lost", data={"n": 1})
    bob.multicast(GROUP, "lost by the release")
    assert [text(take(bob))[:4] for _ in range(2)] == ["kept", "lost"]
    assert text(take(alice)) == "lost by the release"
    new.close(router)
    assert command(new.home, "admin", "--store", store, "restore", backup).returncode == 0
    new.router(port=port)

    with pytest.raises(NotConnectedError, match="feed-mismatch"):
        bob.receive(timeout=WAIT)
    assert alice.catch_up(timeout=WAIT)
    alice.multicast(GROUP, "names the mark")
    old.close(bob)
    bob = new.agent("bob")
    assert text(take(bob)) == "names the mark"
    carol = old.agent("carol")
    expected = ["kept", 'lost\n{"n":1}', "names the mark", "lost by the release"]
    assert [text(take(carol)) for _ in expected] == expected
    assert (carol.status().problems, carol.verify().problems) == ([], [])
    for agent in (alice, bob):
        assert agent.catch_up(timeout=WAIT)
        status = agent.status()
        assert [problem.kind for problem in status.problems] == ["router-restored"]
        assert (status.unread, agent.verify().problems) == (0, [])
