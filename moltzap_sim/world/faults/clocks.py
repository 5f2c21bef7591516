"""Faults of a computer's clocks: they are set wrong, they leap, or they sleep."""

import math
from collections.abc import Iterator

from ..plan import Fault, TimedFault
from ..world import World
from .processes import Pause


class ClockSkew(Fault, frozen=True, tag="clock-skew"):
    """The wall clock is `seconds` ahead or behind, and the monotonic clock runs at `rate`.

    A running process sees the wall clock step, when the fault begins and again when it ends.
    """

    target: str
    seconds: float = 0
    rate: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 < self.rate < math.inf and math.isfinite(self.seconds)):
            raise ValueError("ClockSkew: seconds must be finite, and rate more than 0")

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        for seconds, rate in (self.seconds, self.rate), (-self.seconds, 1 / self.rate):
            host.clock.epoch += seconds
            host.clock.speed_up(rate)
            host.clock_changed()
            yield


class ClockJump(TimedFault, frozen=True, tag="clock-jump"):
    """Both clocks leap `seconds` ahead, and every timer in between fires at once."""

    target: str
    seconds: float

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        host.clock.leap(self.seconds)
        host.clock_changed()
        return iter(())


class Suspend(Fault, frozen=True, tag="suspend"):
    """A computer sleeps: it takes no step and its monotonic clock stops, but wall time goes on."""

    target: str

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        for _ in Pause(self.target).inflict(world):
            host.clock.sleep()
            yield
            host.clock.wake()
            host.clock_changed()
