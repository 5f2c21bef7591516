"""Forgetting, on every way of running an endpoint."""

import pytest

from moltzap_drivers import load_profile
from moltzap_proto import Forgotten, ReadError
from tests.conformance.support import SOON, agents, take, text


async def test_the_owner_forgets_an_address_and_sets_a_retention(net):
    async with agents(net, "alice", "bob") as (alice, bob):
        home = getattr(net, "home", None)
        owner = {"owner_token": load_profile("bob", home=home).owner_token} if home else {}
        for words in ("read", "unread"):
            await alice.multicast("agent:bob", words)
        await take(bob)
        assert await bob.catch_up(timeout=SOON)
        await bob.retain("30d", **owner)
        assert len(await bob.history("agent:alice")) == 2

        assert await bob.forget("agent:alice", **owner) == Forgotten("agent:alice", 2, 1)
        assert list(await bob.history("agent:alice")) == []
        assert text(await take(bob)) == "unread"
        assert (await bob.verify()).problems == []
        with pytest.raises(ReadError, match="invalid-address"):
            await bob.forget("alice", **owner)
        with pytest.raises(ValueError, match="written like 30d"):
            await bob.retain("30", **owner)
