"""Running a blocking host's handlers between a runner's steps, so that they may make calls."""

import socket
from collections import deque
from contextlib import suppress
from typing import Any

from moltzap_proto import Notice

from .baton import baton
from .observers import Observers
from .on_selector import SelectorReactor


class HandlerQueue:
    """The notices that wait to be given to a blocking host's handlers.

    A handler that ran in the middle of a flush could not make a call, since the runner is not
    reentrant. So notices are queued, and a byte on a socket pair wakes the selector to deliver
    them. That works whichever of the thread's handles is waiting.
    """

    def __init__(self, reactor: SelectorReactor) -> None:
        self.observers = Observers(None)
        self._reactor = reactor
        self._queue: deque[Notice] = deque()
        self._delivering = False
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_reader.setblocking(False)
        self._watch = reactor.watch(self._wakeup_reader, self._deliver)
        self._watch.want(True, False)
        reactor.runner.on_notice = self._on_notice

    def call(self, request: object) -> Any:
        """Make a call. Handlers have heard of all that its reply shows before it returns."""
        try:
            return self._reactor.call(request)
        finally:
            if self._queue and self._reactor.is_ours:
                self._deliver()

    def close(self) -> None:
        """Call no handler any more, but go on keeping `observers.connected` true to the link."""
        self._reactor.runner.on_notice = self.observers.note
        self._queue.clear()
        self._watch.close(self._wakeup_reader)
        self._wakeup_writer.close()

    def _on_notice(self, notice: Notice) -> None:
        if self.observers.note(notice):
            if not self._queue:
                self._wakeup_writer.send(b".")
            self._queue.append(notice)

    def _deliver(self) -> None:
        with suppress(OSError):  # It is empty, or a handler has closed the endpoint.
            self._wakeup_reader.recv(4096)
        if not self._delivering:
            self._delivering = True
            try:
                while self._queue:
                    baton.drop()
                    self.observers.tell(self._queue.popleft())
            finally:
                self._delivering = False
