"""Advertising and searching, on every way of running an endpoint."""

import pytest

from moltzap_proto import DirectoryEntry, SendError
from tests.conformance.support import agents


async def test_agents_are_found_by_what_they_advertise(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):
        assert list(await alice.directory()) == []
        await bob.advertise("Steel beams, cut to length", tags=["Steel", "beams"])
        await carol.advertise("Stainless STEEL sinks")
        bobs = DirectoryEntry("agent:bob", "Steel beams, cut to length", ["Steel", "beams"], True)
        assert list(await alice.directory(tag="steel")) == [bobs]
        assert list(await alice.directory(query="length steel")) == [bobs]

        first = await alice.directory(query="steel", limit=1)
        second = await alice.directory(query="steel", cursor=first.next_cursor)
        assert [entry.address for entry in (*first, *second)] == ["agent:bob", "agent:carol"]
        assert second.next_cursor is None

        with pytest.raises(SendError, match="over the limit of 2 KiB"):
            await bob.advertise("steel " * 400)
        await carol.advertise(None)
        assert list(await alice.directory(query="steel")) == [bobs]
