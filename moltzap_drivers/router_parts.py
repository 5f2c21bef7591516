"""Putting a router's machine together with its store and its listening socket."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TypedDict

from msgspec import Struct

from moltzap_proto import Durability, Machine, RouterMachine, server_url

from .assembly import StoreLike, epoch, listen, open_store
from .stores.base import Store

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 7411


class RouterOptions(TypedDict, total=False):
    """The keyword arguments of `serve_router`."""

    host: str
    port: int
    durability: Durability


class RouterParts(Struct, frozen=True):
    machine: Machine
    store: Store
    listener: socket.socket
    url: str
    tls: ssl.SSLContext | None = None


@contextmanager
def router_parts(
    store: StoreLike,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    durability: Durability = "power",
) -> Iterator[RouterParts]:
    machine = RouterMachine(epoch=epoch(), entropy=os.urandom, durability=durability)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        url = server_url(host, listener.getsockname()[1])
        yield RouterParts(machine, open_store(stack, store, durability), listener, url)
