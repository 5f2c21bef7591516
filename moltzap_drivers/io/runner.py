"""Performing any machine's actions on real sockets and a real store.

There is one runner for every machine and every way of doing I/O. It decides nothing: the machine
says what to do, and a `Reactor` says when a socket is ready or a time has come.
"""

import errno
import itertools
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import moltzap_proto as proto

from ..profiles.policies import read_sources
from ..stores.base import Store
from .channel import Channel
from .logs import MachineLog
from .reactor import Reactor, Watch
from .tls import system_tls

_ACCEPTS_AT_ONCE = 64
_CLOCK_STEP = 1.0  # seconds; the two clocks are not read at one instant, so less may mean nothing
_FAILED = 1011  # the websocket close code for an internal error


class Pending:
    """A call in progress. `wake` is called when it ends."""

    __slots__ = ("done", "error", "id", "name", "value", "wake")

    def __init__(self, id: int, name: str = "") -> None:
        self.id = id
        self.name = name
        self.done = False
        self.value: Any = None
        self.error: BaseException | None = None
        self.wake: Callable[[], None] | None = None

    def end(self, value: object, error: BaseException | None) -> None:
        self.done, self.value, self.error = True, value, error
        if self.wake:
            self.wake()

    def outcome(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class Runner:
    """Feeds one machine its events, and performs its actions.

    Events can be fed at any time. Their actions are performed together by the next `flush`, which
    is how many calls come to share one commit.
    """

    def __init__(self, machine: proto.Machine, reactor: Reactor, store: Store | None) -> None:
        self.stopped = Pending(0)
        self.tls: ssl.SSLContext | None = None  # for dialling, in place of the system's
        self.provider: proto.DecisionProvider | None = None
        self.on_notice: Callable[[proto.Notice], object] | None = None
        self.log = MachineLog()
        self._machine = machine
        self._reactor = reactor
        self._store = store
        self._epoch = time.time() - time.monotonic()  # as the machine last heard of it
        self._failure: BaseException | None = None
        self._failure_seen = False  # whether the host has had the error that stopped the machine
        self._ready = False  # whether a call has succeeded, so that the machine did start
        self._call_ids = itertools.count(1)
        self._accepted_ids = itertools.count(-1, -1)
        self._pending: dict[int, Pending] = {}
        self._channels: dict[int, Channel] = {}
        self._dialled: dict[int, Channel] = {}  # those of them that were not accepted
        self._listeners: dict[socket.socket, Watch] = {}
        self._storing = False  # whether the store is at work, so that later actions must queue
        self._queued: deque[proto.StorageAction | proto.ReadSources] = deque()
        self._doorbell: tuple[socket.socket, Watch] | None = None
        if store and (doorbell := store.doorbell()):
            self._doorbell = doorbell, reactor.watch(doorbell, lambda: self.feed(store.changed()))
            self._doorbell[1].want(True, False)

    @property
    def connections(self) -> int:
        return len(self._channels)

    @property
    def calls(self) -> int:
        return len(self._pending)

    def adopt(
        self, sock: socket.socket, tls: ssl.SSLContext | None = None, operator: bool = False
    ) -> None:
        """Hand the machine a connection as if it had been accepted."""
        connection = next(self._accepted_ids)
        self.feed(proto.Accepted(connection, operator))
        self._open(connection).adopt(sock, tls)

    def listen(
        self, sock: socket.socket, tls: ssl.SSLContext | None = None, operator: bool = False
    ) -> None:
        sock.setblocking(False)
        self._listeners[sock] = self._reactor.watch(
            sock, partial(self._accept, sock, tls, operator)
        )
        self._listeners[sock].want(True, False)

    def call(self, request: object) -> Pending:
        pending = Pending(next(self._call_ids), type(request).__name__)
        self._pending[pending.id] = pending
        self.feed(proto.Call(pending.id, request))
        if self._failure:
            self.fail(self._failure)
        return pending

    def cancel(self, pending: Pending) -> None:
        self._pending.pop(pending.id, None)
        self.feed(proto.Cancel(pending.id))
        self.flush()

    def feed(self, event: proto.Event) -> None:
        if self._failure:
            return
        if type(event) is proto.Disconnected:
            self._forget(event.connection)
        try:
            # In this order, a delay between the two readings can only look like a step back, which
            # moves no stamp and no deadline.
            wall, now = time.time(), time.monotonic()
            if abs(wall - now - self._epoch) > _CLOCK_STEP:
                self._epoch = wall - now
                self._machine.handle(proto.ClockChanged(self._epoch), now)
            self._machine.handle(event, now)
        except BaseException as error:
            self.fail(error)

    def tick(self) -> None:
        """The time that was given to the reactor's `wake_at` has come."""
        for channel in list(self._dialled.values()):
            if (dial := channel.dial) and dial.next_at and dial.next_at <= time.monotonic():
                dial.try_next()
        self.feed(proto.Tick())

    def flush(self) -> None:
        try:
            while not self._failure and (actions := self._machine.take_actions()):
                for action in actions:
                    _PERFORMERS.get(type(action), Runner._perform_rare)(self, action)
            deadline = None if self._failure else self._machine.next_deadline()
            for channel in self._dialled.values():
                if channel.dial and (due := channel.dial.next_at):  # to try another address
                    deadline = due if deadline is None else min(deadline, due)
            self._reactor.wake_at(deadline)
        except BaseException as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """End every call and connection, after an exception in the machine or the runner.

        A machine that was cut short cannot be trusted again. Its store is as after a crash.
        """
        interrupted = not isinstance(error, Exception)
        self._failure = self._failure or (
            proto.ClosedError("it was interrupted; open it again") if interrupted else error
        )
        self._failure_seen |= interrupted or bool(self._pending)
        while self._pending:
            self._pending.popitem()[1].end(None, self._failure)
        self._finish(self._failure)
        if interrupted:
            raise error

    def raise_failure(self) -> None:
        """Raise the error that stopped the machine, if there was one."""
        self._failure_seen = True
        self.stopped.outcome()

    def raise_unseen_failure(self) -> None:
        """Raise it only if no call has, so that a dead machine's block cannot end as if well."""
        if not self._failure_seen:
            self.raise_failure()

    def _write(self, action: proto.Write) -> None:
        if channel := self._channels.get(action.connection):
            channel.write(action.data)

    def _use_storage(self, action: proto.StorageAction | proto.ReadSources) -> None:
        assert self._store
        if self._failure:
            return
        if self._storing:
            self._queued.append(action)
        elif isinstance(action, proto.ReadSources):
            self.feed(proto.SourcesRead(read_sources(action.sources)))
        elif self._store.blocks(action):
            self._storing = True
            self._reactor.wait_for_store(partial(self._store.execute, action), self._on_stored)
        else:
            self.feed(self._store.execute(action))

    def _reply(self, action: proto.Reply) -> None:
        if pending := self._pending.pop(action.call, None):
            if action.error is None:
                self._ready = True
            else:
                self._failure_seen |= _is_store_failure(action.error)
            self.log.reply(pending.name, action)
            pending.end(action.value, action.error)

    def _notice(self, action: proto.Notice) -> None:
        self.log.notice(action)
        if self.on_notice:
            self.on_notice(action)

    def _perform_rare(self, action: proto.Action) -> None:
        match action:
            case proto.Connect():
                tls = (self.tls or system_tls()) if action.tls else None
                self._dialled[action.connection] = dialled = self._open(action.connection)
                dialled.connect(action.host, action.port, tls)
            case proto.StartTls():
                if channel := self._channels.get(action.connection):
                    channel.start_tls(action.host, self.tls or system_tls())
            case proto.Close():
                self._forget(action.connection)
            case proto.PauseReading() | proto.ResumeReading():
                if channel := self._channels.get(action.connection):
                    channel.pause(isinstance(action, proto.PauseReading))
            case proto.Assess():
                self._reactor.in_thread(partial(_assess, self.provider, action), self.feed)
            case proto.Report():
                self.log.report(action)
            case proto.Stopped():
                self._finish(action.error)

    def _on_stored(self, event: proto.StorageEvent) -> None:
        self._storing = False
        self.feed(event)
        while self._queued and not self._storing:
            self._use_storage(self._queued.popleft())

    def _open(self, connection: int) -> Channel:
        channel = self._channels[connection] = Channel(connection, self._reactor, self.feed)
        return channel

    def _forget(self, connection: int) -> None:
        self._dialled.pop(connection, None)
        if channel := self._channels.pop(connection, None):
            channel.close()
            for watch in self._listeners.values():
                watch.want(True, False)

    def _accept(self, listener: socket.socket, tls: ssl.SSLContext | None, operator: bool) -> None:
        for _ in range(_ACCEPTS_AT_ONCE):
            if listener not in self._listeners:
                return
            try:
                sock, _ = listener.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE) and self._channels:
                    self._listeners[listener].want(False, False)  # until a connection ends
                    self.feed(proto.OutOfSockets())
                return
            self.adopt(sock, tls, operator)

    def _finish(self, error: BaseException | None) -> None:
        for sock, watch in filter(None, (*self._listeners.items(), self._doorbell)):
            watch.close(sock)
        self._listeners, self._doorbell = {}, None
        for connection in list(self._channels):
            self._forget(connection)
        if self.stopped.done:
            return
        self.stopped.end(None, error)
        # A failure to start is raised to whoever opens it. A later one may find nobody in a call.
        failed = error is not None and self._ready and not isinstance(error, proto.ClosedError)
        if error and failed:
            self.log.failure(error, expected=isinstance(error, proto.MoltZapError))
        if self.on_notice:
            self.on_notice(proto.Notice("stopped"))
            if failed:
                self.on_notice(proto.Notice("disconnect", proto.CloseInfo(_FAILED, str(error))))


# The frequent actions. Looking one up by its class is much quicker than trying each case in turn.
_PERFORMERS: dict[type, Callable[[Runner, Any], None]] = {
    proto.Write: Runner._write,
    proto.Load: Runner._use_storage,
    proto.Scan: Runner._use_storage,
    proto.Commit: Runner._use_storage,
    proto.Transact: Runner._use_storage,
    proto.ReadSources: Runner._use_storage,
    proto.Reply: Runner._reply,
    proto.Notice: Runner._notice,
}


def _is_store_failure(error: BaseException) -> bool:
    """A send reports a failed store in its own terms, with the `StoreError` as its cause."""
    return any(isinstance(each, proto.StoreError) for each in (error, error.__cause__))


def _assess(provider: proto.DecisionProvider | None, action: proto.Assess) -> proto.Assessed:
    try:
        assert provider
        return proto.Assessed(action.id, provider(action.candidate, action.rules))
    except Exception as error:
        return proto.Assessed(action.id, error=f"{type(error).__name__}: {error}"[:300])
