"""Running machines on the calling thread, which waits in a selector and needs no event loop."""

import os
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from moltzap_proto import Machine, Stop, calls

from ..stores.base import Store
from .baton import baton
from .runner import Pending, Runner

T = TypeVar("T")

_LONGEST_SLEEP = 3600.0  # selectors overflow on a wait of some weeks
_POLLS_BEFORE_A_CALL = 16
_FRESH_FOR = 0.01  # seconds for which one poll serves the sends that do not wait
_local = threading.local()


class _Loop:
    """One selector for all of a thread's handles, so that waiting in one drives them all."""

    def __init__(self) -> None:
        self.owner = (os.getpid(), threading.current_thread())
        self.selector = selectors.DefaultSelector()
        self.deadlines: dict[SelectorReactor, float] = {}
        self.polled_at = 0.0
        self.users = 0
        self.workers: set[socket.socket] = set()  # our ends, of those still at work

    def poll(self, *, wait: bool) -> bool:
        """Serve the sockets and timers that are ready, or with `wait`, the first to become so.

        Returns whether any socket was ready.
        """
        timeout = 0.0
        if wait:
            earliest = min(self.deadlines.values(), default=float("inf"))
            timeout = min(max(earliest - time.monotonic(), 0), _LONGEST_SLEEP)
            baton.drop()
        ready = []
        if self.selector.get_map():
            ready = self.selector.select(timeout)
        else:  # On Windows, `select` with no socket is an error.
            time.sleep(timeout)
        baton.take()
        touched: dict[Runner, None] = {}
        try:
            for key, _ in ready:
                touched[key.data.reactor.runner] = None
                key.data.ready()
            now = self.polled_at = time.monotonic()
            for reactor in [reactor for reactor, due in self.deadlines.items() if due <= now]:
                touched[reactor.runner] = None
                reactor.runner.tick()
            for runner in touched:
                runner.flush()
        except BaseException as error:  # such as Ctrl-C between a read and its event
            _fail_all(list(touched), error)
            raise
        return bool(ready)


def _fail_all(runners: list[Runner], error: BaseException) -> None:
    for runner in runners:
        with suppress(type(error)):
            runner.fail(error)


class SelectorReactor:
    """The `Reactor` for blocking hosts. Its machine runs only while the thread is in a call."""

    def __init__(self, loop: _Loop, machine: Machine, store: Store | None) -> None:
        self.loop = loop
        self.runner = Runner(machine, self, store)

    @property
    def is_ours(self) -> bool:
        return self.loop.owner == (os.getpid(), threading.current_thread())

    def call(self, request: object) -> Any:
        """Make one of `moltzap_proto.calls`, and wait for its reply."""
        self.check_owner()
        try:
            baton.take()
            self._take_in_news(request)
            pending = self.runner.call(request)
            try:
                self.wait_for(pending)
            except BaseException:
                self.runner.cancel(pending)
                raise
        finally:
            baton.drop()
        return pending.outcome()

    def _take_in_news(self, request: object) -> None:
        """Serve what has happened since the last call, so that this one knows of it.

        A send that does not wait has no use for the very latest. In a run of those, the router's
        confirmations are left to gather for a moment, so that they share one commit.
        """
        hurried = isinstance(request, calls.Send) and not request.wait
        if hurried and time.monotonic() < self.loop.polled_at + _FRESH_FOR:
            return
        # The end of a connection shows only after its last bytes are read, so once is not enough.
        for _ in range(_POLLS_BEFORE_A_CALL):
            if self.runner.stopped.done or not self.loop.poll(wait=False):
                break

    def listen(
        self, sock: socket.socket, tls: ssl.SSLContext | None = None, operator: bool = False
    ) -> None:
        """Give the machine every connection that this socket accepts."""
        self.runner.listen(sock, tls, operator)

    def until_stopped(self) -> None:
        """Serve until the machine stops, and raise the error that stopped it, if any."""
        self.check_owner()
        self.wait_for(self.runner.stopped)
        self.runner.raise_failure()

    def check_owner(self) -> None:
        if not self.is_ours:
            raise RuntimeError(
                "a blocking handle works only in the thread and process that opened it; "
                "to share one among threads, open it with moltzap_drivers.threaded"
            )

    def wait_for(self, pending: Pending) -> None:
        try:
            self.runner.flush()
            while not pending.done:
                self.loop.poll(wait=True)
        finally:
            baton.drop()

    def watch(self, sock: socket.socket, ready: Callable[[], None]) -> "_SelectorWatch":
        return _SelectorWatch(self, sock.fileno(), ready)

    def wake_at(self, deadline: float | None) -> None:
        if deadline is None:
            self.loop.deadlines.pop(self, None)
        else:
            self.loop.deadlines[self] = deadline

    def wait_for_store(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        baton.drop()
        result = work()
        baton.take()
        then(result)

    def in_thread(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """The worker tells the selector that it is done by closing its end of a socket pair."""
        ours, theirs = socket.socketpair()
        future: Future[T] = Future()

        def run() -> None:
            with theirs:
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

        def done() -> None:
            self.loop.workers.remove(ours)
            watch.close(ours)
            then(future.result())

        self.loop.workers.add(ours)
        watch = self.watch(ours, done)
        watch.want(True, False)
        threading.Thread(target=run, name="moltzap worker", daemon=True).start()


class _SelectorWatch:
    """A `Watch` that is one entry in the thread's selector."""

    def __init__(
        self, reactor: SelectorReactor, descriptor: int, ready: Callable[[], None]
    ) -> None:
        self.reactor = reactor
        self.ready = ready
        self._descriptor = descriptor
        self._events = 0

    def want(self, read: bool, write: bool) -> None:
        events = read * selectors.EVENT_READ | write * selectors.EVENT_WRITE
        selector = self.reactor.loop.selector
        if events == self._events or self._descriptor < 0:
            return
        if not events:
            selector.unregister(self._descriptor)
        elif self._events:
            selector.modify(self._descriptor, events, self)
        else:
            selector.register(self._descriptor, events, self)
        self._events = events

    def close(self, sock: socket.socket) -> None:
        self.want(False, False)
        self._descriptor = -1
        sock.close()


@contextmanager
def running(machine: Machine, store: Store | None = None) -> Iterator[SelectorReactor]:
    """Run a machine for the length of a block, beside all others that this thread has open."""
    loop: _Loop | None = getattr(_local, "loop", None)
    if loop is None or not loop.users or loop.owner[0] != os.getpid():
        loop = _local.loop = _Loop()
    loop.users += 1
    reactor = SelectorReactor(loop, machine, store)
    try:
        yield reactor
    finally:
        reactor.check_owner()
        try:
            reactor.runner.feed(Stop())
            reactor.wait_for(reactor.runner.stopped)
        except BaseException as error:
            reactor.runner.fail(error)
        finally:
            reactor.wake_at(None)
            loop.users -= 1
            if not loop.users:
                loop.selector.close()
                for sock in loop.workers:
                    sock.close()
    reactor.runner.raise_unseen_failure()
