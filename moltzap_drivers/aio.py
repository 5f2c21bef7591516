"""MoltZap on asyncio and trio. `blocking` and `threaded` have the same names.

Open an endpoint or a router with `async with`, or with `await` and a later `aclose()`. It runs in
background tasks, and any task of the event loop may use it or close it.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Unpack

from moltzap_proto import (
    CloseInfo,
    ContextOptions,
    Durability,
    ServiceRpcError,
    calls,
)

from .assembly.endpoint import StoreLike, checkpoints_in, endpoint_parts, link_machine
from .assembly.router import RouterOptions, router_parts
from .daemons.control import Daemon, MoltzapdChild, daemon_child
from .daemons.parts import daemon_parts, saved_profile
from .daemons.restarting import kept_running
from .handles.deliveries import InboundDelivery
from .handles.endpoint import DEFAULT_CONTEXT, HarnessEndpoint
from .handles.link import BareLink
from .handles.replies import Replies
from .handles.router import Router
from .handles.service import MoltZapService
from .handles.turns import HarnessClient, HarnessTurn
from .io.tls import trusting
from .profiles.policies import PolicyLike
from .profiles.profile import Home, Profile
from .profiles.registration import Registration
from .stores.key_values import KeyValueStore
from .styles.for_aio import Reactor, observing, off_loop, opener, run_sync, running
from .tapes.file import TapeWriter

__all__ = [
    "HarnessClient",
    "HarnessEndpoint",
    "HarnessTurn",
    "InboundDelivery",
    "MoltZapAgentClient",
    "MoltZapService",
    "Replies",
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


@opener
async def serve_router(store: StoreLike, **options: Unpack[RouterOptions]) -> AsyncIterator[Router]:
    """Run a router on a `Store` or a SQLite path. Port 0 picks a free port."""
    async with (
        off_loop(router_parts(store, **options)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        await reactor.call(calls.Ready())
        reactor.listen(parts.listener, parts.tls)
        if parts.operator_port:
            reactor.listen(parts.operator_port, operator=True)
        yield Router(reactor.until_stopped, parts.url)


async def register(
    name: str,
    server_url: str,
    *,
    home: Home = None,
    profile: str | None = None,
    invite: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    reissue: str | None = None,
) -> Profile:
    """Create a key and a profile (by default called `name`) and claim the name. Safe to repeat.

    With the operator's `reissue` code, a new key takes over a name that is registered already.
    """
    registration = await run_sync(
        Registration, name, server_url, home, profile, invite, ca_file, reissue
    )
    try:
        async with running(registration.machine) as reactor:
            reactor.runner.tls = registration.tls
            router_id = await reactor.call(registration.request)
    except ServiceRpcError as error:
        await run_sync(registration.failed, error)
        raise
    return await run_sync(registration.succeeded, router_id)


@opener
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
        off_loop(endpoint_parts(profile, home, store, durability, policy)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        parts.equip(reactor.runner)
        with observing(reactor) as (call, observers):
            await reactor.call(calls.Ready())
            yield MoltZapService(
                call,
                parts.profile.name,
                agent_id=parts.machine.agent_id,
                observers=observers,
                checkpoints=parts.checkpoints,
            )


@opener
async def acquire_harness_endpoint(
    url: str, *, token: str | None = None, worker: bool = False
) -> AsyncIterator[HarnessEndpoint]:
    """The agent of the daemon at this MCP URL. It rides out a restart of the daemon."""
    async with _attached(Daemon(url, token), worker) as endpoint:
        yield endpoint


@opener
async def connect(
    profile: str | Profile | None = None, *, home: Home = None, worker: bool = False
) -> AsyncIterator[HarnessEndpoint]:
    """Share a profile's agent through its daemon. If none runs, one is started and left running.

    If the daemon dies it is started again, unless `moltzap stop` ended it.

    Any number of `worker` handles can receive at once. Each item is held by one of them, and a
    conversation stays in order.
    """
    async with (
        off_loop(kept_running(profile, home)) as daemon,
        _attached(daemon, worker) as endpoint,
    ):
        yield endpoint


@opener
async def _attached(daemon: Daemon, worker: bool = False) -> AsyncIterator[HarnessEndpoint]:
    async with running(daemon.client()) as reactor:
        reactor.runner.on_notice = daemon.on_notice
        info = await reactor.call(calls.Attach(worker))
        yield HarnessEndpoint(reactor.call, info.agent_name, worker=worker)


@asynccontextmanager
async def acquire_moltzapd_child(
    profile: str | Profile | None = None, *, home: Home = None
) -> AsyncIterator[MoltzapdChild]:
    """Run `moltzapd` as a child process, once it is connected, until the block or we end."""
    async with off_loop(daemon_child(profile, home)) as child:
        yield child


@opener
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


@opener
async def harness_client_for_profile(
    profile: str | Profile | None = None,
    *,
    home: Home = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
) -> AsyncIterator[HarnessClient]:
    """Turns from a profile's daemon, which runs as a child unless it is running already."""
    profile, folder = await run_sync(saved_profile, profile, home)
    async with (
        off_loop(kept_running(profile, home, as_child=True)) as daemon,
        off_loop(checkpoints_in(folder)) as store,
        _attached(daemon) as endpoint,
    ):
        yield await HarnessClient.wrap(endpoint, store, context=context)


@asynccontextmanager
async def serve_daemon(
    profile: str | Profile | None,
    *,
    home: Home = None,
    port: int | None = None,
    auth: bool = True,
    policy: Path | None = None,
    tape: TapeWriter | None = None,
) -> AsyncIterator[tuple[Daemon, Reactor]]:
    """The body of `moltzapd`."""
    async with (
        off_loop(daemon_parts(profile, home, port, auth, policy, tape)) as parts,
        running(parts.endpoint.machine, parts.endpoint.store) as reactor,
    ):
        parts.endpoint.equip(reactor.runner)
        await reactor.call(calls.Ready())
        reactor.listen(parts.listener)
        yield Daemon(parts.url, parts.token), reactor


class MoltZapAgentClient(BareLink):
    """JSON-RPC to a router as the agent whose profile is `agent_key`: no store, no reconnecting.

    Connecting replaces the link of that agent's endpoint, if one is running.
    """

    def __init__(
        self,
        server_url: str,
        agent_key: Profile,
        on_disconnect: Callable[[CloseInfo], object] | None = None,
    ) -> None:
        link = _open_link(server_url, agent_key, on_disconnect)
        super().__init__(link.open, link.aclose)


@opener
async def _open_link(
    server_url: str, profile: Profile, on_disconnect: Callable[[CloseInfo], object] | None
) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
    async with running(link_machine(server_url, profile)) as reactor:
        reactor.runner.tls = trusting(profile.ca_file)
        with observing(reactor) as (call, observers):
            if on_disconnect:
                observers.add("disconnect", on_disconnect)
            yield call
