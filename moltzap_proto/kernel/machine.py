"""The base of every machine: the three methods that a runner sees, on top of the kernel.

A subclass says what it does by overriding the hooks at the end of the class, and by marking the
methods that take the host's calls with `serves`.
"""

import math
from collections.abc import Callable
from typing import Any

from ..calls import Ready
from ..contract import (
    Accepted,
    Action,
    Assessed,
    Call,
    Cancel,
    Changed,
    ClockChanged,
    Close,
    Committed,
    Connected,
    Disconnected,
    Drained,
    Entropy,
    Event,
    Loaded,
    OutOfSockets,
    Received,
    SourcesRead,
    Stop,
    Stopped,
    StoreFailed,
    StreamEvent,
    Tick,
)
from ..errors import ClosedError, MoltZapError, StoreError
from .handlers import Handler, handlers_of, serves
from .hostcalls import HostCall, HostCalls, misuse
from .kernel import Kernel, Steps


class Machine:
    """A protocol without I/O: feed it events, perform its actions, wake it at its deadline."""

    _stop_timeout: float | None = None  # how long stopping may wait for the store, if not for ever

    def __init__(self, entropy: Entropy) -> None:
        self._kernel = Kernel(entropy)
        self._calls = HostCalls(self._kernel)
        self._handlers: dict[type, Handler] = handlers_of(self)
        # Looking these events up by their class is much quicker than `_dispatch` is.
        self._frequent: dict[type, Callable[[Any], None]] = {
            Committed: self._kernel.stored,
            Loaded: self._kernel.stored,
            Call: self._on_call,
            Received: self._on_stream_event,
            Drained: self._on_stream_event,
        }
        self._started = False
        self._stale_at = -math.inf
        self._ending: Stopped | None = None
        self._ended = False

    def handle(self, event: Event, now: float) -> None:
        """Take in one event. `now` is seconds on a clock that never goes back."""
        kernel = self._kernel
        if not math.isfinite(now) or (self._started and now < kernel.now):
            raise ValueError(f"now must not go back, but went from {kernel.now} to {now}")
        kernel.now = now
        if not self._started:
            self._started = True
            kernel.spawn(self._start())
        if now >= self._stale_at:
            self._stale_at = self._refresh()
        try:
            self._frequent.get(type(event), self._dispatch)(event)
            kernel.run()
        except StoreError as error:
            self._end(error)

    def take_actions(self) -> list[Action]:
        """The actions to perform, in order. Events handled since the last call share them."""
        kernel = self._kernel
        if kernel.unsent:
            for stream in kernel.unsent:
                stream.flush()
            kernel.unsent.clear()
        self._before_actions()
        if self._ending and not (self._ended or kernel.streams or kernel.storing):
            self._ended = True
            kernel.emit(self._ending)
        actions, kernel.actions = kernel.actions, []
        return actions

    def next_deadline(self) -> float | None:
        """When to send a `Tick`, on the clock of `now`. A new machine wants one at once."""
        if self._ended:
            return None
        return self._kernel.timers.earliest() if self._started else 0.0

    def _dispatch(self, event: Event) -> None:
        match event:
            case Call():
                self._on_call(event)
            case Received() | Drained() | Connected() | Disconnected():
                self._on_stream_event(event)
            case Committed() | Loaded() | StoreFailed() | SourcesRead():
                self._kernel.stored(event)
            case Tick():
                self._kernel.timers.fire(self._kernel.now)
            case Cancel():
                self._calls.cancel(event.id)
            case Accepted() if self._ending:
                self._kernel.emit(Close(event.connection))
            case Accepted(operator=True):
                self._accept_operator(event.connection)
            case Accepted():
                self._accept(event.connection)
            case Changed():
                self._changed(event)
            case ClockChanged():
                if not math.isfinite(event.epoch):
                    raise ValueError(f"an epoch must be a finite number, not {event.epoch}")
                self._kernel.spawn(self._clock_changed(event.epoch))
            case Assessed():
                self._assessed(event)
            case OutOfSockets():
                self._make_room()
            case Stop():
                self._kernel.spawn(self._stop())
                if self._stop_timeout is not None:
                    self._kernel.timers.set(self._kernel.now + self._stop_timeout, self._give_up)
            case _:
                raise TypeError(f"{event!r} is not an event")

    def _on_call(self, event: Call) -> None:
        call = HostCall(event.id)
        self._calls.start(call, self._serve(call, event.request))

    def _on_stream_event(self, event: StreamEvent) -> None:
        if stream := self._kernel.streams.get(event.connection):
            stream.handle(event)

    def _end(self, error: MoltZapError | None) -> None:
        if not self._ending:
            self._ending = Stopped(error)
            self._kernel.halt()
            self._calls.stop(error or ClosedError("it has been closed"))
            self._hang_up()

    def _give_up(self) -> None:
        """Stop without the store's answer. That is as safe as a crash, and a hang is no safer."""
        self._end(None)
        assert self._ending
        if not self._ended:
            self._ended = True
            self._kernel.emit(self._ending)

    def _start(self) -> Steps[None]:
        """The first task, which every other waits for."""
        yield from ()

    @serves(Ready)
    def _ready(self, request: Ready, call: HostCall) -> Steps[None]:
        """Every task waits for the first one, so that this one runs at all is the answer."""
        yield from ()

    def _stop(self) -> Steps[None]:
        """The last task."""
        yield from ()
        self._end(None)

    def _serve_with(self, *parts: object) -> None:
        """Let the methods that these parts have marked with `serves` take the host's calls."""
        for part in parts:
            self._handlers.update(handlers_of(part))

    def _serve(self, call: HostCall, request: object) -> Steps[Any]:
        """The steps of the task that serves one call."""
        for kind in type(request).__mro__:
            if handler := self._handlers.get(kind):
                return handler(request, call)
        return misuse(f"{type(self).__name__} takes no {type(request).__name__} call")

    def _accept(self, connection: int) -> None:
        raise ValueError(f"{type(self).__name__} accepts no connections")

    def _accept_operator(self, connection: int) -> None:
        raise ValueError(f"{type(self).__name__} has no port for an operator")

    def _make_room(self) -> None:
        """A machine that accepts connections closes those that it can best do without."""

    def _changed(self, event: Changed) -> None:
        """Only a machine that shares its store needs to know."""

    def _clock_changed(self, epoch: float) -> Steps[None]:
        """Only a machine that tells the time needs to know. As a task, it follows `_start`."""
        yield from ()

    def _assessed(self, event: Assessed) -> None:
        raise ValueError(f"{type(self).__name__} asks for no assessments")

    def _refresh(self) -> float:
        """Before an event, renew whatever goes stale with time. Returns when to do so again."""
        return math.inf

    def _before_actions(self) -> None:
        """The moment to turn what has been gathered into an action."""

    def _hang_up(self) -> None:
        """Close every connection."""
        for stream in list(self._kernel.streams.values()):
            stream.abort("stopped")
