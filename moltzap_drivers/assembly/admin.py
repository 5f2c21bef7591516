"""How the operator's calls reach a router's store, whether or not a router is running on it.

Only one process can hold a SQLite file. So a router that holds one listens for its operator on a
loopback port, and writes that port and its secrets to a private file beside the store. A store that
nobody holds, and one on PostgreSQL, is served by a router without ports in the caller's process.
"""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from moltzap_proto import RouterMachine, Scan, StoreError, calls
from moltzap_proto.admin import channel
from moltzap_proto.admin.base import AdminCall, AdminError

from ..io import on_selector
from ..stores.base import Store
from ..stores.files import atomically
from ..stores.sqlite import SqliteStore
from .endpoint import epoch

MakeCall: TypeAlias = Callable[[AdminCall[Any]], Any]

log = logging.getLogger("moltzap")
_LOOPBACK = "127.0.0.1"
_TIMEOUT = 60.0  # no call takes long: large work is done in many


class _Address(Struct, frozen=True):
    """What the file beside a store holds."""

    port: int
    secrets: channel.Secrets


def new_secrets() -> channel.Secrets:
    return channel.Secrets(os.urandom(32), os.urandom(32))


@contextmanager
def operator_port(store: Path, secrets: channel.Secrets) -> Iterator[socket.socket | None]:
    """Listen for the operator of a store that this process holds, for the length of a block.

    If that cannot be done it gives None, since agents can be served all the same.
    """
    path = _address_file(store)
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.create_server((_LOOPBACK, 0)))
            with atomically(path, replace=True) as draft:
                draft.write_bytes(msgspec.json.encode(_Address(listener.getsockname()[1], secrets)))
        except OSError as error:
            log.warning(
                "moltzap admin cannot reach this router, which needs a port on %s and the file "
                "%s for that: %s",
                *(_LOOPBACK, path, error.strerror),
            )
            listener = None
        try:
            yield listener
        finally:
            with suppress(OSError):  # One that stays behind does no harm, as after a crash.
                path.unlink()


@contextmanager
def reach_file(path: Path) -> Iterator[MakeCall]:
    """A function that makes calls on a SQLite store, through its router if one is running."""
    if not os.path.exists(path):
        raise AdminError("no-store", f"there is no router's store at {path}; name it with --store")
    with ExitStack() as stack:
        try:
            store = stack.enter_context(closing(SqliteStore(path)))
        except StoreError as error:
            if error.reason != "busy":
                raise
            store = None
        yield stack.enter_context(reach_store(store)) if store else partial(_call_router, path)


@contextmanager
def reach_store(store: Store) -> Iterator[MakeCall]:
    """A function that makes calls on a store that this process has opened."""
    if not store.scan(Scan(b"", b"\xff", 1, 1)):  # A router would make it its own.
        raise AdminError("no-store", "no router has run on this store; check --store, or start one")
    machine = RouterMachine(epoch=epoch(), entropy=os.urandom, shared=store.shared, stand_in=True)
    with on_selector.running(machine, store) as reactor:
        reactor.call(calls.Ready())
        yield reactor.call


def _call_router(store: Path, call: AdminCall[Any]) -> Any:
    try:
        address = msgspec.json.decode(_address_file(store).read_bytes(), type=_Address)
        connection = socket.create_connection((_LOOPBACK, address.port), _TIMEOUT)
    except PermissionError:
        detail = f"cannot read {_address_file(store)}; run this as the router's user"
        raise AdminError("not-operator", detail) from None
    except (OSError, OverflowError, msgspec.DecodeError):
        detail = (
            f"{store} is held by a process that takes no admin calls from here, such as another "
            "admin command, a router of version 0.1, or one in another container; try again, "
            "upgrade that router, or run this beside it"
        )
        raise AdminError("busy", detail) from None
    line = b""
    with connection, connection.makefile("rb") as replies, suppress(OSError):
        connection.sendall(channel.write_request(address.secrets, call))
        line = replies.readline(channel.MAX_RESPONSE)
    return channel.read_response(address.secrets, call, line)


def _address_file(store: Path) -> Path:
    return Path(f"{store.resolve()}-admin")
