"""Putting a machine together with this computer's clock, randomness, files and ports."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import Struct

from moltzap_proto import (
    Durability,
    EndpointMachine,
    Machine,
    RouterMachine,
    ServiceConfigError,
    server_url,
)

from .profiles import Home, Profile, holding, load_profile
from .stores.base import Store
from .stores.sqlite import SqliteStore

StoreLike = Store | str | os.PathLike[str]
DEFAULT_PORT = 7411


class EndpointParts(Struct, frozen=True):
    machine: Machine
    store: Store
    profile: Profile


class RouterParts(Struct, frozen=True):
    machine: Machine
    store: Store
    listener: socket.socket
    url: str


@contextmanager
def endpoint_parts(
    profile: str | Profile | None, home: Home, store: StoreLike | None, durability: Durability
) -> Iterator[EndpointParts]:
    if not isinstance(profile, Profile):
        profile = load_profile(profile, home=home)
    if profile.router_id is None:
        raise ServiceConfigError(f"{profile.name} is not registered; call register first")
    machine = EndpointMachine(
        name=profile.name,
        secret=profile.secret,
        server_url=profile.server_url,
        router_id=profile.router_id,
        epoch=_epoch(),
        entropy=os.urandom,
        durability=durability,
    )
    with ExitStack() as stack:
        if profile.folder:
            stack.enter_context(holding(Path(profile.folder)))
            store = store or Path(profile.folder, "store.db")
        if store is None:
            raise ServiceConfigError("a profile without a folder needs store=")
        yield EndpointParts(machine, _open(stack, store, durability), profile)


@contextmanager
def router_parts(
    store: StoreLike, host: str, port: int, durability: Durability
) -> Iterator[RouterParts]:
    machine = RouterMachine(epoch=_epoch(), entropy=os.urandom, durability=durability)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        url = server_url(host, listener.getsockname()[1])
        yield RouterParts(machine, _open(stack, store, durability), listener, url)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ServiceConfigError(
            f"cannot listen on {host} port {port}: {cause}; choose another host or port"
        ) from None


def _epoch() -> float:
    return time.time() - time.monotonic()


def _open(stack: ExitStack, store: StoreLike, durability: Durability) -> Store:
    """A store that the caller opened is the caller's to close."""
    if isinstance(store, Store):
        return store
    return stack.enter_context(closing(SqliteStore(store, durability=durability)))
