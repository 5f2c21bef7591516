"""Notices that a run can never go on, and says who waits for what."""

import asyncio
import math
from collections.abc import Iterable, Iterator
from typing import Any

from moltzap_proto import Call, calls

from ..world.faults import Delay, Fault, Jitter, SlowDisk
from ..world.happenings import FaultBegan, FaultEnded, Happening, Stored
from ..world.world import ROUTER, World
from .actors import Actor
from .loop import VirtualLoop

_QUIET = 120.0  # longer than any chain of the core's own timeouts and backoffs
_CLOSE_GRACE = 24 * 60 * 60
_SLOW_TRIPS = 20
_LISTED = 12
_TIMELESS = (calls.Send, calls.Acknowledge)  # a send's `wait` is no length of time


class Watchdog:
    """Decides before each step whether the run has stalled or is past its time limit.

    An endpoint that is cut off dials for ever, so an empty schedule is not the only sign of a
    stall.
    """

    hears = (Call, Stored, FaultBegan, FaultEnded)

    def __init__(self, world: World, max_virtual_time: float | None) -> None:
        self._world = world
        self._limit = math.inf if max_virtual_time is None else max_virtual_time
        self._busy_until = 0.0  # no timeout or deadline that was ever asked for is later
        self._quiet = _QUIET
        self._faults: dict[int, Fault] = {}

    def observe(self, name: str, happening: Happening) -> None:
        match happening:
            case Call():
                self._expect(_longest_wait(happening.request))
            case Stored() if name != ROUTER:
                self._expect(0)
            case FaultBegan(fault, number):
                self._faults[number] = fault
                if isinstance(fault, Delay | Jitter | SlowDisk):
                    self._quiet = max(self._quiet, _SLOW_TRIPS * fault.seconds)
            case FaultEnded(_, number):
                del self._faults[number]
                self._expect(0)

    def verdict(self, loop: VirtualLoop) -> str | None:
        """Why the world's next step should not be taken, if it should not."""
        when = self._world.schedule.earliest()
        if when == math.inf or not (
            loop.timers
            or self._world.faults_due
            or when <= max(self._busy_until, loop.woke_at) + self._quiet
        ):
            return f"nothing can happen after {round(loop.woke_at, 3)} s"
        if when > self._limit:
            self._world.schedule.now = max(self._world.now, self._limit)
            return f"the run is past its max_virtual_time of {self._limit} s"
        return None

    def who_waits(self, actors: Iterable[Actor]) -> str:
        waits = [
            f"{actor.label} waits in {_where(task)}" for actor in actors for task in actor.tasks
        ]
        if len(waits) > _LISTED:
            waits[_LISTED:] = [f"{len(waits) - _LISTED} more tasks wait"]
        if faults := list(self._faults.values())[-_LISTED:]:
            waits.append(f"faults that have not ended: {', '.join(map(repr, faults))}")
        return "; ".join(waits)

    def _expect(self, seconds: float) -> None:
        if seconds < math.inf and (until := self._world.now + seconds) > self._busy_until:
            self._busy_until = until


def _longest_wait(request: Any) -> float:
    collective = getattr(getattr(request, "input", None), "collective", None)
    if collective and isinstance(deadline := getattr(collective, "deadline", None), int | float):
        return deadline + (_CLOSE_GRACE if collective.op == "all_gather" else 0)
    if isinstance(request, _TIMELESS):
        return 0
    return max([getattr(request, name, None) or 0 for name in ("timeout", "wait", "after")])


def _where(task: asyncio.Task[Any]) -> str:
    """The user's functions, and the call of ours that the last of them is in."""
    names: list[str] = []
    for frame in _frames(task.get_coro()):
        ours = frame.f_globals.get("__name__", "").startswith(("moltzap_", "asyncio."))
        name = frame.f_code.co_name
        if not ours:
            names.append(frame.f_code.co_qualname.rpartition("<locals>.")[2])
        elif (owner := getattr(frame.f_locals.get("self"), "address", None)) and (
            name[0] != "_" and name != "run"
        ):
            return " > ".join([*names, f"{name}() on {owner}"])
        elif names and frame.f_globals["__name__"].startswith("asyncio."):
            return " > ".join([*names, f"{frame.f_code.co_qualname}()"])
    return " > ".join(names) or "the simulator"


def _frames(coroutine: Any) -> Iterator[Any]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
