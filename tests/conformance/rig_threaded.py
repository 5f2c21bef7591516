"""The suite on `threaded`, with each call made from whichever thread of a pool is free."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from moltzap_drivers import threaded
from tests.conformance.rig_aio import AnyioNet, run
from tests.conformance.rig_blocking import InThread


class ThreadedNet(AnyioNet):
    overlaps = False  # Its calls do overlap, but a waiting thread cannot be cancelled.

    @asynccontextmanager
    async def open(self, name):
        with ThreadPoolExecutor() as pool:
            endpoint = await InThread(threaded.open_endpoint(name, home=self.home), pool).open()
            try:
                yield endpoint
            finally:
                await endpoint.close()


RIGS = {"threaded": partial(run, "asyncio", ThreadedNet)}
