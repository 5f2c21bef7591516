# Generated from moltzap_drivers/aio.py by `make twins`. Do not edit.
"""MoltZap without an event loop. `aio` and `threaded` have the same names.

Everything opened on one thread shares a selector, so waiting in one call drives all of it.
Between calls nothing runs; the next call reconnects and catches up.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from .handles.blocking_deliveries import InboundDelivery
from .handles.blocking_endpoint import DEFAULT_CONTEXT, HarnessEndpoint
from .handles.blocking_link import BareLink
from .handles.blocking_replies import Replies
from .handles.blocking_router import Router
from .handles.blocking_service import MoltZapService
from .handles.blocking_turns import HarnessClient, HarnessTurn
from .io.tls import trusting
from .profiles.policies import PolicyLike
from .profiles.profile import Home, Profile
from .profiles.registration import Registration
from .stores.key_values import KeyValueStore
from .styles.for_blocking import Reactor, observing, off_loop, opener, run_sync, running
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
def serve_router(store: StoreLike, **options: Unpack[RouterOptions]) -> Iterator[Router]:
    """Run a router on a `Store` or a SQLite path. Port 0 picks a free port."""
    with (
        off_loop(router_parts(store, **options)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        reactor.call(calls.Ready())
        reactor.listen(parts.listener, parts.tls)
        if parts.operator_port:
            reactor.listen(parts.operator_port, operator=True)
        yield Router(reactor.until_stopped, parts.url)


def register(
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
    registration = run_sync(Registration, name, server_url, home, profile, invite, ca_file, reissue)
    try:
        with running(registration.machine) as reactor:
            reactor.runner.tls = registration.tls
            router_id = reactor.call(registration.request)
    except ServiceRpcError as error:
        run_sync(registration.failed, error)
        raise
    return run_sync(registration.succeeded, router_id)


@opener
def open_endpoint(
    profile: str | Profile | None = None,
    *,
    home: Home = None,
    policy: PolicyLike | None = None,
    store: StoreLike | None = None,
    durability: Durability = "power",
) -> Iterator[MoltZapService]:
    """Be a profile's agent in this process. It opens while the router is down too.

    `policy` is a `Policy` or a file's path, in place of the profile's own.
    """
    with (
        off_loop(endpoint_parts(profile, home, store, durability, policy)) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        parts.equip(reactor.runner)
        with observing(reactor) as (call, observers):
            reactor.call(calls.Ready())
            yield MoltZapService(
                call,
                parts.profile.name,
                agent_id=parts.machine.agent_id,
                observers=observers,
                checkpoints=parts.checkpoints,
            )


@opener
def acquire_harness_endpoint(
    url: str, *, token: str | None = None, worker: bool = False
) -> Iterator[HarnessEndpoint]:
    """The agent of the daemon at this MCP URL. It rides out a restart of the daemon."""
    with _attached(Daemon(url, token), worker) as endpoint:
        yield endpoint


@opener
def connect(
    profile: str | Profile | None = None, *, home: Home = None, worker: bool = False
) -> Iterator[HarnessEndpoint]:
    """Share a profile's agent through its daemon. If none runs, one is started and left running.

    If the daemon dies it is started again, unless `moltzap stop` ended it.

    Any number of `worker` handles can receive at once. Each item is held by one of them, and a
    conversation stays in order.
    """
    with (
        off_loop(kept_running(profile, home)) as daemon,
        _attached(daemon, worker) as endpoint,
    ):
        yield endpoint


@opener
def _attached(daemon: Daemon, worker: bool = False) -> Iterator[HarnessEndpoint]:
    with running(daemon.client()) as reactor:
        reactor.runner.on_notice = daemon.on_notice
        info = reactor.call(calls.Attach(worker))
        yield HarnessEndpoint(reactor.call, info.agent_name, worker=worker)


@contextmanager
def acquire_moltzapd_child(
    profile: str | Profile | None = None, *, home: Home = None
) -> Iterator[MoltzapdChild]:
    """Run `moltzapd` as a child process, once it is connected, until the block or we end."""
    with off_loop(daemon_child(profile, home)) as child:
        yield child


@opener
def acquire_harness_client(
    url: str,
    store: KeyValueStore,
    *,
    token: str | None = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
) -> Iterator[HarnessClient]:
    """Turns from the daemon at this MCP URL, with their checkpoints in `store`."""
    with acquire_harness_endpoint(url, token=token) as endpoint:
        yield HarnessClient.wrap(endpoint, store, context=context)


@opener
def harness_client_for_profile(
    profile: str | Profile | None = None,
    *,
    home: Home = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
) -> Iterator[HarnessClient]:
    """Turns from a profile's daemon, which runs as a child unless it is running already."""
    profile, folder = run_sync(saved_profile, profile, home)
    with (
        off_loop(kept_running(profile, home, as_child=True)) as daemon,
        off_loop(checkpoints_in(folder)) as store,
        _attached(daemon) as endpoint,
    ):
        yield HarnessClient.wrap(endpoint, store, context=context)


@contextmanager
def serve_daemon(
    profile: str | Profile | None,
    *,
    home: Home = None,
    port: int | None = None,
    auth: bool = True,
    policy: Path | None = None,
    tape: TapeWriter | None = None,
) -> Iterator[tuple[Daemon, Reactor]]:
    """The body of `moltzapd`."""
    with (
        off_loop(daemon_parts(profile, home, port, auth, policy, tape)) as parts,
        running(parts.endpoint.machine, parts.endpoint.store) as reactor,
    ):
        parts.endpoint.equip(reactor.runner)
        reactor.call(calls.Ready())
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
        super().__init__(link.open, link.close)


@opener
def _open_link(
    server_url: str, profile: Profile, on_disconnect: Callable[[CloseInfo], object] | None
) -> Iterator[Callable[[Any], Any]]:
    with running(link_machine(server_url, profile)) as reactor:
        reactor.runner.tls = trusting(profile.ca_file)
        with observing(reactor) as (call, observers):
            if on_disconnect:
                observers.add("disconnect", on_disconnect)
            yield call
