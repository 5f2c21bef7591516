"""One non-blocking connection: dialling, TLS, and bytes in and out."""

import errno
import os
import socket
import ssl
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from moltzap_proto import Connected, Disconnected, Drained, Event, Received

from .reactor import Reactor, Watch

_READ_SIZE = 1 << 16
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_UNDER_WAY = (0, errno.EINPROGRESS, errno.EWOULDBLOCK)

Address = tuple[socket.AddressFamily, socket.SocketKind, int, str, Any]


class Channel:
    def __init__(self, id: int, reactor: Reactor, feed: Callable[[Event], None]) -> None:
        self._id = id
        self._reactor = reactor
        self._feed = feed
        self._link: tuple[socket.socket, Watch] | None = None
        self._step: Callable[[socket.socket, Watch], None] = self._transfer
        self._addresses: list[Address] = []
        self._secure: Callable[[socket.socket], ssl.SSLSocket] | None = None
        self._unsent: deque[memoryview] = deque()
        self._paused = self._closed = False

    def adopt(self, sock: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Take over an accepted socket."""
        if tls:
            self._secure = partial(tls.wrap_socket, server_side=True, do_handshake_on_connect=False)
        self._attach(sock)
        self._step = self._on_connected
        self._on_ready()

    def dial(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        if tls:
            self._secure = partial(
                tls.wrap_socket, server_hostname=host, do_handshake_on_connect=False
            )
        numeric = _resolve(host, port, socket.AI_NUMERICHOST)
        if isinstance(numeric, OSError):
            self._reactor.in_thread(partial(_resolve, host, port, 0), self._on_resolved)
        else:
            self._on_resolved(numeric)

    def write(self, data: bytes) -> None:
        self._unsent.append(memoryview(data))
        if len(self._unsent) == 1 and self._step == self._transfer:
            self._attempt(self._send)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        if self._link and self._step == self._transfer:
            self._link[1].want(not paused, bool(self._unsent))

    def close(self) -> None:
        self._closed = True
        self._detach()

    def _attach(self, sock: socket.socket) -> Watch:
        sock.setblocking(False)
        self._link = sock, self._reactor.watch(sock, self._on_ready)
        return self._link[1]

    def _detach(self) -> None:
        if self._link:
            self._link[1].close(self._link[0])
            self._link = None

    def _on_ready(self) -> None:
        self._attempt(self._step)

    def _attempt(self, step: Callable[[socket.socket, Watch], None]) -> None:
        try:
            if self._link:
                step(*self._link)
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        self._detach()
        if self._addresses:
            self._dial_next()
        elif not self._closed:
            self._closed = True
            self._feed(Disconnected(self._id, error.strerror or str(error)))

    def _on_resolved(self, addresses: list[Address] | OSError) -> None:
        if isinstance(addresses, OSError):
            self._fail(addresses)
        elif not self._closed:
            self._addresses = addresses
            self._dial_next()

    def _dial_next(self) -> None:
        family, kind, protocol, _, address = self._addresses.pop(0)
        self._step = self._on_connected
        try:
            sock = socket.socket(family, kind, protocol)
            watch = self._attach(sock)
            if (code := sock.connect_ex(address)) not in _UNDER_WAY:
                raise OSError(code, os.strerror(code))
            watch.want(False, True)
        except OSError as error:
            self._fail(error)

    def _on_connected(self, sock: socket.socket, watch: Watch) -> None:
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        self._addresses = []
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._secure:
            sock = self._secure(sock)
            self._link = sock, watch
        self._step = self._shake_hands
        self._shake_hands(sock, watch)

    def _shake_hands(self, sock: socket.socket, watch: Watch) -> None:
        try:
            if isinstance(sock, ssl.SSLSocket):
                sock.do_handshake()
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wanted:
            reading = isinstance(wanted, ssl.SSLWantReadError)
            watch.want(reading, not reading)
            return
        self._step = self._transfer
        self._send(sock, watch)
        if self._id > 0:
            self._feed(Connected(self._id))

    def _transfer(self, sock: socket.socket, watch: Watch) -> None:
        if not self._paused:
            self._receive(sock)
        if self._unsent:
            self._send(sock, watch)

    def _receive(self, sock: socket.socket) -> None:
        try:
            data = sock.recv(_READ_SIZE)
        except _NOT_YET:
            return
        if not data:
            raise ConnectionError("the peer closed the connection")
        self._feed(Received(self._id, data))

    def _send(self, sock: socket.socket, watch: Watch) -> None:
        drained = 0
        while self._unsent:
            try:
                sent = sock.send(self._unsent[0])
            except _NOT_YET:
                break
            drained += sent
            if rest := self._unsent.popleft()[sent:]:
                self._unsent.appendleft(rest)
        watch.want(not self._paused, bool(self._unsent))
        if drained:
            self._feed(Drained(self._id, drained))


def _resolve(host: str, port: int, flags: int) -> list[Address] | OSError:
    try:
        return list(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=flags))
    except OSError as error:
        return error
