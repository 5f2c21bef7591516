"""Trusting a peer's new key, on every way of running an endpoint."""

import pytest

from moltzap_drivers import load_profile
from moltzap_proto import ReadError, SendError
from tests.conformance.support import SOON, agents, take, text


async def test_the_owner_trusts_a_new_key_and_gets_its_posts(net):
    async with agents(net, "bob") as (bob,):
        async with agents(net, "alice") as (alice,):
            await alice.multicast("agent:bob", "old key")
            assert text(await take(bob)) == "old key"
        await net.reissue("alice")
        home = getattr(net, "home", None)
        owner = {"owner_token": load_profile("bob", home=home).owner_token} if home else {}
        async with net.open("alice") as alice:
            await alice.multicast("agent:bob", "new key")
            own, seen = await alice.keys_of("alice"), await bob.keys_of("alice")
            assert (seen.offered, seen.held) == (own.fingerprint, {own.fingerprint: 1})
            assert own.former == [seen.fingerprint]
            with pytest.raises(SendError, match="key-changed"):
                await bob.multicast("agent:alice", "Is that you?")
            with pytest.raises(ReadError, match="fingerprint-mismatch"):
                await bob.trust("alice", "0000", **owner)

            assert (await bob.trust("alice", own.fingerprint, **owner)).offered is None
            assert text(await take(bob)) == "new key"
            await bob.multicast("agent:alice", "It is")
            assert await alice.catch_up(timeout=SOON)
            history = await alice.history("agent:bob")
            assert [each.text for each in history] == ["old key", "new key", "It is"]
