"""The suite on asyncio and on trio."""

from contextlib import AsyncExitStack
from functools import partial
from urllib.parse import urlsplit

import anyio
from anyio.to_thread import run_sync

from moltzap_drivers import aio
from moltzap_drivers.assembly.admin import reach_file
from moltzap_proto.admin.keys import Reissue


class AnyioNet:
    overlaps = True
    sleep = staticmethod(anyio.sleep)

    def __init__(self, folder, tasks):
        self.home = folder
        self.tasks = tasks
        self.url = None

    @property
    def port(self):
        return urlsplit(self.url).port if self.url else 0

    async def start_router(self):
        self._stop, self._stopped = anyio.Event(), anyio.Event()
        self.url = await self.tasks.start(self._serve)

    async def _serve(self, task_status):
        async with aio.serve_router(self.home / "router.db", port=self.port) as router:
            task_status.started(router.url)
            await self._stop.wait()
        self._stopped.set()

    async def stop_router(self):
        self._stop.set()
        await self._stopped.wait()

    async def register(self, *names):
        for name in names:
            await aio.register(name, self.url, home=self.home)

    async def reissue(self, name):
        def make_code():
            with reach_file(self.home / "router.db") as call:
                return call(Reissue(name)).code

        await aio.register(name, self.url, home=self.home, reissue=await run_sync(make_code))

    def open(self, name):
        return aio.open_endpoint(name, home=self.home)

    async def together(self, *coroutines):
        results = [None] * len(coroutines)

        async def keep(index):
            results[index] = await coroutines[index]

        async with anyio.create_task_group() as tasks:
            for index in range(len(coroutines)):
                tasks.start_soon(keep, index)
        return results

    async def cancel_after(self, seconds, coroutine):
        with anyio.move_on_after(seconds):
            return await coroutine


def run(backend, make_net, scenario, folder):
    async def main():
        async with anyio.create_task_group() as tasks, AsyncExitStack() as stack:
            net = make_net(folder, tasks)
            await net.start_router()
            stack.push_async_callback(net.stop_router)
            await scenario(net)

    try:
        anyio.run(main, backend=backend)
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None


RIGS = {backend: partial(run, backend, AnyioNet) for backend in ("asyncio", "trio")}
