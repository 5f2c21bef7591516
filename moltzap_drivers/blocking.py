"""MoltZap without an event loop. `moltzap_drivers.aio` has the same names.

Everything opened on one thread shares a selector, so waiting in one call drives all of it.
Between calls nothing runs; the next call reconnects and catches up.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Unpack

from moltzap_proto import ContextOptions, Durability, RegistrationMachine, ServiceRpcError, calls

from .assembly.endpoint import StoreLike, checkpoints_in, endpoint_parts
from .assembly.router import RouterOptions, router_parts
from .daemons.control import Daemon, MoltzapdChild, daemon_child, daemon_or_child, ensure_daemon
from .daemons.parts import daemon_parts, saved_profile
from .handles.blocking_deliveries import InboundDelivery
from .handles.blocking_endpoint import DEFAULT_CONTEXT, HarnessEndpoint
from .handles.blocking_link import MoltZapAgentClient
from .handles.blocking_service import MoltZapService
from .handles.blocking_turns import HarnessClient, HarnessTurn
from .io.deferred import deferring
from .io.on_selector import SelectorReactor, running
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


class Router:
    """A router at `url`, which serves while this thread is in any MoltZap call."""

    def __init__(self, reactor: SelectorReactor, url: str) -> None:
        self.url = url
        self._reactor = reactor

    def serve_forever(self) -> None:
        """Serve until interrupted, or raise what stopped the router."""
        self._reactor.check_owner()
        self._reactor.wait_for(self._reactor.runner.stopped)
        self._reactor.runner.stopped.outcome()


@contextmanager
def serve_router(store: StoreLike, **options: Unpack[RouterOptions]) -> Iterator[Router]:
    """Run a router on a `Store` or a SQLite path. Port 0 picks a free port."""
    with (
        router_parts(store, **options) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        reactor.call(calls.Ready())
        reactor.runner.listen(parts.listener, parts.tls)
        yield Router(reactor, parts.url)


def register(
    name: str,
    server_url: str,
    *,
    home: Home = None,
    profile: str | None = None,
    invite: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
) -> Profile:
    """Create a key and a profile (by default called `name`) and claim the name. Safe to repeat."""
    registration = Registration(name, server_url, home, profile, invite, ca_file)
    try:
        with running(RegistrationMachine(entropy=os.urandom)) as reactor:
            reactor.runner.tls = registration.tls
            router_id = reactor.call(registration.request)
    except ServiceRpcError as error:
        registration.failed(error)
        raise
    return registration.succeeded(router_id)


@contextmanager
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
        endpoint_parts(profile, home, store, durability, policy) as parts,
        running(parts.machine, parts.store) as reactor,
        deferring(reactor) as deferred,
    ):
        parts.equip(reactor.runner)
        reactor.call(calls.Ready())
        yield MoltZapService(
            deferred.call,
            parts.profile.name,
            agent_id=parts.machine.agent_id,
            observers=deferred.observers,
            checkpoints=parts.checkpoints,
        )


@contextmanager
def acquire_harness_endpoint(url: str, *, token: str | None = None) -> Iterator[HarnessEndpoint]:
    """The agent of the daemon at this MCP URL. It rides out a restart of the daemon."""
    with running(Daemon(url, token).client()) as reactor:
        daemon = reactor.call(calls.Attach())
        yield HarnessEndpoint(reactor.call, daemon.agent_name)


@contextmanager
def connect(
    profile: str | Profile | None = None, *, home: Home = None
) -> Iterator[HarnessEndpoint]:
    """Share a profile's agent through its daemon. If none runs, one is started and left running."""
    daemon = ensure_daemon(profile, home)
    with acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as endpoint:
        yield endpoint


@contextmanager
def acquire_moltzapd_child(
    profile: str | Profile | None = None, *, home: Home = None
) -> Iterator[MoltzapdChild]:
    """Run `moltzapd` as a child process, once it is connected, until the block or we end."""
    with daemon_child(profile, home) as child:
        yield child


@contextmanager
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


@contextmanager
def harness_client_for_profile(
    profile: str | Profile | None = None,
    *,
    home: Home = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
) -> Iterator[HarnessClient]:
    """Turns from a profile's daemon, which runs as a child unless it is running already."""
    profile, folder = saved_profile(profile, home)
    with (
        daemon_or_child(profile, home) as daemon,
        checkpoints_in(folder) as store,
        acquire_harness_client(
            daemon.mcp_url, store, token=daemon.token, context=context
        ) as client,
    ):
        yield client


@contextmanager
def serve_daemon(
    profile: str | Profile | None,
    *,
    home: Home = None,
    port: int | None = None,
    auth: bool = True,
    policy: Path | None = None,
) -> Iterator[tuple[Daemon, SelectorReactor]]:
    """The body of `moltzapd`."""
    with (
        daemon_parts(profile, home, port, auth, policy) as parts,
        running(parts.endpoint.machine, parts.endpoint.store) as reactor,
    ):
        parts.endpoint.equip(reactor.runner)
        reactor.call(calls.Ready())
        reactor.runner.listen(parts.listener)
        yield Daemon(parts.url, parts.token), reactor
