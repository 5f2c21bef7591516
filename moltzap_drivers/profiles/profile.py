"""Profiles on disk: one agent's name, secret, router and store."""

import hmac
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import filelock
import msgspec
from msgspec import structs

from moltzap_proto import MoltZapError, ServiceConfigError, calls

from ..stores.files import atomically, make_private_folder

FORMAT = 2  # which is written only with former secrets, since the first release would drop those
Home = str | os.PathLike[str] | None
Secret = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
_PROFILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
PROFILE_FILE = "profile.json"
_SAVING_TIME = 30.0  # seconds to wait while another process saves a profile


class ProfileBusyError(MoltZapError):
    """Another process, or another handle in this one, holds the profile."""


class Profile(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """One agent. `router_id` is None until it is registered; `folder` is where it is kept."""

    name: str
    secret: Secret
    server_url: str
    router_id: str | None = None
    ca_file: str | None = None
    folder: str | None = None
    daemon_port: int | None = None
    daemon_token: str | None = None
    policy_file: str | None = None
    retain: str | None = None  # how long what was said is kept, such as "30d"; None is for ever
    receipt: bytes | None = None  # of its registration, in case the router's store is restored
    former_secrets: tuple[Secret, ...] = ()  # oldest first, which still open its history
    next_secret: Secret | None = None  # while its name is being claimed for that

    @property
    def owner_token(self) -> str:
        """What a daemon wants for the calls that are the owner's alone. Keep it from the agent."""
        return hmac.digest(self.secret, b"moltzap owner token", "sha256").hex()

    def __repr__(self) -> str:
        return f"Profile({', '.join(f'{key}={value!r}' for key, value in self.__rich_repr__())})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [(key, getattr(self, key)) for key in ("name", "server_url", "router_id", "folder")]


class _FormatVersion(msgspec.Struct):
    """The one field that is read first, since a newer profile may differ in any other."""

    format: int


def load_profile(name: str | None = None, *, home: Home = None) -> Profile:
    """The registered profile `name`, else `MOLTZAP_PROFILE`'s, else the only one there is."""
    name = name or os.environ.get("MOLTZAP_PROFILE") or _only_profile(home)
    folder = profile_folder(name, home)
    profile = read_profile(folder)
    if profile is None:
        raise ServiceConfigError(
            f"there is no profile {name} in {folder.parent}; "
            f"create it with: moltzap register {name} --server URL"
        )
    if profile.router_id is None:
        raise ServiceConfigError(
            f"the registration of profile {name} did not finish; repeat it with: "
            f"moltzap register {profile.name} --server {profile.server_url} --profile {name}"
        )
    return profile


def profile_folder(name: str, home: Home) -> Path:
    if not _PROFILE_NAME.fullmatch(name):
        raise ServiceConfigError(
            f"{name!r} cannot be a profile's name: use up to 64 letters, digits, '.', '_' and '-'"
        )
    return _profiles_folder(home) / name.lower()


def read_profile(folder: Path) -> Profile | None:
    path = folder / PROFILE_FILE
    try:
        return structs.replace(parse_profile(path.read_bytes(), str(path)), folder=str(folder))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unreadable(str(path), error) from None


def parse_profile(data: bytes, source: str) -> Profile:
    try:
        text = data.decode("utf-8-sig")
        format = msgspec.json.decode(text, type=_FormatVersion).format
        if format <= FORMAT:
            profile = msgspec.json.decode(text, type=Profile)
            calls.Register(profile.name, profile.secret, profile.server_url)  # checks name and URL
            calls.Retain(profile.retain)  # checks the duration
            return profile
    except (ValueError, msgspec.DecodeError, RecursionError, ServiceConfigError) as error:
        raise _unreadable(source, error) from None
    raise ServiceConfigError(
        f"{source} has format {format}, and this version reads {FORMAT}; upgrade moltzap"
    )


def _unreadable(source: str, error: Exception) -> ServiceConfigError:
    remedy = "mend it, or move it aside and restore it"
    return ServiceConfigError(f"{source} cannot be read: {error}; {remedy}")


def save_profile(profile: Profile, *, replace: bool = True) -> None:
    assert profile.folder
    folder = Path(profile.folder)
    format = FORMAT if profile.former_secrets or profile.next_secret else 1
    fields = {"format": format, **msgspec.to_builtins(structs.replace(profile, folder=None))}
    try:
        make_private_folder(folder)
        with atomically(folder / PROFILE_FILE, replace=replace) as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(fields)) + b"\n")
    except OSError as error:
        raise ServiceConfigError(f"cannot save a profile in {folder}: {error.strerror}") from None


