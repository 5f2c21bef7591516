"""Putting a router's machine together with its store and its listening socket."""

import logging
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from msgspec import Struct

from moltzap_proto import Durability, Machine, RouterMachine, ServiceConfigError, server_url

from ..io.hosts import is_loopback
from ..stores.base import Store
from ..stores.sqlite import SqliteStore
from ..tapes.file import DEFAULT_LIMIT, TapeWriter
from ..tapes.recording import RecordedRouter
from .admin import new_secrets, operator_port
from .certificate import server_tls
from .endpoint import StoreLike, epoch, open_store
from .network import listen

if TYPE_CHECKING:
    from ..stores.postgres import PostgresStore

FilePath = str | os.PathLike[str]

log = logging.getLogger("moltzap")
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 7411


class LimitOptions(TypedDict, total=False):
    """The limits that pass straight to `RouterMachine`."""

    max_connections: int
    handshake_timeout: float
    registration_rate: float
    post_rate: float
    retain: str | float | None
    expire: str | float | None
    quota: str | int | None
    min_link_version: int


# For a router that serves other people. One's own agents are not held to any rate.
PUBLIC_RATES = LimitOptions(registration_rate=600, post_rate=200)


class RouterOptions(LimitOptions, total=False):
    """The keyword arguments of `serve_router`."""

    host: str
    port: int
    durability: Durability
    invite_file: FilePath | None
    invite_only: bool
    open: bool
    tls_cert: FilePath | None
    tls_key: FilePath | None
    record: FilePath | None
    record_limit: float


class RouterParts(Struct, frozen=True):
    """All that a runner needs to be a router."""

    machine: Machine
    store: Store
    listener: socket.socket
    url: str
    tls: ssl.SSLContext | None = None
    operator_port: socket.socket | None = None


@contextmanager
def router_parts(
    store: StoreLike,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    durability: Durability = "power",
    invite_file: FilePath | None = None,
    invite_only: bool = False,
    open: bool = False,
    tls_cert: FilePath | None = None,
    tls_key: FilePath | None = None,
    record: FilePath | None = None,
    record_limit: float = DEFAULT_LIMIT,
    **limits: Unpack[LimitOptions],
) -> Iterator[RouterParts]:
    """Check the options, and hold the port and the store for the length of a block."""
    invite_only = invite_only or invite_file is not None
    if invite_only and open:
        raise ServiceConfigError("a router is either open or by invitation; choose one")
    if invite_only or open:
        limits = PUBLIC_RATES | limits
    elif not is_loopback(host):
        raise ServiceConfigError(
            f"other machines could reach a router on host {host!r}; say who may register, "
            "with --invite-only, --invite-file FILE or --open (in Python, invite_only=True, "
            "invite_file= or open=True)"
        )
    tls = server_tls(tls_cert, tls_key)
    tape = None if record is None else TapeWriter(record, record_limit)
    make: Callable[..., Machine] = partial(RecordedRouter, tape) if tape else RouterMachine
    secrets = new_secrets()
    machine = make(
        epoch=epoch(),
        entropy=os.urandom,
        durability=durability,
        shared=store.shared if isinstance(store, Store) else _is_url(store),
        invites=_read_invites(invite_file) if invite_only else None,
        operator_secrets=secrets,
        **limits,
    )
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        if not (tls or is_loopback(host)):
            log.warning("no TLS: invite codes, names and headers can be read on the network")
        if isinstance(store, str) and _is_url(store):
            store = stack.enter_context(closing(open_postgres(store)))
        url = server_url(host, listener.getsockname()[1], tls=bool(tls))
        opened = open_store(stack, store, durability)
        if tape:
            stack.enter_context(tape.opened())
        operator = None
        if isinstance(opened, SqliteStore):
            operator = stack.enter_context(operator_port(opened.path, secrets))
        yield RouterParts(machine, opened, listener, url, tls, operator)


def open_postgres(url: str) -> "PostgresStore":
    if not url.startswith(("postgresql://", "postgres://")):  # not quoted: it may hold a password
        raise ServiceConfigError("a database URL must begin with postgresql://")
    try:
        from ..stores.postgres import PostgresStore
    except ImportError:
        raise ServiceConfigError(
            "PostgreSQL needs psycopg; install moltzap with its postgres extra"
        ) from None
    return PostgresStore(url)


def _is_url(store: FilePath) -> bool:
    return isinstance(store, str) and "://" in store


def _read_invites(path: FilePath | None) -> list[str]:
    if path is None:
        return []
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ServiceConfigError(f"cannot read the invite file {path}: {cause}") from None
    codes = [code for code in map(str.strip, lines) if code and not code.startswith("#")]
    if not codes:
        raise ServiceConfigError(f"the invite file {path} has no code; write one on each line")
    if not all(code.isprintable() for code in codes):
        raise ServiceConfigError(f"the invite file {path} has a code that cannot be typed")
    return codes
