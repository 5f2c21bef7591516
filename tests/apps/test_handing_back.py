"""Handing a turn back, so that a model's outage drops no message."""

import asyncio
from contextlib import suppress

import pytest

from moltzap_drivers import blocking
from moltzap_drivers.handles.turns import HarnessClient
from moltzap_sim import Simulator
from tests.drivers.conftest import router  # noqa: F401


def test_a_block_that_raises_hands_its_turn_back_with_its_context(router):  # noqa: F811
    with router.open("alice") as alice, router.open("bob") as bob, router.open("carol") as carol:
        carol.multicast("agent:bob", "Elsewhere")
        client = blocking.HarnessClient.wrap(bob)
        client.next_turn(timeout=30)
        alice.multicast("agent:bob", "One")
        with pytest.raises(OSError, match="outage"), client.next_turn(timeout=30) as failed:
            raise OSError("outage")
        alice.multicast("agent:bob", "Two")
        bob.catch_up()
        with client.next_turn(timeout=30) as turn:
            assert [each.text for each in turn.coalesced_messages] == ["One", "Two"]
            assert (turn.attempt, turn.context_blocks) == (2, failed.context_blocks)
            assert "Elsewhere" in turn.prompt
        assert not bob.inbox()


def test_a_turn_comes_again_after_its_pause_or_a_cancellation():
    async def program(run):
        alice, bob = [await run.network.endpoint(name) for name in ("alice", "bob")]
        client = await HarnessClient.wrap(bob)
        await alice.multicast("agent:bob", "One")
        turn = await client.next_turn()
        await turn.retry(after=30)
        await turn.done()  # it is no longer ours to acknowledge
        with pytest.raises(TimeoutError):
            await client.next_turn(timeout=29)
        with suppress(TimeoutError):
            async with asyncio.timeout(5), await client.next_turn():
                await asyncio.sleep(10)
        assert (await client.next_turn(timeout=1)).attempt == 3
        with pytest.raises(TimeoutError):
            await client.next_turn(timeout=60)
        assert not await bob.inbox()

    society = Simulator.define("tests.handing-back/v1")
    society.run(society.agents(), program, check_invariants=True).raise_for_failure()
