"""One virtual computer: it performs its machine's actions, and can be paused or crashed."""

import itertools
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import moltzap_proto as proto

from .clock import Clock
from .disk import Disk
from .happenings import Crashed, Happening, Started
from .schedule import Schedule, Timer
from .wire import Link, Socket


class PendingCall:
    """A call in progress. Once it is `done` it has a `value` or an `error`, and `wake` is run."""

    __slots__ = ("done", "error", "id", "name", "request", "value", "wake")

    def __init__(self, name: str, id: int, request: object) -> None:
        self.name = name
        self.id = id
        self.request = request
        self.done = False
        self.value: Any = None
        self.error: proto.MoltZapError | None = None
        self.wake: Callable[[], object] | None = None

    def outcome(self) -> Any:
        """The value, or the error raised."""
        if self.error:
            raise self.error
        return self.value

    def _end(self, value: object, error: proto.MoltZapError | None) -> None:
        self.done, self.value, self.error = True, value, error
        if self.wake:
            self.wake()


class Host:
    """One virtual computer, which is the runner of one machine: an endpoint or a router.

    It has a clock, a disk and sockets. `build` makes its machine at each start, given the wall time
    at which the monotonic clock showed zero.
    """

    link: Link  # the router has none
    assess: Callable[[proto.Assess, Callable[[proto.Assessed], None]], object]  # nor this

    def __init__(
        self,
        name: str,
        schedule: Schedule,
        random: Random,
        epoch: float,
        build: Callable[[float], proto.Machine],
        tell: Callable[[Happening], None],
    ) -> None:
        self.name = name
        self.clock = Clock(schedule, epoch)
        self.disk = Disk(random, tell)
        self.up = False
        self.stopped: proto.Stopped | None = None  # how its machine ended, if that is why not up
        self.calls: dict[int, PendingCall] = {}
        self.outages: list[object] = []  # the faults that keep it from starting
        self._schedule = schedule
        self._build = build
        self._tell = tell
        self._call_ids = itertools.count(1)
        self._accepted_ids = itertools.count(-1, -1)
        self._machine: proto.Machine | None = None
        self._sockets: dict[int, Socket] = {}
        self._storage: deque[proto.StorageAction] = deque()
        self._epoch = epoch  # as the machine last heard of it
        self._pauses = 0
        self._backlog: list[proto.Event] = []
        self._storing: Timer | None = None
        self._flushing: Timer | None = None
        self._ticking: Timer | None = None
        self._deadline = math.inf

    @property
    def commit_in_flight(self) -> proto.Commit | None:
        """The commit that its machine has asked for, and that its disk has not finished."""
        return next((each for each in self._storage if type(each) is proto.Commit), None)

    def start(self) -> None:
        """The machine is built at the next step, so that a clock fault can come first."""
        if not self.up:
            self.crash()  # what is left of a machine that has stopped
            self.up, self.disk.failed = True, False
            self._tell(Started())
            self.flush_soon()

    def crash(self, *, power: bool = False) -> None:
        running = self.up
        if self._storing:
            self.disk.abandon(self._storage[0])
        lost = self.disk.cut_power() if power else 0
        for socket in self._sockets.values():
            if power:
                socket.vanish()
            else:
                socket.close()
        calls = self._discard()
        if running or lost:
            self._tell(Crashed(lost))
        for call in calls:
            call._end(None, self._gone())

    def restart_if_failed(self) -> None:
        """A failed store stops a machine, so a mended disk comes with a restart."""
        disk = self.disk
        if self.stopped and disk.failed and not (disk.full or disk.failure_rates or disk.damaged):
            self.start()

    def stop(self) -> None:
        self.feed(proto.Stop())
        self.flush_soon()

    def pause(self) -> None:
        self._pauses += 1

    def resume(self) -> None:
        self._pauses -= 1
        self.flush_soon()

    def clock_changed(self) -> None:
        self._deadline = math.inf
        self._schedule.cancel(self._ticking)
        if self._machine and self.clock.epoch != self._epoch:
            self._epoch = self.clock.epoch
            waiting = [each for each in self._backlog if type(each) is not proto.ClockChanged]
            self._backlog = [proto.ClockChanged(self._epoch), *waiting]  # a runner looks first
        self.flush_soon()

    def call(self, request: object) -> PendingCall:
        call = PendingCall(self.name, next(self._call_ids), request)
        if self.up or self.stopped:
            self.calls[call.id] = call
            self._from_caller(proto.Call(call.id, request))
        else:
            call._end(None, self._gone())
        return call

    def cancel(self, call: PendingCall) -> None:
        self.calls.pop(call.id, None)
        self._from_caller(proto.Cancel(call.id))

    def accept(self, socket: Socket) -> None:
        socket.id = next(self._accepted_ids)
        self._sockets[socket.id] = socket
        self.feed(proto.Accepted(socket.id))

    def feed(self, event: proto.Event) -> None:
        """Its actions are performed by the next `flush`."""
        if type(event) is proto.Disconnected:
            self._sockets.pop(event.connection, None)
        if self._machine and not (self._pauses or self._backlog):
            self._machine.handle(event, self.clock.read())
        elif self.up or self.stopped:
            self._backlog.append(event)

    def flush_soon(self) -> None:
        if not self._flushing:
            self._flushing = self._schedule.after(0, self._flush_now)

    def flush(self) -> None:
        if self._pauses or not (self.up or self.stopped):
            return
        if not self._machine:
            self._machine, self._epoch = self._build(self.clock.epoch), self.clock.epoch
        machine = self._machine
        if self._backlog:
            backlog, self._backlog = self._backlog, []
            for event in backlog:
                machine.handle(event, self.clock.read())
        while actions := machine.take_actions():
            for action in actions:
                self._perform(action)
                if machine is not self._machine:  # an observer has crashed it
                    return
        deadline = machine.next_deadline()
        if deadline is not None and deadline < self._deadline:
            self._deadline = deadline
            self._schedule.cancel(self._ticking)
            self._ticking = self._schedule.at(self.clock.when(deadline), self._tick)

    def _from_caller(self, event: proto.Call | proto.Cancel) -> None:
        self._tell(event)
        self.feed(event)
        self.flush_soon()  # calls that are made together share a commit

    def _flush_now(self) -> None:
        self._flushing = None
        self.flush()

    def _tick(self) -> None:
        self.clock.reach(self._deadline)
        self._deadline = math.inf
        self.feed(proto.Tick())
        self.flush()

    def _perform(self, action: proto.Action) -> None:
        match action:
            case proto.Write():
                if socket := self._sockets.get(action.connection):
                    socket.write(action.data)
            case proto.Reply():
                call = self.calls.pop(action.call, None)
                self._tell(action)
                if call:
                    call._end(action.value, action.error)
            case proto.Notice() | proto.Report():
                self._tell(action)
            case proto.Commit() | proto.Load() | proto.Scan() | proto.Transact():
                self._storage.append(action)
                self._work_on_storage()
            case proto.Assess():
                self.assess(action, partial(self._assessed, self._machine))
            case proto.Connect():
                self._sockets[action.connection] = self.link.dial(self, action.connection)
            case proto.Close():
                if socket := self._sockets.pop(action.connection, None):
                    socket.close()
            case proto.PauseReading() | proto.ResumeReading():
                if socket := self._sockets.get(action.connection):
                    socket.pause(isinstance(action, proto.PauseReading))
            case proto.Stopped():
                self.up, self.stopped = False, action
                self._tell(action)
                self._schedule.after(0, self.restart_if_failed)  # it may be mended already

    def _assessed(self, machine: proto.Machine | None, event: proto.Assessed) -> None:
        if machine is self._machine:  # and not one that has crashed since
            self.feed(event)
            self.flush_soon()

    def _work_on_storage(self) -> None:
        while self._storage and not self._storing:
            if seconds := self.disk.duration(self._storage[0]):
                self._storing = self._schedule.after(seconds, self._finish_storing)
            else:
                self.feed(self.disk.execute(self._storage.popleft()))

    def _finish_storing(self) -> None:
        self._storing, machine = None, self._machine
        event = self.disk.execute(self._storage.popleft())
        if machine is self._machine:
            self.feed(event)
            self._work_on_storage()
            self.flush()

    def _discard(self) -> list[PendingCall]:
        """Forget the process, and give the calls that it leaves unanswered."""
        self.up, self.stopped, self._machine = False, None, None
        for timer in (self._storing, self._ticking):
            self._schedule.cancel(timer)
        self._storing, self._deadline = None, math.inf
        self._sockets.clear()
        self._storage.clear()
        self._backlog.clear()
        calls, self.calls = self.calls, {}
        return list(calls.values())

    def _gone(self) -> proto.ClosedError:
        return proto.ClosedError(f"{self.name} has crashed")
