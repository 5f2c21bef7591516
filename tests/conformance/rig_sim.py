"""The suite on the simulator."""

import asyncio
from contextlib import asynccontextmanager, suppress

from moltzap_sim import Reissue, Simulator


class SimulatedNet:
    overlaps = True
    sleep = staticmethod(asyncio.sleep)
    together = staticmethod(asyncio.gather)

    def __init__(self, run):
        self.run = run

    async def start_router(self):
        self.run.faults.restart("router")

    async def stop_router(self):
        self.run.faults.crash("router")

    async def register(self, *names):
        for name in names:
            await (await self.run.network.endpoint(name)).close()

    async def reissue(self, name):
        self.run.faults.inject(Reissue(name))
        await asyncio.sleep(1)

    @asynccontextmanager
    async def open(self, name):
        endpoint = await self.run.network.endpoint(name)
        try:
            yield endpoint
        finally:
            await endpoint.close()

    async def cancel_after(self, seconds, coroutine):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await coroutine


def run(scenario, folder):
    society = Simulator.define("tests.conformance/v1")
    result = society.run(
        society.agents(), lambda run: scenario(SimulatedNet(run)), check_invariants=True
    )
    result.raise_for_failure()
    society.open_ledger(result.ledger)


RIGS = {"simulator": run}
