"""Running a machine on a background thread, so that any other thread can call it."""

import os
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal

from moltzap_proto import ClosedError, Machine

from ..stores.base import Store
from . import on_anyio, on_asyncio


class ThreadReactor:
    """Passes calls from any thread to an `AnyioReactor`, through anyio's blocking portal."""

    def __init__(self, portal: BlockingPortal, reactor: on_anyio.AnyioReactor) -> None:
        self.runner = reactor.runner
        self._portal: BlockingPortal | None = portal
        self._reactor = reactor
        self._process = os.getpid()
        self._lock = threading.Lock()

    def call(self, request: object) -> Any:
        """Make one of `moltzap_proto.calls`, and wait for its reply."""
        return self._on_loop(self._reactor.call, request)

    def listen(
        self, sock: socket.socket, tls: ssl.SSLContext | None = None, operator: bool = False
    ) -> None:
        """Give the machine every connection that this socket accepts."""
        self._on_loop(self._reactor.listen, sock, tls, operator)

    def until_stopped(self) -> None:
        """Wait until the machine stops, and raise the error that stopped it, if any."""
        self._on_loop(self._reactor.until_stopped)

    @property
    def is_ours(self) -> bool:
        """False in a forked process, which has no copy of the background thread."""
        return self._process == os.getpid()

    def stop(self) -> None:
        """Refuse new calls, since one that met the end of the event loop could hang, and end it."""
        with self._lock:
            portal, self._portal = self._portal, None
        assert portal
        portal.call(portal.stop)

    def _on_loop(self, function: Callable[..., Any], *args: object) -> Any:
        if not self.is_ours:
            raise RuntimeError(
                "a threaded handle works only in the process that opened it; open it after the "
                "fork, with connect() if several processes share the agent"
            )
        with self._lock:
            if self._portal is None:
                raise ClosedError("it has been closed")
            future = self._portal.start_task_soon(function, *args)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, so that an abandoned wait takes no item.


@contextmanager
def running(machine: Machine, store: Store | None = None) -> Iterator[ThreadReactor]:
    """Run a machine on a thread of its own for the length of a block."""
    started: Future[ThreadReactor] = Future()
    ended: Future[None] = Future()

    async def serve() -> None:
        # The portal is outermost because it waits for its calls, which end when the machine stops.
        raised = None
        async with BlockingPortal() as portal:
            try:
                async with on_asyncio.running(machine, store) as reactor:
                    started.set_result(ThreadReactor(portal, reactor))
                    await portal.sleep_until_stopped()
            except Exception as error:  # kept from the portal's task group, which would wrap it
                raised = error
        if raised:
            raise raised

    def run() -> None:
        try:
            ended.set_result(anyio.run(serve))
        except BaseException as error:
            (ended if started.done() else started).set_exception(error)

    # anyio's `start_blocking_portal` would wait for its thread in a forked process too, for ever.
    threading.Thread(target=run, name="moltzap", daemon=True).start()
    reactor = started.result()
    try:
        yield reactor
    finally:
        if reactor.is_ours:
            reactor.stop()
            wait([ended])
    if reactor.is_ours:
        ended.result()
