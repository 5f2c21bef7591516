"""Several routers on one real PostgreSQL database."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest

from moltzap_drivers import blocking
from moltzap_drivers.stores.postgres import PostgresStore
from moltzap_proto import StoreError, render_content
from tests.router.postgres import sql
from tests.router.wire import (
    SOON,
    Client,
    agent,
    command,
    eventually,
    get,
    identity,
    post,
    register,
    router,
    router_process,
)

PAIR = ["alice", "bob"]


@pytest.mark.parametrize("driver", ["asyncio", "trio", "blocking"])
def test_two_routers_act_as_one(postgres, driver, tmp_path):
    with (
        router(postgres) as here,
        router_process(tmp_path, "--store", postgres, "--driver", driver) as there,
        agent(here, "alice") as alice,
        agent(there.url, "bob") as bob,
    ):
        assert alice.challenge["routerId"] == bob.challenge["routerId"]
        with Client(there.url) as impostor:
            assert impostor.register(identity("alice", "another key")) == "name-taken"
        for count in range(1, 41):  # 200 s, if only the sweeps delivered them
            assert alice.call("append", posts=[post("alice", PAIR)]) == {}
            while len(bob.records) < count:
                bob.read()
        assert alice.posts() == bob.posts()
        with Client(here) as early, Client(there.url) as late, Client(here) as last:
            assert "time" in late.hello(identity("alice"))
            assert alice.ending()[0] == 4001
            assert early.hello(identity("alice")) == "stale-challenge"
            assert "time" in last.hello(identity("alice"))
            assert late.ending()[0] == 4001
            assert last.posts() == bob.posts()
        there.terminate()
        assert there.wait(SOON) == 0


def test_a_router_that_freezes_with_the_lock_loses_it(postgres):
    with (
        router(postgres) as url,
        agent(url, "alice") as alice,
        closing(PostgresStore(postgres)) as frozen,
    ):
        with pytest.raises(StoreError, match="unavailable"), frozen.transaction(True):
            frozen.write({b"half": b"done"})
            alice.send("sync")
            eventually(lambda: get(url, "/healthz")[0] == 503)
            assert "time" in alice.reply()["result"]
        assert get(url, "/healthz")[0] == 200
        assert frozen.load([b"half"]) == []


def test_agents_carry_on_after_a_move_from_sqlite(postgres, tmp_path):
    file = tmp_path / "router.db"
    with router(file) as url:
        for name in PAIR:
            blocking.register(name, url, home=tmp_path)
        with agent(url, "carol") as carol:
            register(url, "dave")
            for _ in range(2):  # more rows than one page holds
                carol.call("append", posts=[post("carol", ["carol", "dave"]) for _ in range(250)])
            sent = carol.posts()
        with blocking.open_endpoint("alice", home=tmp_path) as alice:
            alice.multicast("agent:bob", "before")
        assert "held by another process" in command(tmp_path, "move-router", file, postgres).stderr
    for wrong, words in [
        (tmp_path / "missing.db", "no router's store"),
        (tmp_path / "profiles/alice/store.db", "wrong-store"),
    ]:
        refused = command(tmp_path, "move-router", wrong, postgres)
        assert (refused.returncode, words in refused.stderr) == (1, True)
    moved = command(tmp_path, "move-router", file, postgres)
    ((rows,),) = sql(postgres, "select count(*) from moltzap_rows")
    assert (moved.returncode, f"Copied {rows:,} rows" in moved.stdout) == (0, True)
    assert "already holds a router" in command(tmp_path, "move-router", file, postgres).stderr
    with (
        router(postgres, port=urlsplit(url).port),
        blocking.open_endpoint("alice", home=tmp_path) as alice,
        blocking.open_endpoint("bob", home=tmp_path) as bob,
        agent(url, "dave") as dave,
    ):
        assert not alice.multicast("agent:bob", "after").pending
        items = [bob.receive(timeout=SOON).item for _ in range(2)]
        assert [render_content(item.message.content) for item in items] == ["before", "after"]
        assert dave.posts() == sent
