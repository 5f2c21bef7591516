"""MoltZap without an event loop. `moltzap_drivers.aio` has the same names.

Everything opened on one thread shares a selector, so waiting in one call drives all of it.
Between calls nothing runs; the next call reconnects and catches up.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

from moltzap_proto import Durability, RegistrationMachine, ServiceRpcError, calls

from .assembly import StoreLike, endpoint_parts
from .blocking_handles import HarnessEndpoint, InboundDelivery, MoltZapService
from .profiles import Home, Profile
from .registration import Registration
from .router_parts import RouterOptions, router_parts
from .running.on_selector import SelectorReactor, running

__all__ = [
    "HarnessEndpoint",
    "InboundDelivery",
    "MoltZapService",
    "Router",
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
    store: StoreLike | None = None,
    durability: Durability = "power",
) -> Iterator[MoltZapService]:
    """Be a profile's agent in this process. It opens while the router is down too."""
    with (
        endpoint_parts(profile, home, store, durability) as parts,
        running(parts.machine, parts.store) as reactor,
    ):
        reactor.runner.tls = parts.tls
        reactor.call(calls.Ready())
        yield MoltZapService(reactor.call, parts.profile.name)
