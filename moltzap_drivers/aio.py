"""MoltZap on asyncio and trio. `moltzap_drivers.blocking` has the same names."""

import os
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from functools import partial
from typing import TypeVar, Unpack

import anyio
from anyio.to_thread import run_sync

from moltzap_proto import Durability, RegistrationMachine, ServiceRpcError, calls

from .assembly import StoreLike, endpoint_parts
from .handles import HarnessEndpoint, InboundDelivery, MoltZapService
from .profiles import Home, Profile
from .registration import Registration
from .router_parts import RouterOptions, router_parts
from .running.on_anyio import AnyioReactor, running

__all__ = [
    "HarnessEndpoint",
    "InboundDelivery",
    "MoltZapService",
    "Router",
    "open_endpoint",
    "register",
    "serve_router",
]

T = TypeVar("T")


class Router:
    """A running router, which agents reach at `url`."""

    def __init__(self, reactor: AnyioReactor, url: str) -> None:
        self.url = url
        self._reactor = reactor

    async def serve_forever(self) -> None:
        """Wait until cancelled, or raise what stopped the router."""
        await self._reactor.finished.wait()
        self._reactor.runner.stopped.outcome()


@asynccontextmanager
async def serve_router(store: StoreLike, **options: Unpack[RouterOptions]) -> AsyncIterator[Router]:
    """Run a router on a `Store` or a SQLite path. Port 0 picks a free port."""
    async with (
        _off_loop(router_parts(store, **options)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        await reactor.call(calls.Ready())
        reactor.runner.listen(parts.listener, parts.tls)
        yield Router(reactor, parts.url)


async def register(
    name: str,
    server_url: str,
    *,
    home: Home = None,
    profile: str | None = None,
    invite: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
) -> Profile:
    """Create a key and a profile (by default called `name`) and claim the name. Safe to repeat."""
    registration = await run_sync(Registration, name, server_url, home, profile, invite, ca_file)
    try:
        async with running(RegistrationMachine(entropy=os.urandom)) as reactor:
            reactor.runner.tls = registration.tls
            router_id = await reactor.call(registration.request)
    except ServiceRpcError as error:
        await run_sync(registration.failed, error)
        raise
    return await run_sync(registration.succeeded, router_id)


@asynccontextmanager
async def open_endpoint(
    profile: str | Profile | None = None,
    *,
    home: Home = None,
    store: StoreLike | None = None,
    durability: Durability = "power",
) -> AsyncIterator[MoltZapService]:
    """Be a profile's agent in this process. It opens while the router is down too."""
    async with (
        _off_loop(endpoint_parts(profile, home, store, durability)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        reactor.runner.tls = parts.tls
        await reactor.call(calls.Ready())
        yield MoltZapService(reactor.call, parts.profile.name)


@asynccontextmanager
async def _off_loop(resource: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave in a worker thread, because opening and closing a store syncs the disk."""
    stack = ExitStack()
    try:
        yield await run_sync(partial(stack.enter_context, resource))
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(stack.close)
