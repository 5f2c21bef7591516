"""One connection's calls, served in order and no faster than its share of the router allows."""

from collections import deque

from ..kernel.kernel import Kernel, Steps
from ..limits import KIB, MIB
from ..link.websocket import SocketState, WebSocket
from .monitor import Monitor
from .token_bucket import TokenBucket

CALL_WEIGHT = KIB  # so that many tiny calls fill the backlog too
_MAX_BACKLOG = MIB
_MAX_UNDRAINED = 2 * MIB
_UNITS_AT_ONCE = 16  # a few milliseconds of work
_SHORTEST_HOLD = 0.04  # seconds: a held agent's posts then share a sync, instead of taking one each


class ConnectionGone(Exception):
    """The connection closed while one of its calls waited."""


class CallQueue:
    """Runs a connection's calls one after another, and stops reading when too many wait.

    Tasks wait on this object to be woken when the connection drains or closes.
    """

    def __init__(self, kernel: Kernel, monitor: Monitor, socket: WebSocket) -> None:
        self._kernel = kernel
        self._monitor = monitor
        self._socket = socket
        self._jobs: deque[Steps[None]] = deque()
        self._working = False
        self._backlog = 0
        self._spent = 0  # since other connections were last read
        self.allowance: TokenBucket | None = None  # the agent's post rate, if there is a limit
        self.unpaid = 0  # the bytes of the present call that have not been counted against it

    @property
    def open(self) -> bool:
        return self._socket.state is SocketState.OPEN

    def add(self, job: Steps[None]) -> None:
        self._jobs.append(job)
        if not self._working:
            self._working, self._spent = True, 0
            self._kernel.spawn(self._work())

    def weigh(self, change: int) -> None:
        """Count the bytes of calls that are not yet answered, and stop reading at too many."""
        self._backlog += change
        full = self._backlog > _MAX_BACKLOG or self._congested()
        if full != self._socket.paused and self.open:
            self._socket.pause(full)

    def spend(self, units: int) -> None:
        """Count work against the agent's post rate. The next `wait` makes up for any debt."""
        if self.allowance:
            self.allowance.spend(units, self._kernel.now)
            self._spent += units

    def must_wait(self) -> bool:
        if not self.allowance:
            return False
        return self._spent >= _UNITS_AT_ONCE or self.allowance.ready_at > self._kernel.now

    def wait(self) -> Steps[None]:
        """Wait until the agent has earned what it spent, and has taken what it was sent."""
        kernel = self._kernel
        if self.allowance and self.must_wait():
            began, self._spent = kernel.now, 0
            throttled = self.allowance.ready_at > began
            yield from kernel.sleep(0)
            if throttled:
                until = max(self.allowance.ready_at, began + _SHORTEST_HOLD)
                yield from kernel.until(lambda: not self.open, self, until)
                self._monitor.totals["throttled_seconds_total"] += kernel.now - began
        if self._congested():
            yield from kernel.until(lambda: not (self.open and self._congested()), self)
        self.check_open()

    def check_open(self) -> None:
        if not self.open:
            raise ConnectionGone

    def _congested(self) -> bool:
        return self._socket.undrained > _MAX_UNDRAINED

    def _work(self) -> Steps[None]:
        """A task for each job, so that every other connection's next job comes in between."""
        try:
            yield from self.wait()
            yield from self._jobs.popleft()
        except ConnectionGone:
            self._jobs.clear()
        self._working = bool(self._jobs)
        if self._jobs:
            self._kernel.spawn(self._work())
