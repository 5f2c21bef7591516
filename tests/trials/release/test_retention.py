"""Real routers that delete, on SQLite and on PostgreSQL, beside the release and on its stores."""

import time
from contextlib import closing

import pytest

from moltzap_drivers.stores.sqlite import SqliteStore
from moltzap_proto import Commit, StoreError
from moltzap_proto.limits import DAY
from moltzap_proto.schema.trimming import DELETION_CLOCK, DeletionClock
from tests.router.wire import command, eventually, metrics, router_process
from tests.trials.release.support import WAIT, assert_sound, port_of, take, text

GROUP = "group:alice,bob,carol"


def deleted(*routers):
    return sum(metrics(router.url)["records_deleted_total"] for router in routers)


def problems(agent):
    assert agent.catch_up(timeout=WAIT)
    return {each.kind: each.detail for each in agent.status().problems}


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    on_postgres = request.param == "postgres"
    return request.getfixturevalue("postgres") if on_postgres else tmp_path / "router.db"


def test_a_store_that_the_release_filled_is_trimmed_but_for_what_its_agents_lack(store, old, new):
    router = old.router(store)
    port = port_of(router)
    alice, bob = old.agent("alice", router), old.agent("bob", router)
    old.register("carol", router)
    alice.multicast(GROUP, "For carol too")
    for number in range(20):
        alice.multicast("agent:bob", f"Number {number}")
    old.close(alice, bob, router)

    routers = [new.router(store, port=port, retain="1s", expire="1s")]
    if isinstance(store, str):
        routers.append(new.router(store, retain="1s", expire="1s"))
    alice, bob = new.agent("alice"), new.agent("bob")
    eventually(lambda: deleted(*routers) == 20)
    carol = old.agent("carol")
    assert text(take(carol)) == "For carol too"
    carol.multicast("agent:alice", "Thanks")
    assert text(take(alice)) == "Thanks"
    assert_sound(carol)
    new.close(alice, bob, *routers)
    with pytest.raises(StoreError, match="upgrade"):
        old.router(store)


def test_an_agent_comes_back_to_a_gap_and_the_release_is_told_to_upgrade(store, old, new):
    routers = [new.router(store, expire="1s") for _ in range(1 + isinstance(store, str))]
    alice = new.agent("alice", routers[0])
    new.register("bob", routers[-1])
    alice.multicast("agent:bob", "Missed")
    eventually(lambda: deleted(*routers) == 1)
    released = old.agent("bob")
    eventually(lambda: [p for p in released.status().problems if "upgrade" in p.detail])
    old.close(released)
    bob = new.agent("bob")
    assert "1 of agent:alice" in problems(bob)["records-missed"]
    bob.multicast("agent:alice", "What was that?")
    assert text(take(alice)) == "What was that?"
    assert bob.verify().problems == []


def test_an_inbox_that_is_empty_because_of_a_gap_says_so_once(new, tmp_path):
    router = new.router(expire="1s")
    new.register("bob", router)
    new.agent("alice", router).multicast("agent:bob", "Missed")
    eventually(lambda: deleted(router) == 1)
    said = [command(tmp_path, "inbox", "--profile", "bob").stderr for _ in range(2)]
    assert ["1 of agent:alice" in each for each in said] == [True, False]


def test_a_routers_file_stops_growing(new, tmp_path):
    sizes = []
    with router_process(tmp_path, "--store", tmp_path / "router.db", "--expire", "1s") as router:
        new.register("bob", router)
        alice = new.agent("alice", router)
        for round in range(1, 9):
            for _ in range(20):
                alice.multicast("agent:bob", "." * 100_000)
            eventually(lambda: deleted(router) == 20 * round)  # noqa: B023 - called at once
            sizes.append(sum(path.stat().st_size for path in tmp_path.glob("router.db*")))
    assert sizes[-1] < sizes[2] + 2_000_000, sizes  # less than one round, after five more


def test_after_three_days_off_a_router_deletes_only_when_its_operator_says(new, tmp_path):
    path = tmp_path / "router.db"
    router = new.router()
    new.register("bob", router)
    alice = new.agent("alice", router)
    alice.multicast("agent:bob", "Hello")
    new.close(alice, router)
    last = DELETION_CLOCK.encode(DeletionClock(int((time.time() - 3 * DAY) * 1000)))
    with closing(SqliteStore(path)) as file:
        file.execute(Commit({DELETION_CLOCK.prefix: last}, True))
    with router_process(tmp_path, "--store", path, "--expire", "1s") as router:
        eventually(lambda: metrics(router.url)["deletion_waits"])
        assert deleted(router) == 0
        said = command(tmp_path, "admin", "--store", path, "resume-deletion")
        assert said.stdout.startswith("Deletion goes on. The jump of 3 days"), said
        eventually(lambda: deleted(router) == 1)


def test_a_period_without_a_unit_is_refused_in_one_line(tmp_path):
    said = command(tmp_path, "router", "--port", "0", "--retain", "30")
    assert (said.returncode, said.stderr.count("\n")) == (1, 1) and "like 30d" in said.stderr
    assert not (tmp_path / "router.db").exists()
