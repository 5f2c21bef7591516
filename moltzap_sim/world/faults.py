"""What can go wrong in a world. A fault is plain data, and a plan is a list of faults."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, get_args

import msgspec

from .host import Host
from .wire import Direction, Link

if TYPE_CHECKING:
    from .world import World

T = TypeVar("T")


class Fault(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    tag_field="kind",
    omit_defaults=True,
    repr_omit_defaults=True,
    forbid_unknown_fields=True,
):
    """Begins `at` seconds into the world's time and `lasts` seconds, or for good if that is None.

    With `steps`, it begins that many steps later, or after a second if the world takes fewer.
    A new kind is a subclass with a `tag` and an `inflict`.
    """

    at: float = 0
    lasts: float | None = None
    steps: int = 0

    def __post_init__(self) -> None:
        self._check(at=self.at, lasts=self.lasts or 0, steps=self.steps)
        if getattr(self, "direction", "both") not in get_args(Direction):
            raise ValueError('direction must be "up", "down" or "both"')

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def targets(self) -> Sequence[str]:
        """The names of those that it strikes."""
        return [name for name in (getattr(self, "agent", ""), getattr(self, "target", "")) if name]

    def inflict(self, world: "World") -> Iterator[None]:
        """A generator that does the harm, yields, and then heals it."""
        raise NotImplementedError

    def _check(self, **amounts: float) -> None:
        for field, amount in amounts.items():
            if not 0 <= amount < math.inf:
                raise ValueError(f"{type(self).__name__}: {field} must be 0 or more, not {amount}")


FaultPlan: TypeAlias = Iterable[Fault | Mapping[str, Any]]


def parse_fault(fault: Fault | Mapping[str, Any]) -> Fault:
    """The fault that `msgspec.to_builtins` turned into this JSON object."""
    if isinstance(fault, Fault):
        return fault
    kinds, classes = {}, Fault.__subclasses__()
    for each in classes:
        classes += each.__subclasses__()
        if each.inflict is not Fault.inflict:
            kinds[str(each.__struct_config__.tag)] = each
    kind = fault.get("kind") if isinstance(fault, Mapping) else None
    if not isinstance(kind, str) or kind not in kinds:
        raise ValueError(f"{fault!r} is not a fault; the kinds are {', '.join(sorted(kinds))}")
    try:
        return msgspec.convert(fault, kinds[kind])
    except msgspec.ValidationError as error:
        raise ValueError(f"{fault!r} is not a {kind} fault: {error}") from None


def among(value: T, *lists: list[T]) -> Iterator[None]:
    """Keep a value in these lists for as long as a fault lasts."""
    for each in lists:
        each.append(value)
    yield
    for each in lists:
        each.remove(value)


class _Timed(Fault, frozen=True):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(seconds=getattr(self, "seconds"))  # noqa: B009


class Delay(_Timed, frozen=True, tag="delay"):
    """Bytes take `seconds` longer on an agent's link. Up is towards the router."""

    agent: str
    seconds: float
    direction: Direction = "both"

    def inflict(self, world: "World") -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.seconds, *(way.delays for way in ways))


class Jitter(_Timed, frozen=True, tag="jitter"):
    """Each write takes up to `seconds` longer, and still arrives in order."""

    agent: str
    seconds: float
    direction: Direction = "both"

    def inflict(self, world: "World") -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.seconds, *(way.jitters for way in ways))


class Fragment(Fault, frozen=True, tag="fragment"):
    """Writes arrive in pieces of 1 to `size` bytes."""

    agent: str
    size: int = 64
    direction: Direction = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size < 1:
            raise ValueError(f"Fragment: size must be at least 1, not {self.size}")

    def inflict(self, world: "World") -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.size, *(way.fragment_sizes for way in ways))


class Reset(Fault, frozen=True, tag="reset"):
    """An agent's connection breaks. With a direction, only the side it points to is told."""

    agent: str
    direction: Direction = "both"

    def inflict(self, world: "World") -> Iterator[None]:
        world.link(self.agent).reset(self.direction)
        return iter(())


class Stall(Fault, frozen=True, tag="stall"):
    """Nothing arrives, and nobody is told. What was sent arrives afterwards."""

    agent: str
    direction: Direction = "both"

    def inflict(self, world: "World") -> Iterator[None]:
        link = world.link(self.agent)
        for way in link.ways(self.direction):
            way.stalls += 1
        yield from _silence(link)
        for way in link.ways(self.direction):
            way.stalls -= 1
        link.resume()


