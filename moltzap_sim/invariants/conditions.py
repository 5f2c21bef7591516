"""Keeps track of what each agent has had to put up with, so that checkers know what to demand.

After a crash or a partition, an agent may be late. But once it has had time to recover, or if
nothing ever struck it, it has no excuse. A link that is merely slow is no excuse either: it only
adds to the time that things may take.
"""

import math
from collections import Counter

from moltzap_proto import Stopped
from moltzap_proto.limits import MIB

from ..world.faults import Bandwidth, Delay, Fault, Jitter
from ..world.happenings import Crashed, FaultBegan, FaultEnded, Happening, Started
from ..world.world import World

LONGEST_DELAY = 2  # seconds each way: a link that is no slower than this must work
LOWEST_RATE = 8000  # bytes a second, likewise
_RECOVERY = 80  # seconds: a silent connection noticed, the longest backoff, and one more dial
_TRIPS = 12  # one-way trips that a dial, a lookup and a post take, with some to spare
_SWEEP = 5.5  # seconds until a router finds what it was not notified of
_HARMLESS = ("fragment", "lost-notifications", "dishonest-member")


class Conditions:
    """Says since when an agent has been left in peace, and how slow its link may be."""

    def __init__(self, world: World) -> None:
        self.traffic: Counter[str] = Counter()  # the bytes on each agent's link so far
        self._world = world
        self._calm_from: dict[str, float] = {}
        self._harming: dict[int, list[str]] = {}  # whom each fault in force harms, by its number
        self._delay: dict[str, float] = {}  # the worst so far
        self._rate: dict[str, float] = {}
        self._sweeps = False

    def calm_since(self, name: str) -> float:
        """The time from which this agent has had no excuse. It may lie in the future."""
        names = [name, *(router.name for router in self._world.routers)]
        if self._world.router_options or not all(self._world.host(each).up for each in names):
            return math.inf
        if any(each in harmed for harmed in self._harming.values() for each in names):
            return math.inf
        return max(self._calm_from.get(each, 0) for each in names)

    def is_narrow(self, name: str) -> bool:
        """Whether its bandwidth has ever been limited."""
        return name in self._rate

    def is_slow(self, name: str) -> bool:
        """Whether its link has ever been limited or delayed."""
        return name in self._rate or name in self._delay

    def lag(self, name: str) -> float:
        """The seconds that one exchange with the router may take on this agent's link."""
        queued = min(2 * self.traffic[name], 4 * MIB)
        carrying = queued / self._rate.get(name, math.inf)
        return 1 + _TRIPS * self._delay.get(name, 0) + carrying + _SWEEP * self._sweeps

    def observe(self, name: str, happening: Happening) -> None:
        match happening:
            case FaultBegan(fault, number):
                self._sweeps |= fault.kind == "lost-notifications"
                if not self._is_bearable(fault):
                    targets = [self._world.host(target).name for target in fault.targets]
                    self._harming[number] = targets or [self._world.router.name]
                    self._strike(*self._harming[number])
            case FaultEnded(_, number):
                self._strike(*self._harming.pop(number, ()))
            case Crashed() | Stopped():
                self._strike(name)
            case Started() if name in self._calm_from:
                self._strike(name)
            case _ if self._harming.keys() - self._world.in_force.keys():
                # A fault that does not last has no end to tell of.
                in_force = self._world.in_force
                self._harming = {n: hit for n, hit in self._harming.items() if n in in_force}

    def _strike(self, *names: str) -> None:
        self._calm_from.update(dict.fromkeys(names, self._world.now + _RECOVERY))

    def _is_bearable(self, fault: Fault) -> bool:
        if isinstance(fault, Bandwidth):
            name = self._world.host(fault.agent).name
            self._rate[name] = min(fault.rate, self._rate.get(name, math.inf))
            return fault.rate >= LOWEST_RATE
        if isinstance(fault, Delay | Jitter):
            name, link = self._world.host(fault.agent).name, self._world.link(fault.agent)
            ways = link.ways(fault.direction)
            delay = fault.seconds + max(sum(way.delays) + sum(way.jitters) for way in ways)
            self._delay[name] = max(delay, self._delay.get(name, 0))
            return delay <= LONGEST_DELAY
        return fault.kind in _HARMLESS
