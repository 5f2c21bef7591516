"""Putting an agent's machine together with its profile, its store and its policy."""

import os
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import Struct

from moltzap_proto import (
    DecisionProvider,
    Durability,
    EndpointMachine,
    LinkMachine,
    ServiceConfigError,
)

from ..io.runner import Runner
from ..io.tls import trusting
from ..models.provider import provider_following
from ..profiles.policies import PolicyLike, open_policy
from ..profiles.profile import Home, Profile, holding, load_profile
from ..stores.base import Store
from ..stores.key_values import FileKeyValueStore, KeyValueStore, MemoryKeyValueStore
from ..stores.sqlite import SqliteStore
from .network import proxy_for

StoreLike = Store | str | os.PathLike[str]


class EndpointParts(Struct, frozen=True):
    """All that a runner needs to be one agent."""

    machine: EndpointMachine
    store: Store
    checkpoints: KeyValueStore
    profile: Profile
    tls: ssl.SSLContext | None
    provider: DecisionProvider | None

    def equip(self, runner: Runner) -> None:
        """Give a runner the certificates to trust, the firewall's provider, and its name."""
        runner.log.prefix = f"{self.profile.name}: "
        runner.tls, runner.provider = self.tls, self.provider


@contextmanager
def endpoint_parts(
    profile: str | Profile | None,
    home: Home,
    store: StoreLike | None,
    durability: Durability,
    policy: PolicyLike | None,
    make: Callable[..., EndpointMachine] = EndpointMachine,
) -> Iterator[EndpointParts]:
    """Lock a profile and open its store for the length of a block. `make` builds the machine."""
    if not isinstance(profile, Profile):
        profile = load_profile(profile, home=home)
    if profile.router_id is None:
        raise ServiceConfigError(f"{profile.name} is not registered; call register first")
    secrets = [token for token in (profile.owner_token, profile.daemon_token) if token]
    loader = open_policy(policy or profile.policy_file, profile.folder, secrets)
    machine = make(
        name=profile.name,
        secret=profile.secret,
        server_url=profile.server_url,
        router_id=profile.router_id,
        epoch=epoch(),
        entropy=os.urandom,
        durability=durability,
        policy=loader,
        retain=profile.retain,
        receipt=profile.receipt,
        former_secrets=profile.former_secrets,
        proxy=proxy_for(profile.server_url),
    )
    tls, provider = trusting(profile.ca_file), provider_following(loader)
    with ExitStack() as stack:
        checkpoints: KeyValueStore = MemoryKeyValueStore()
        if profile.folder:
            checkpoints = stack.enter_context(checkpoints_in(Path(profile.folder)))
            stack.enter_context(holding(Path(profile.folder)))
            store = store or Path(profile.folder, "store.db")
        if store is None:
            raise ServiceConfigError("a profile without a folder needs store=")
        opened = open_store(stack, store, durability)
        yield EndpointParts(machine, opened, checkpoints, profile, tls, provider)


def checkpoints_in(folder: Path) -> closing[FileKeyValueStore]:
    """The checkpoints of the profile in this folder."""
    return closing(FileKeyValueStore(folder / "checkpoints.db"))


def link_machine(server_url: str, profile: Profile) -> LinkMachine:
    return LinkMachine(
        name=profile.name,
        secret=profile.secret,
        server_url=server_url,
        router_id=profile.router_id,
        entropy=os.urandom,
        proxy=proxy_for(server_url),
    )


def epoch() -> float:
    """The Unix time at which `time.monotonic()` was zero."""
    return time.time() - time.monotonic()


def open_store(stack: ExitStack, store: StoreLike, durability: Durability) -> Store:
    """Open the store at a path. One that the caller opened is the caller's to close."""
    if isinstance(store, Store):
        return store
    return stack.enter_context(closing(SqliteStore(store, durability=durability)))
