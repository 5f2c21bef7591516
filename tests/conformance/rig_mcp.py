"""The suite over MCP: each agent is a daemon, and its handle reaches it by HTTP."""

from contextlib import asynccontextmanager
from functools import partial

from moltzap_drivers import aio
from tests.conformance.rig_aio import AnyioNet, run


class McpNet(AnyioNet):
    @asynccontextmanager
    async def open(self, name):
        async with (
            aio.serve_daemon(name, home=self.home, port=0) as (daemon, _),
            aio.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as endpoint,
        ):
            yield endpoint


RIGS = {"mcp": partial(run, "asyncio", McpNet)}
