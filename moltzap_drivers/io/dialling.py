"""Making one TCP connection to a host that may have several addresses.

An address can swallow packets without a word, as broken IPv6 does. So the next one is tried after
a moment, beside the first, and whichever connects first wins ("Happy Eyeballs", RFC 8305).
"""

import errno
import itertools
import os
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from .reactor import Reactor, Watch

Address = tuple[socket.AddressFamily, socket.SocketKind, int, str, Any]

_HEAD_START = 0.25  # seconds that each address has before the next is tried too
_UNDER_WAY = (0, errno.EINPROGRESS, errno.EWOULDBLOCK)


class Dialler:
    """One connection in the making. `then` gets the socket, or the error of the last attempt.

    It has no time limit, since the machine closes a dial that takes too long. The runner calls
    `try_next` when `next_at` has come.
    """

    def __init__(self, reactor: Reactor, then: Callable[[socket.socket | OSError], None]) -> None:
        self.next_at: float | None = None
        self._reactor = reactor
        self._then = then
        self._untried: list[Address] = []
        self._attempts: dict[socket.socket, Watch] = {}
        self._closed = False

    def start(self, host: str, port: int) -> None:
        numeric = _resolve(host, port, socket.AI_NUMERICHOST)
        if isinstance(numeric, OSError):  # It is a name, and looking that up blocks.
            self._reactor.in_thread(partial(_resolve, host, port, 0), self._on_resolved)
        else:
            self._on_resolved(numeric)

    def try_next(self) -> None:
        family, kind, protocol, _, address = self._untried.pop(0)
        self.next_at = time.monotonic() + _HEAD_START if self._untried else None
        sock = None
        try:
            sock = socket.socket(family, kind, protocol)
            sock.setblocking(False)
            self._attempts[sock] = self._reactor.watch(sock, partial(self._on_writable, sock))
            if (code := sock.connect_ex(address)) not in _UNDER_WAY:
                raise OSError(code, os.strerror(code))
            self._attempts[sock].want(False, True)
        except OSError as error:
            self._on_failed(sock, error)

    def close(self) -> None:
        self._closed, self.next_at = True, None
        while self._attempts:
            sock, watch = self._attempts.popitem()
            watch.close(sock)

    def _on_resolved(self, addresses: list[Address] | OSError) -> None:
        if self._closed:
            return
        if isinstance(addresses, OSError):
            self._then(addresses)
        else:
            self._untried = _alternate_families(addresses)
            self.try_next()

    def _on_writable(self, sock: socket.socket) -> None:
        if sock not in self._attempts:  # Another attempt won in the same round of the selector.
            return
        try:
            if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
            winner = sock.dup()  # A watch ends only by closing its socket.
        except OSError as error:
            self._on_failed(sock, error)
        else:
            self.close()
            self._then(winner)

    def _on_failed(self, sock: socket.socket | None, error: OSError) -> None:
        if sock and sock in self._attempts:
            self._attempts.pop(sock).close(sock)
        if self._untried:
            self.try_next()
        elif not self._attempts:
            self._then(error)


def _resolve(host: str, port: int, flags: int) -> list[Address] | OSError:
    try:
        return list(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=flags))
    except OSError as error:
        return error


def _alternate_families(addresses: list[Address]) -> list[Address]:
    """Alternate IPv6 and IPv4, so that many addresses of a broken kind cost one head start."""
    preferred = [address for address in addresses if address[0] == addresses[0][0]]
    others = [address for address in addresses if address[0] != addresses[0][0]]
    return [
        address for pair in itertools.zip_longest(preferred, others) for address in pair if address
    ]