def update_profile(profile: Profile, change: Callable[[Profile], Profile]) -> Profile:
    """Apply a `change` to a profile as it is saved now, so that another's change is not undone."""
    assert profile.folder
    folder = Path(profile.folder)
    saved = read_profile(folder)
    if saved is None:  # a registration that failed meanwhile has discarded it
        save_profile(profile, replace=False)
    elif change(saved) == saved:
        return saved
    with locked(folder / "profile.lock", _SAVING_TIME, lambda: "a process that is saving it"):
        save_profile(changed := change(read_profile(folder) or profile))
    return changed


def discard_profile(folder: Path) -> None:
    (folder / PROFILE_FILE).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def locked(path: Path, timeout: float, busy: Callable[[], str]) -> Iterator[None]:
    """Hold a lock file of a profile. The system lets go of it if this process dies.

    If another has it for `timeout` seconds, `busy` says who that is and what to do.
    """
    lock = filelock.FileLock(path, mode=0o600, thread_local=False)
    try:
        lock.acquire(timeout, poll_interval=0.01)
    except filelock.Timeout:
        raise ProfileBusyError(f"profile {path.parent.name} is held by {busy()}") from None
    except OSError as error:
        raise ServiceConfigError(f"cannot lock {path.parent}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def holding(folder: Path, *, shareable: bool = True) -> Iterator[None]:
    """Be the profile's only user. The work is `shareable` if a daemon could do it instead."""
    holder = folder / "holder"

    def busy() -> str:
        who = "another process"
        with suppress(OSError):
            who = holder.read_text(errors="replace") or who
        if not shareable:
            return f"{who}; end that first, a daemon with: moltzap stop --profile {folder.name}"
        return (
            f"{who}; wait for that to end, "
            f"or share the agent: run moltzapd --profile {folder.name}, or use connect() in Python"
        )

    with locked(folder / "lock", 0, busy):
        with suppress(OSError):  # only the wording of an error depends on it
            holder.touch(mode=0o600)
            holder.write_text(f"process {os.getpid()} ({Path(sys.argv[0]).name})", errors="replace")
        yield


def home_folder(home: Home) -> Path:
    home = home or os.environ.get("MOLTZAP_CONFIG_HOME") or "~/.moltzap"
    return Path(home).expanduser().absolute()


def _profiles_folder(home: Home) -> Path:
    return home_folder(home) / "profiles"


def _only_profile(home: Home) -> str:
    folder = _profiles_folder(home)
    names = sorted(path.parent.name for path in folder.glob(f"*/{PROFILE_FILE}"))
    if len(names) > 1:  # a registration that never finished should not force a choice
        names = [name for name in names if not _unfinished(folder / name)] or names
    if not names:
        raise ServiceConfigError(
            f"there is no profile in {folder}; create one with: moltzap register NAME --server URL"
        )
    if len(names) > 1:
        raise ServiceConfigError(
            f"there are several profiles ({', '.join(names)}); "
            "choose one with --profile or MOLTZAP_PROFILE"
        )
    return names[0]


def _unfinished(folder: Path) -> bool:
    with suppress(ServiceConfigError):
        profile = read_profile(folder)
        return profile is not None and profile.router_id is None
    return False
