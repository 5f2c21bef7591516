"""One of a machine's connections, on a non-blocking socket: TLS, and bytes in and out."""

import os
import socket
import ssl
from collections import deque
from collections.abc import Callable
from functools import partial
from weakref import WeakSet

from moltzap_proto import Connected, Disconnected, Drained, Event, Received

from .dialling import Dialler
from .reactor import Reactor, Watch

_READ_SIZE = 1 << 16
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

_channels: WeakSet["Channel"] = WeakSet()


class Channel:
    """Gives the machine a socket's events, and sends what the machine writes.

    `_step` is what to do when the socket is next ready: go on with a TLS handshake, or transfer.
    """

    def __init__(self, id: int, reactor: Reactor, feed: Callable[[Event], None]) -> None:
        self._id = id
        self._reactor = reactor
        self._feed = feed
        self.dial: Dialler | None = None
        self._link: tuple[socket.socket, Watch] | None = None
        self._step: Callable[[socket.socket, Watch], None] = self._transfer
        self._unsent: deque[memoryview] = deque()
        self._paused = self._closed = False
        _channels.add(self)

    def adopt(self, sock: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Take over an accepted socket."""
        self._attach(sock)
        self._attempt(partial(self._begin, tls, None))

    def connect(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        """Dial. The machine is then fed `Connected` or `Disconnected`."""

        def dialled(outcome: socket.socket | OSError) -> None:
            self.dial = None
            if isinstance(outcome, OSError):
                self._fail(outcome)
            else:
                self._attach(outcome)
                self._attempt(partial(self._begin, tls, host))

        self._step = self._shake_hands  # so that writes wait
        self.dial = Dialler(self._reactor, dialled)
        self.dial.start(host, port)

    def start_tls(self, host: str, tls: ssl.SSLContext) -> None:
        """Begin TLS inside a proxy's tunnel. The machine is then fed as it is after a dial."""
        self._attempt(partial(self._begin, tls, host))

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
        if self.dial:
            self.dial.close()
        if self._link:
            self._link[1].close(self._link[0])
            self._link = None

    def _attach(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._link = sock, self._reactor.watch(sock, self._attempt)

    def _attempt(self, step: Callable[[socket.socket, Watch], None] | None = None) -> None:
        """Take this step, or else the one that was waiting for the socket."""
        try:
            if self._link:
                (step or self._step)(*self._link)
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        if not self._closed:
            self.close()
            self._feed(Disconnected(self._id, error.strerror or str(error)))

    def _begin(
        self, tls: ssl.SSLContext | None, host: str | None, sock: socket.socket, watch: Watch
    ) -> None:
        """Start on a connected socket. `host` is whom we dialled, or None if we accepted it."""
        if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):  # It was reset already.
            raise OSError(code, os.strerror(code))
        if sock.family in (socket.AF_INET, socket.AF_INET6):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            sock = tls.wrap_socket(
                sock, server_side=not host, server_hostname=host, do_handshake_on_connect=False
            )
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
        if self._id > 0:  # Accepted connections have negative ids, and were announced already.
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


def _let_go_after_fork() -> None:
    """Take a forked process's copies of our sockets away from it.

    A peer learns of our death when our connection ends, and a daemon then frees our items. That
    would never happen while a child, such as an orphan of a process pool, still had a copy.
    Each is overwritten and not closed, because its socket object would close that number again.
    """
    with open(os.devnull, "rb") as nothing:
        for channel in list(_channels):
            if channel._link and (descriptor := channel._link[0].fileno()) >= 0:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_after_fork)
