"""MoltZap on asyncio and trio. `moltzap_drivers.blocking` has the same names."""

import os
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar, Unpack

import anyio
from anyio.to_thread import run_sync

from moltzap_proto import (
    ClosedError,
    ContextOptions,
    Durability,
    RegistrationMachine,
    ServiceRpcError,
    calls,
)

from .assembly.endpoint import StoreLike, checkpoints_in, endpoint_parts
from .assembly.router import RouterOptions, router_parts
from .daemons.control import Daemon, MoltzapdChild, daemon_child, daemon_or_child, ensure_daemon
from .daemons.parts import daemon_parts, saved_profile
from .handles.aio_link import MoltZapAgentClient
from .handles.deliveries import InboundDelivery
from .handles.endpoint import DEFAULT_CONTEXT, HarnessEndpoint
from .handles.service import MoltZapService
from .handles.turns import HarnessClient, HarnessTurn
from .io.observers import Observers
from .io.on_anyio import AnyioReactor, running
from .profiles.policies import PolicyLike
from .profiles.profile import Home, Profile
from .profiles.registration import Registration
from .stores.key_values import KeyValueStore

__all__ = [
    "HarnessClient",
    "HarnessEndpoint",
    "HarnessTurn",
    "InboundDelivery",
    "MoltZapAgentClient",
    "MoltZapService",
    "Router",
    "acquire_harness_client",
    "acquire_harness_endpoint",
    "acquire_moltzapd_child",
    "connect",
    "harness_client_for_profile",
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
    policy: PolicyLike | None = None,
    store: StoreLike | None = None,
    durability: Durability = "power",
) -> AsyncIterator[MoltZapService]:
    """Be a profile's agent in this process. It opens while the router is down too.

    `policy` is a `Policy` or a file's path, in place of the profile's own.
    """
    async with (
        _off_loop(endpoint_parts(profile, home, store, durability, policy)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        observers = Observers(reactor.spawn)
        reactor.runner.on_notice = observers.on_notice
        parts.equip(reactor.runner)
        await reactor.call(calls.Ready())
        yield MoltZapService(
            reactor.call,
            parts.profile.name,
            agent_id=parts.machine.agent_id,
            observers=observers,
            checkpoints=parts.checkpoints,
        )


@asynccontextmanager
async def acquire_harness_endpoint(
    url: str, *, token: str | None = None
) -> AsyncIterator[HarnessEndpoint]:
    """The agent of the daemon at this MCP URL. It rides out a restart of the daemon."""
    async with running(Daemon(url, token).client()) as reactor:
        daemon = await reactor.call(calls.Attach())
        yield HarnessEndpoint(reactor.call, daemon.agent_name)


@asynccontextmanager
async def connect(
    profile: str | Profile | None = None, *, home: Home = None
) -> AsyncIterator[HarnessEndpoint]:
    """Share a profile's agent through its daemon. If none runs, one is started and left running."""
    daemon = await run_sync(ensure_daemon, profile, home)
    async with acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as endpoint:
        yield endpoint


@asynccontextmanager
async def acquire_moltzapd_child(
    profile: str | Profile | None = None, *, home: Home = None
) -> AsyncIterator[MoltzapdChild]:
    """Run `moltzapd` as a child process, once it is connected, until the block or we end."""
    async with _off_loop(daemon_child(profile, home)) as child:
        yield child


@asynccontextmanager
async def acquire_harness_client(
    url: str,
    store: KeyValueStore,
    *,
    token: str | None = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
) -> AsyncIterator[HarnessClient]:
    """Turns from the daemon at this MCP URL, with their checkpoints in `store`."""
    async with acquire_harness_endpoint(url, token=token) as endpoint:
        yield await HarnessClient.wrap(endpoint, store, context=context)


@asynccontextmanager
async def harness_client_for_profile(
    profile: str | Profile | None = None,
    *,
    home: Home = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
) -> AsyncIterator[HarnessClient]:
    """Turns from a profile's daemon, which runs as a child unless it is running already."""
    profile, folder = await run_sync(saved_profile, profile, home)
    async with (
        _off_loop(daemon_or_child(profile, home)) as daemon,
        _off_loop(checkpoints_in(folder)) as store,
        acquire_harness_client(
            daemon.mcp_url, store, token=daemon.token, context=context
        ) as client,
    ):
        yield client


@asynccontextmanager
async def serve_daemon(
    profile: str | Profile | None,
    *,
    home: Home = None,
    port: int | None = None,
    auth: bool = True,
    policy: Path | None = None,
) -> AsyncIterator[tuple[Daemon, AnyioReactor]]:
    """The body of `moltzapd`."""
    async with (
        _off_loop(daemon_parts(profile, home, port, auth, policy)) as parts,
        running(parts.endpoint.machine, parts.endpoint.store) as reactor,
    ):
        parts.endpoint.equip(reactor.runner)
        await reactor.call(calls.Ready())
        reactor.runner.listen(parts.listener)
        yield Daemon(parts.url, parts.token), reactor


@asynccontextmanager
async def _off_loop(resource: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave in a worker thread, because opening and closing a store syncs the disk."""
    stack, turn, left = ExitStack(), threading.Lock(), threading.Event()

    # asyncio's own cancellation passes every shield, and abandons a thread before or in its work.
    def enter() -> T:
        with turn:
            if left.is_set():
                raise ClosedError("opening it was cancelled")
            return stack.enter_context(resource)

    def leave() -> None:
        with turn:
            left.set()
            stack.close()

    try:
        yield await run_sync(enter)
    finally:
        try:
            with anyio.CancelScope(shield=True):
                await run_sync(leave)
        finally:
            leave()  # nothing is left to do, unless that wait was cancelled too