class Partition(Fault, frozen=True, tag="partition"):
    """These agents lose their connections, and their dials are refused."""

    agents: Sequence[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.agents, str):
            raise ValueError(f"Partition takes a list of names, such as [{self.agents!r}]")

    @property
    def targets(self) -> Sequence[str]:
        return self.agents

    def inflict(self, world: "World") -> Iterator[None]:
        links = [world.link(agent) for agent in self.agents]
        for link in links:
            link.cuts += 1
            link.reset()
        yield
        for link in links:
            link.cuts -= 1


class Crash(Fault, frozen=True, tag="crash"):
    """An agent or the router is killed, and starts again on its disk when the fault ends."""

    target: str

    def inflict(self, world: "World") -> Iterator[None]:
        return _outage(world.host(self.target), power=False)


class PowerCut(Fault, frozen=True, tag="power-cut"):
    """A crash that tells no peer, and loses some of the last unsynced commits."""

    target: str

    def inflict(self, world: "World") -> Iterator[None]:
        return _outage(world.host(self.target), power=True)


class Pause(Fault, frozen=True, tag="pause"):
    """An endpoint or the router takes no step, while its clock runs on."""

    target: str

    def inflict(self, world: "World") -> Iterator[None]:
        host = world.host(self.target)
        host.pause()
        yield from _silence(*map(world.link, world.agents if host is world.router else [host.name]))
        host.resume()


class SlowDisk(_Timed, frozen=True, tag="slow-disk"):
    """Every read and commit takes `seconds` longer."""

    target: str
    seconds: float

    def inflict(self, world: "World") -> Iterator[None]:
        return among(self.seconds, world.host(self.target).disk.delays)


class FailingDisk(Fault, frozen=True, tag="failing-disk"):
    """A share `rate` of reads and commits fail. A failed commit may have been kept."""

    target: str
    rate: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.rate <= 1:
            raise ValueError(f"FailingDisk: rate must be from 0 to 1, not {self.rate}")

    def inflict(self, world: "World") -> Iterator[None]:
        host = world.host(self.target)
        yield from among(self.rate, host.disk.failure_rates)
        host.restart_if_failed()


class FullDisk(Fault, frozen=True, tag="full-disk"):
    """Every commit fails, and nothing of it is kept."""

    target: str

    def inflict(self, world: "World") -> Iterator[None]:
        host = world.host(self.target)
        host.disk.full += 1
        yield
        host.disk.full -= 1
        host.restart_if_failed()


class ClockSkew(Fault, frozen=True, tag="clock-skew"):
    """The wall clock is `seconds` ahead or behind, and the monotonic clock runs at `rate`.

    As with the real runners, a process reads the wall clock only when it starts.
    """

    target: str
    seconds: float = 0
    rate: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 < self.rate < math.inf and math.isfinite(self.seconds)):
            raise ValueError("ClockSkew: seconds must be finite, and rate more than 0")

    def inflict(self, world: "World") -> Iterator[None]:
        host = world.host(self.target)
        for seconds, rate in (self.seconds, self.rate), (-self.seconds, 1 / self.rate):
            host.clock.epoch += seconds
            host.clock.speed_up(rate)
            host.clock_changed()
            yield


class ClockJump(_Timed, frozen=True, tag="clock-jump"):
    """Both clocks leap `seconds` ahead, and every timer in between fires at once."""

    target: str
    seconds: float

    def inflict(self, world: "World") -> Iterator[None]:
        host = world.host(self.target)
        host.clock.leap(self.seconds)
        host.clock_changed()
        return iter(())


def _silence(*links: Link) -> Iterator[None]:
    """Where machines send no heartbeats, end a silent connection when those would have."""
    timers = [link.schedule.after(link.patience, link.reset) for link in links]
    yield
    for link, timer in zip(links, timers, strict=True):
        link.schedule.cancel(timer)


def _outage(host: Host, *, power: bool) -> Iterator[None]:
    outage = object()
    host.outages.append(outage)
    host.crash(power=power)
    yield
    if outage in host.outages:  # a restart by hand has ended it otherwise
        host.outages.remove(outage)
        if not host.outages:
            host.start()
