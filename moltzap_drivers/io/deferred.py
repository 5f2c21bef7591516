"""Running a blocking host's handlers between a runner's steps, so that they may make calls."""

import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from moltzap_proto import Notice

from .observers import Observers
from .on_selector import SelectorReactor


class Deferred:
    """A bell on the selector wakes it, whichever of the thread's handles is waiting."""

    def __init__(self, reactor: SelectorReactor, bell: socket.socket, rope: socket.socket) -> None:
        self.observers = Observers(None)
        self._reactor = reactor
        self._bell = bell
        self._rope = rope
        self._queue: deque[Notice] = deque()
        self._telling = False

    def call(self, request: object) -> Any:
        """Handlers have heard of all that the reply shows before it is returned."""
        try:
            return self._reactor.call(request)
        finally:
            if self._queue and self._reactor.is_ours:
                self.tell()

    def on_notice(self, notice: Notice) -> None:
        if self.observers.note(notice):
            if not self._queue:
                self._rope.send(b".")
            self._queue.append(notice)

    def tell(self) -> None:
        with suppress(BlockingIOError):
            self._bell.recv(4096)
        if not self._telling:
            self._telling = True
            try:
                while self._queue:
                    self.observers.tell(self._queue.popleft())
            finally:
                self._telling = False


@contextmanager
def deferring(reactor: SelectorReactor) -> Iterator[Deferred]:
    bell, rope = socket.socketpair()
    bell.setblocking(False)
    deferred = Deferred(reactor, bell, rope)
    watch = reactor.watch(bell, deferred.tell)
    watch.want(True, False)
    reactor.runner.on_notice = deferred.on_notice
    with rope:
        try:
            yield deferred
        finally:
            reactor.runner.on_notice = None
            watch.close(bell)
