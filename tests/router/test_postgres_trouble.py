"""A PostgreSQL backend that freezes, and a standby that is listed before the primary."""

import os
import signal
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from moltzap_drivers.stores import postgres_connection
from moltzap_drivers.stores.postgres import PostgresStore
from moltzap_proto import Commit, Committed, RouterMachine, StoreError
from tests.router.postgres import Server, sql
from tests.router.wire import agent, eventually, router


@pytest.fixture(scope="module")
def server():
    """A server of these tests' own, since they stop its processes."""
    with closing(Server()) as server:
        yield server


@contextmanager
def frozen_backends(server):
    found = sql(server.url, "select pid from pg_stat_activity where application_name = 'moltzap'")
    assert found
    for (pid,) in found:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for (pid,) in found:
            os.kill(pid, signal.SIGCONT)


def test_a_frozen_backend_is_given_up_for_a_new_one(server, monkeypatch):
    monkeypatch.setattr(postgres_connection, "ANSWER_TIME", 1.0)
    with closing(PostgresStore(server.url)) as store:
        with frozen_backends(server):
            assert store.execute(Commit({b"a": b"1"}, True)) == Committed()
        with (
            pytest.raises(StoreError, match="did not answer in 1 s"),
            store.transaction(True),
            frozen_backends(server),
        ):
            store.write({b"a": b"2"})
        assert store.load([b"a"]) == [(b"a", b"1")]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_router_stops_while_it_waits_for_a_frozen_backend(server, backend, monkeypatch):
    monkeypatch.setattr(postgres_connection, "ANSWER_TIME", 1000)
    monkeypatch.setattr(RouterMachine, "_stop_timeout", 0.1)
    with ExitStack() as thaw, closing(PostgresStore(server.url)) as store:
        with router(store, backend) as url, agent(url, f"on-{backend}") as client:
            thaw.enter_context(frozen_backends(server))
            client.send("sync")
            eventually(store._in_use.locked)
        assert store._in_use.locked()  # The router has stopped, and closing ends that wait.
    assert not store._in_use.locked()


def test_a_standby_that_is_listed_first_is_passed_by(server):
    with closing(Server()) as standby:
        standby.stop("fast")
        first, second = (conninfo_to_dict(each.url)["host"] for each in (standby, server))
        Path(first, "standby.signal").touch()
        standby.start()
        with pytest.raises(StoreError, match="read-only"):
            PostgresStore(standby.url)
        with closing(PostgresStore(standby.url.replace(first, f"{first},{second}"))) as store:
            assert store.execute(Commit({b"b": b"1"}, True)) == Committed()
