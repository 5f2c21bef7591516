"""The suite on the blocking runner: a thread for each agent, and a process for the router."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from moltzap_drivers import blocking
from moltzap_proto import Page
from tests.conformance.rig_aio import AnyioNet, run
from tests.processes import start_router, stop


class InThread:
    """Awaitable access to a blocking object, on the one thread that may use it."""

    def __init__(self, target, thread):
        self._target = target
        self._thread = thread

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if name == "messages":
            return InThread(value, self._thread)
        if name == "gathering":  # nothing runs until its block is entered
            return lambda *args, **options: InThread(value(*args, **options), self._thread)
        return partial(self._call, value) if callable(value) else value

    def __aiter__(self):
        return self

    async def __anext__(self):
        item = await self._call(next, self._target, None)
        if item is None:
            raise StopAsyncIteration
        return item

    async def __aenter__(self):
        return await self._call(self._target.__enter__)

    async def __aexit__(self, *error):
        return await self._call(self._target.__exit__, *error)

    async def _call(self, function, *args, **kwargs):
        return self._wrap(await asyncio.wrap_future(self._thread.submit(function, *args, **kwargs)))

    def _wrap(self, value):
        if isinstance(value, list):
            return [self._wrap(item) for item in value]
        if isinstance(value, Page):
            return Page([self._wrap(item) for item in value], value.next_cursor)
        if isinstance(
            value, blocking.InboundDelivery | blocking.Replies | blocking.HarnessEndpoint
        ):
            return InThread(value, self._thread)
        return value


class BlockingNet(AnyioNet):
    overlaps = False

    async def start_router(self):
        self._router, self.url = start_router(self.home, "blocking", self.port)

    async def stop_router(self):
        stop(self._router)

    async def register(self, *names):
        for name in names:
            blocking.register(name, self.url, home=self.home)

    @asynccontextmanager
    async def open(self, name):
        with ThreadPoolExecutor(1) as thread:
            opened = InThread(blocking.open_endpoint(name, home=self.home), thread)
            endpoint = await opened.__getattr__("__enter__")()
            try:
                yield endpoint
            finally:
                await opened.__getattr__("__exit__")(None, None, None)


RIGS = {"blocking": partial(run, "asyncio", BlockingNet)}
