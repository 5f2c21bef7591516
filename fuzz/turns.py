"""Turns across crashes: `python -m fuzz.turns [SEEDS]`.

Peers talk to a host in three conversations while it and the router fail. Every message must be in
a turn that the host finishes. Each such turn's context must hold whatever the host had dealt with
elsewhere and this conversation has not been shown, and nothing that it has.
"""

import asyncio
import sys
from collections import defaultdict
from random import Random

from moltzap_drivers.handles.turns import HarnessClient
from moltzap_proto import ContextOptions, render_content
from moltzap_sim import (
    Crash,
    FailingDisk,
    InvariantError,
    Partition,
    PowerCut,
    Simulator,
    SlowDisk,
    agent_runtime,
)

society = Simulator.define("moltzap-fuzz.turns/v1")
EVERYTHING = ContextOptions(10, 1000)
FAULTS = (
    lambda **when: Crash("host", **when),
    lambda **when: PowerCut("host", **when),
    lambda **when: Crash("router", **when),
    lambda **when: Partition(["host"], **when),
    lambda **when: SlowDisk("host", 0.05, **when),
    lambda **when: FailingDisk("host", 0.2, **when),
)


class Host:
    """The runtime that takes the turns. What it records outlives its crashes."""

    def __init__(self, power_cuts):
        self.power_cuts = power_cuts  # after one, an acknowledged item may return
        self.settled = set()
        self.handled = defaultdict(set)  # texts in turns that it has worked through, by address
        self.shown = defaultdict(set)  # context in those turns
        self.committed = defaultdict(set)  # context in those whose `done` has returned
        self.turns = 0

    async def run(self, context):
        client = await HarnessClient.wrap(context.endpoint, context.store, context=EVERYTHING)
        context.ready()
        while not await context.endpoint.catch_up():  # a power cut may have taken what it handled
            await asyncio.sleep(1)
        async for turn in client.turns:
            news = {text for block in turn.context_blocks for text in _texts(block.messages)}
            texts = _texts(turn.coalesced_messages)
            self.check(turn.address, texts, news)
            await asyncio.sleep(context.random.choice([0, 0.1, 2]))
            self.handled[turn.address] |= texts
            self.shown[turn.address] |= news
            await turn.done()
            self.committed[turn.address] |= news
            self.settled |= texts
            self.turns += 1

    def check(self, here, texts, news):
        if (again := texts & self.settled) and not self.power_cuts:
            raise InvariantError("turn-once", f"{sorted(again)} came again after its turn was done")
        elsewhere = {text for at, some in self.handled.items() if at != here for text in some}
        if skipped := elsewhere - news - self.shown[here]:
            raise InvariantError("context-complete", f"{here} was never shown {sorted(skipped)}")
        if repeated := news & self.committed[here]:
            raise InvariantError("context-once", f"{here} was shown {sorted(repeated)} again")


def _texts(messages):
    return {render_content(message.content) for message in messages}


def run_seed(seed):
    """Gives how many turns were finished."""
    random, sent = Random(seed), set()

    def peer(other):
        async def talk(endpoint):
            for number in range(8):
                await asyncio.sleep(random.choice([0, 0.05, 1, 3]))
                text = f"{endpoint.address} {number}"
                await endpoint.multicast(random.choice(["agent:host", f"group:host,{other}"]), text)
                sent.add(text)

        return agent_runtime(talk)

    async def program(run):
        for name in ("alice", "carol"):
            await run.agents[name].ended()
        await asyncio.sleep(600)
        run.faults.restart("host")  # so that an item which was never acknowledged comes again
        await asyncio.sleep(60)

    def when():
        at, steps = random.uniform(0.5, 12), random.randrange(12)
        return {"at": at, "steps": steps, "lasts": random.choice([0.01, 1, 3])}

    faults = [random.choice(FAULTS)(**when()) for _ in range(random.randrange(8))]
    host = Host(any(fault.kind == "power-cut" for fault in faults))
    roster = society.agents(host=host, alice=peer("carol"), carol=peer("alice"))
    society.run(roster, program, seed=seed, faults=faults).raise_for_failure()
    if skipped := sent.difference(*host.handled.values()):
        raise InvariantError("turn-complete", f"no finished turn held {sorted(skipped)}")
    return host.turns


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"{seeds:,} seeds passed: {sum(map(run_seed, range(seeds))):,} turns")
