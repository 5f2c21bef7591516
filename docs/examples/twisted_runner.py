"""A complete MoltZap runner for Twisted, on public names only.

`python twisted_runner.py PROFILE` is an agent that echoes messages and declines questions.
"""

import itertools
import os
import sys
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from twisted.internet import defer, endpoints, protocol, task, threads
from twisted.internet import reactor as installed
from twisted.python.failure import Failure

import moltzap_proto as proto
from moltzap_drivers import HarnessEndpoint, SqliteStore, Store, load_profile

# Twisted declares its reactor and transports as zope interfaces, which type checkers cannot read.
reactor: Any = installed


class Connection(protocol.Protocol):
    """One socket. It is also its transport's producer, to learn when writes back up."""

    transport: Any
    dialling: defer.Deferred[Any]

    def __init__(self, runner: "Runner", id: int) -> None:
        self.runner, self.id = runner, id
        self.undrained, self.backed_up = 0, False

    def connectionMade(self) -> None:
        self.transport.setTcpNoDelay(True)
        self.transport.registerProducer(self, streaming=True)
        self.runner.feed(proto.Connected(self.id))

    def dataReceived(self, data: bytes) -> None:
        self.runner.feed(proto.Received(self.id, data))

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self.runner.connections.pop(self.id, None)
        self.runner.feed(proto.Disconnected(self.id, reason.getErrorMessage()))

    def write(self, data: bytes) -> None:
        self.undrained += len(data)
        self.transport.write(data)
        if not self.backed_up:
            self.resumeProducing()

    def close(self) -> None:
        if self.transport is None:
            self.dialling.cancel()
        elif self.backed_up:
            self.transport.abortConnection()
        else:
            self.transport.unregisterProducer()
            self.transport.loseConnection()

    def pauseProducing(self) -> None:
        self.backed_up = True

    def resumeProducing(self) -> None:
        self.runner.feed(proto.Drained(self.id, self.undrained))
        self.undrained, self.backed_up = 0, False

    stopProducing = pauseProducing


class Runner:
    """Feeds a machine its events and performs its actions. It decides nothing."""

    def __init__(self, machine: proto.Machine, store: Store) -> None:
        self.machine, self.store = machine, store
        self.connections: dict[int, Connection] = {}
        self.calls: dict[int, defer.Deferred[Any]] = {}
        self.storage: deque[proto.StorageAction] = deque()
        self.call_ids = itertools.count(1)
        self.stopped: defer.Deferred[None] = defer.Deferred()
        self.timer = reactor.callLater(0, self.turn)

    def call(self, request: object) -> defer.Deferred[Any]:
        id = next(self.call_ids)
        self.calls[id] = defer.Deferred(lambda _: self.cancel(id))
        self.feed(proto.Call(id, request))
        return self.calls[id]

    def cancel(self, id: int) -> None:
        del self.calls[id]
        self.feed(proto.Cancel(id))

    def feed(self, event: proto.Event) -> None:
        """Actions wait for the next turn, so that events which come together share a commit."""
        self.machine.handle(event, time.monotonic())
        self.wake_in(0)

    def wake_in(self, seconds: float) -> None:
        if self.timer.active():
            self.timer.cancel()
        self.timer = reactor.callLater(max(seconds, 0), self.turn)

    def turn(self) -> None:
        self.machine.handle(proto.Tick(), time.monotonic())
        while actions := self.machine.take_actions():
            for action in actions:
                self.perform(action)
        if (deadline := self.machine.next_deadline()) is not None:
            self.wake_in(deadline - time.monotonic())

    def perform(self, action: proto.Action) -> None:
        connection = self.connections.get(getattr(action, "connection", 0))
        match action:
            case proto.Connect():
                self.dial(action)
            case proto.Write() if connection:
                connection.write(action.data)
            case proto.PauseReading() if connection:
                connection.transport.pauseProducing()
            case proto.ResumeReading() if connection:
                connection.transport.resumeProducing()
            case proto.Close() if connection:
                self.connections.pop(action.connection).close()
            case proto.Load() | proto.Scan() | proto.Commit() | proto.Transact():
                self.storage.append(action)
                if len(self.storage) == 1:
                    self.store_next()
            case proto.Reply() if waiting := self.calls.pop(action.call, None):
                waiting.errback(action.error) if action.error else waiting.callback(action.value)
            case proto.Report():
                print(f"{action.problem.kind}: {action.problem.detail}", file=sys.stderr)
            case proto.Stopped():
                self.stopped.callback(None)

    def dial(self, action: proto.Connect) -> None:
        place: Any = endpoints.HostnameEndpoint(reactor, action.host, action.port)
        if action.tls:  # needs twisted[tls]; writes wait for the handshake
            from twisted.internet.ssl import optionsForClientTLS

            place = endpoints.wrapClientTLS(optionsForClientTLS(action.host), place)
        connection = self.connections[action.connection] = Connection(self, action.connection)
        connect: Any = endpoints.connectProtocol
        connection.dialling = connect(place, connection)
        connection.dialling.addErrback(connection.connectionLost)

    def store_next(self) -> None:
        """One at a time and in order, and off the reactor's thread if it may wait for the disk."""
        action = self.storage[0]
        run: Any = threads.deferToThread if self.store.blocks(action) else defer.execute
        run(self.store.execute, action).addCallback(self.stored)

    def stored(self, event: proto.StorageEvent) -> None:
        self.storage.popleft()
        self.feed(event)
        if self.storage:
            self.store_next()


@asynccontextmanager
async def open_endpoint(name: str, home: Path | None = None) -> AsyncIterator[HarnessEndpoint]:
    profile = load_profile(name, home=home)
    assert profile.router_id and profile.folder, "a registered profile has both"
    machine = proto.EndpointMachine(
        name=profile.name,
        secret=profile.secret,
        server_url=profile.server_url,
        router_id=profile.router_id,
        epoch=time.time() - time.monotonic(),
        entropy=os.urandom,
    )
    with closing(SqliteStore(Path(profile.folder, "store.db"))) as store:
        runner = Runner(machine, store)
        try:
            await runner.call(proto.calls.Ready())
            yield HarnessEndpoint(runner.call, profile.name)
        finally:
            runner.feed(proto.Stop())
            await runner.stopped


async def echo(name: str) -> None:
    async with open_endpoint(name) as agent:
        async for delivery in agent.messages:
            match delivery.item:
                case proto.Multicast(message):
                    text = proto.render_content(message.content)
                    await agent.multicast(message.address, text, idempotency_key=delivery.token)
                case proto.CollectiveRequest() if delivery.item in await agent.open_requests():
                    await agent.decline(delivery.item)
            await delivery.acknowledge()


if __name__ == "__main__":
    task.react(lambda _: echo(sys.argv[1]))
