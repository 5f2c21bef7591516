"""The link between one agent and the router, which carries connections much as TCP does."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum, auto
from random import Random
from typing import Literal, Protocol

from moltzap_proto import Connected, Disconnected, Drained, Event, Received

from . import frames
from .plan import Direction
from .schedule import Schedule

LATENCY = 0.001
_WINDOW = 256 * 1024  # what the two kernels buffer before a writer feels back-pressure
_FRAGMENT_GAP = 0.00001
_PIECE_TIME = 0.5  # a slow link hands over its bytes in pieces that take this many seconds


class Computer(Protocol):
    """What a socket needs of the computer at its end."""

    up: bool

    def accept(self, socket: "Socket") -> None: ...
    def feed(self, event: Event) -> None: ...
    def flush(self) -> None: ...
    def flush_soon(self) -> None: ...


class Signal(Enum):
    """What travels on a connection beside its bytes."""

    DIAL = auto()
    ACCEPT = auto()
    HANG_UP = auto()


class Way:
    """The faults now in force on one direction of a link."""

    def __init__(self) -> None:
        self.delays: list[float] = []
        self.jitters: list[float] = []
        self.rates: list[float] = []
        self.fragment_sizes: list[int] = []
        self.rewriters: list[frames.Rewriter] = []
        self.taps: list[Callable[[Socket, bytes], None]] = []  # hear each write, and its writer
        self.stalls = 0


class Link:
    """The network between one agent and the routers, with the connections that are open on it.

    Each dial reaches a random one of `routers`, as through a load balancer. `patience` is how many
    seconds a connection outlives silence, or infinity if the machines' own heartbeats decide.
    """

    def __init__(
        self, schedule: Schedule, random: Random, routers: Sequence[Computer], patience: float
    ) -> None:
        self.schedule = schedule
        self.random = random
        self.routers = routers
        self.patience = patience
        self.up, self.down = Way(), Way()
        self.cuts = 0
        self.dials = 0
        self.sockets: dict[Socket, None] = {}  # of both sides, oldest first

    def ways(self, direction: Direction) -> list[Way]:
        return {"up": [self.up], "down": [self.down], "both": [self.up, self.down]}[direction]

    def dial(self, host: Computer, connection: int) -> "Socket":
        self.dials += 1
        router = self.random.choice(self.routers) if self.routers[1:] else self.routers[0]
        ours, theirs = Socket(self, host, self.down), Socket(self, router, self.up)
        ours.id, ours.peer, theirs.peer = connection, theirs, ours
        theirs.expect(Signal.DIAL)
        return ours

    def insert(self, direction: Literal["up", "down"], message: bytes) -> bool:
        """Slip a message in behind what is on its way. False if no websocket is open."""
        (way,) = self.ways(direction)
        for socket in reversed(self.sockets):
            if socket.way is way and socket.peer in self.sockets and socket.upgraded:
                socket.expect(frames.frame(message, from_agent=way is self.up))
                return True
        return False

    def reset(self, direction: Direction = "both") -> None:
        """Lose what is on its way. A side that the reset does not reach finds out later."""
        ways = self.ways(direction)
        for socket in [socket for socket in self.sockets if socket.way in ways]:
            socket.vanish()
            socket.tell_ended("connection reset")

    def resume(self) -> None:
        for socket in self.sockets:
            self.schedule.after(0, socket.deliver)


class Socket:
    """One end of a connection, with what is on its way to that end."""

    peer: "Socket"

    def __init__(self, link: Link, host: Computer, way: Way) -> None:
        self.way = way
        self.id: int | None = None  # the router's end has none until it is accepted
        self._link = link
        self._host = host
        self._coming: deque[tuple[float, bytes | Signal]] = deque()
        self._unread = 0
        self._undrained = 0
        self._heard = self._paused = self._closed = self._hung_up = False
        self._carried = False  # whether a slow link has spent its time on the next item
        link.sockets[self] = None

    @property
    def upgraded(self) -> bool:
        """Whether both halves of the HTTP handshake have begun to arrive."""
        return self._heard and self.peer._heard

    def write(self, data: bytes) -> None:
        self._undrained += len(data)
        way = self.peer.way
        for tap in way.taps:
            tap(self, data)
        for rewriter in way.rewriters:
            data = frames.rewrite(data, rewriter, from_agent=way is self._link.up)
        start = 0
        while start < len(data):
            sizes = way.fragment_sizes
            size = self._link.random.randint(1, min(sizes)) if sizes else len(data)
            self.peer.expect(data[start : start + size], _FRAGMENT_GAP if start else 0)
            start += size
        self._drain()

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._link.schedule.after(0, self.deliver)

    def close(self) -> None:
        self._forget()
        self._hang_up()

    def vanish(self) -> None:
        """Go without a word. The peer finds out when it next writes, or by the silence."""
        self._forget()
        if self._link.patience < math.inf:
            self._link.schedule.after(self._link.patience, self._hang_up)

    def tell_ended(self, reason: str) -> None:
        if self.id is not None:
            self._host.feed(Disconnected(self.id, reason))
            self._host.flush_soon()

    def expect(self, item: bytes | Signal, gap: float = 0) -> None:
        if self._closed:
            if self._host.up:
                self._hang_up()
            return
        link, way = self._link, self.way
        arrival = link.schedule.now + sum(way.delays, LATENCY)
        if way.jitters:
            arrival += link.random.uniform(0, sum(way.jitters))
        if self._coming:
            arrival = max(arrival, self._coming[-1][0] + gap)
        self._coming.append((arrival, item))
        if isinstance(item, bytes):
            self._unread += len(item)
        link.schedule.at(arrival, self.deliver)

    def deliver(self) -> None:
        coming, now = self._coming, self._link.schedule.now
        while coming and coming[0][0] <= now and not (self._paused or self.way.stalls):
            item = coming.popleft()[1]
            if self.way.rates and isinstance(item, bytes) and not self._carried:
                self._carry(item, min(self.way.rates))
                break
            self._carried = False
            self._arrive(item)
        self._host.flush()
        if self.peer._drain():
            self.peer._host.flush_soon()

    def _carry(self, data: bytes, rate: float) -> None:
        """Spend the time that the first piece takes. The rest goes at whatever rate holds then."""
        schedule, size = self._link.schedule, max(1, int(rate * _PIECE_TIME))
        arrival = schedule.now + min(size, len(data)) / rate
        starts = reversed(range(0, len(data), size))
        self._coming.extendleft((arrival, data[start : start + size]) for start in starts)
        self._carried = True
        schedule.at(arrival, self.deliver)

    def _arrive(self, item: bytes | Signal) -> None:
        if isinstance(item, bytes):
            assert self.id is not None
            self._heard = True
            self._unread -= len(item)
            self._host.feed(Received(self.id, item))
        elif item is Signal.DIAL:
            if self._host.up and not self._link.cuts:
                self.peer.expect(Signal.ACCEPT)
                self._host.accept(self)
            else:
                self.close()
        elif item is Signal.ACCEPT:
            assert self.id is not None
            self._host.feed(Connected(self.id))
        else:
            self.close()
            self.tell_ended("closed by the peer" if self._heard else "connection refused")

    def _drain(self) -> bool:
        size = self._undrained
        if self.peer._unread > _WINDOW:
            size -= self.peer._unread - _WINDOW
        if size <= 0 or self._closed or self.id is None:
            return False
        self._undrained -= size
        self._host.feed(Drained(self.id, size))
        return True

    def _forget(self) -> None:
        self._closed = True
        self._coming.clear()
        self._link.sockets.pop(self, None)
        if self.peer.id is None and not self.peer._closed:  # nobody has heard of this dial
            self.peer._forget()

    def _hang_up(self) -> None:
        if not self._hung_up:
            self._hung_up = True
            self.peer.expect(Signal.HANG_UP)
