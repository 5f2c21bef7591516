"""The little that a runner needs from an I/O style: readiness, a timer and a worker thread."""

import socket
from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Watch(Protocol):
    """A reactor's interest in one socket."""

    def want(self, read: bool, write: bool) -> None:
        """Call back whenever the socket is ready in one of these ways."""

    def close(self, sock: socket.socket) -> None:
        """Stop watching and close the socket, which TLS may have wrapped since."""


class Reactor(Protocol):
    """One way of waiting: for sockets, for a time, and for work on another thread.

    After any callback, a reactor flushes its runner.
    """

    def watch(self, sock: socket.socket, ready: Callable[[], None]) -> Watch:
        """Prepare to call `ready` for this socket. Nothing is wanted of it yet."""

    def wake_at(self, deadline: float | None) -> None:
        """Tick the runner at this `time.monotonic()`, or earlier."""

    def in_thread(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """Do blocking work on another thread, and give its result to `then` on this one."""

    def wait_for_store(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """Like `in_thread`, but a reactor whose host is blocked anyway does the work at once."""
