"""Revoking a key at routers that share a real PostgreSQL database."""

from tests.router.test_admin import admin
from tests.router.wire import Client, agent, identity, post, router


def test_a_revoked_key_is_ended_at_every_router(postgres):
    with router(postgres) as here, router(postgres) as there:
        with agent(here, "alice") as alice, agent(there, "bob") as bob:
            assert alice.call("append", posts=[post("alice", ["alice", "bob"])]) == {}
            for name, client in [("alice", alice), ("bob", bob)]:
                assert "is revoked" in admin(postgres, "revoke", name).stdout
                assert client.ending() == (1001, "its key has been revoked")
        for url in (here, there):
            with Client(url) as thief:
                assert thief.hello(identity("alice")) == "not-registered"
            with Client(url) as thief:
                assert thief.register(identity("alice", "another key")) == "name-taken"
