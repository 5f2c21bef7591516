"""Putting a daemon together, and the files in a profile's folder that say how it stands.

daemon.lock    is held by the daemon for its whole life
port.lock      is held by it once the port and token in the profile are its own
asking.lock    is held by whoever is testing one of those two
restart.lock   is held by whoever is restarting the daemon, or ruling that out
stopped        exists from a `moltzap stop` until a daemon next starts
"""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from moltzap_proto import DaemonMachine, ServiceConfigError

from ..assembly.endpoint import EndpointParts, endpoint_parts
from ..assembly.network import listen
from ..profiles.profile import (
    Home,
    Profile,
    ProfileBusyError,
    load_profile,
    locked,
    read_profile,
    update_profile,
)
from ..tapes.file import TapeWriter
from ..tapes.recording import RecordedDaemon

HOST = "127.0.0.1"
_PORTS = range(20_000, 32_000)  # below those that systems give to outgoing connections
_PROBE_TIME = 0.3  # `_is_held` holds a lock for much less than this
_ASKING_TIME = 15.0
_RESTART_TIME = 45.0


class DaemonParts(Struct, frozen=True):
    """All that a runner needs to be a daemon."""

    endpoint: EndpointParts
    listener: socket.socket
    url: str
    token: str | None


def saved_profile(profile: str | Profile | None, home: Home) -> tuple[Profile, Path]:
    """The profile as it is on disk now, and its folder."""
    if not isinstance(profile, Profile):
        profile = load_profile(profile, home=home)
    saved = read_profile(Path(profile.folder)) if profile.folder else None
    if saved is None or saved.folder is None:
        raise ServiceConfigError(f"a daemon needs a saved profile, and {profile.name} has none")
    return saved, Path(saved.folder)


def mcp_url(port: int) -> str:
    return f"http://{HOST}:{port}/mcp"


def is_served(folder: Path) -> bool:
    """Whether the profile's daemon is running, starting or stopping."""
    return _is_held(folder / "daemon.lock")


def is_listening(folder: Path) -> bool:
    """Whether the saved port is the daemon's. If it is not, the token must not go there."""
    return _is_held(folder / "port.lock")


def starting_or_stopping(folder: Path) -> AbstractContextManager[None]:
    """Keep restarts and `moltzap stop` apart, so that a stop is never undone by one under way."""
    return _locked(folder / "restart.lock", _RESTART_TIME)


def mark_stopped(folder: Path) -> None:
    """Tell the daemon's clients not to start it again."""
    with starting_or_stopping(folder), suppress(OSError):  # A full disk must not prevent a stop.
        (folder / "stopped").touch(mode=0o600)


def was_stopped(folder: Path) -> bool:
    return (folder / "stopped").exists()


def _is_held(lock: Path) -> bool:
    """Asking takes the lock for a moment, so one asks at a time, or it would pass for a daemon."""
    with _locked(lock.with_name("asking.lock"), _ASKING_TIME):
        try:
            with _locked(lock, 0):
                return False
        except ProfileBusyError:
            return True


@contextmanager
def daemon_parts(
    profile: str | Profile | None,
    home: Home,
    port: int | None,
    auth: bool,
    policy: Path | None,
    tape: TapeWriter | None = None,
) -> Iterator[DaemonParts]:
    """Without a `port`, the saved one is used. With port 0, or none saved, a new one is chosen.

    The port and the policy's path are saved in the profile.
    """
    folder = saved_profile(profile, home)[1]
    with ExitStack() as stack:
        stack.enter_context(_locked(folder / "daemon.lock", _PROBE_TIME))
        (folder / "stopped").unlink(missing_ok=True)
        saved = saved_profile(profile, home)[0]
        token = saved.daemon_token or secrets.token_urlsafe(32)
        required = token if auth else None
        make = partial(
            partial(RecordedDaemon, tape) if tape else DaemonMachine,
            token=required,
            owner_token=saved.owner_token,
            process_id=os.getpid(),
        )
        guarded = structs.replace(saved, daemon_token=token)  # `known-secrets` must know a new one
        endpoint = stack.enter_context(endpoint_parts(guarded, home, None, "power", policy, make))
        listener = stack.enter_context(_listen(saved.daemon_port if port is None else port))
        if tape:
            stack.enter_context(tape.opened())
        port = listener.getsockname()[1]
        file = os.path.abspath(policy) if policy else saved.policy_file
        update_profile(
            saved, partial(structs.replace, daemon_port=port, daemon_token=token, policy_file=file)
        )
        stack.enter_context(_locked(folder / "port.lock", _PROBE_TIME))
        yield DaemonParts(endpoint, listener, mcp_url(port), required)


def _listen(port: int | None) -> socket.socket:
    if port:
        try:
            return listen(HOST, port)
        except ServiceConfigError as error:
            cause = str(error).partition(";")[0]
            raise ServiceConfigError(f"{cause}; choose a new one with moltzapd --port 0") from None
    for _ in range(20):
        with suppress(ServiceConfigError):
            return listen(HOST, secrets.choice(_PORTS))
    return listen(HOST, 0)


def _locked(path: Path, timeout: float) -> AbstractContextManager[None]:
    """Hold a lock file. None is the profile's own, so asking about a daemon disturbs no holder."""
    advice = f"use that with connect(), or end it with: moltzap stop --profile {path.parent.name}"
    return locked(path, timeout, lambda: f"its running daemon; {advice}")
