"""An experiment that tries every way to be irreproducible. The commands' tests run it too."""

import asyncio
import os

import moltzap_sim as sim
from tests.sim.support import FORM, Noted, answering, chat, echo, society

NAMES = ["ann", "bob", "cat"]
roster = society.agents({name: answering(name) for name in NAMES}, echo=echo)
faults = [
    *(sim.Jitter(name, 0.3) for name in NAMES),
    sim.Fragment("echo", 200),
    sim.ClockSkew("cat", 500, 1.01),
    sim.PowerCut("bob", at=1, steps=3, lasts=4),
    sim.Crash("router", at=2, lasts=3),
    sim.FailingDisk("ann", 0.3, at=6, lasts=5),
    sim.Stall("cat", "down", at=7, lasts=40),
]


async def experiment(run):
    probe, conversation = await run.network.endpoint("probe"), await chat(run)
    litter = [bytearray(size) for size in os.urandom(50)]  # moves every later address

    async def linger(number):
        try:
            await asyncio.sleep(1000)
        finally:
            run.events.emit(Noted(f"cancelled {number}", frozenset(NAMES)))

    async def talk():
        for _ in range(5):
            word = await sim.external("model", lambda: os.environ.get("WORD", "word"), request=1)
            await conversation.send(f"{word} {run.random.random()}")
            await conversation.receive()

    async def ask():
        for op in (probe.gather, probe.all_gather, probe.all_gather):
            await op("group:ann,bob,cat", "When?", FORM, deadline=30)
        await talking
        raise LookupError(litter.__len__)

    try:
        async with asyncio.TaskGroup() as tasks:
            for number in range(20):
                tasks.create_task(linger(number))
                del litter[run.random.randrange(len(litter))]
            talking = tasks.create_task(talk())
            tasks.create_task(ask())
    except* LookupError:
        pass
