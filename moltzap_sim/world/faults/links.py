"""Faults of the network: between an agent and the router, or between routers."""

import math
from collections.abc import Iterator, Sequence

from ..plan import Direction, Fault, TimedFault, among
from ..wire import Link
from ..world import World


class Delay(TimedFault, frozen=True, tag="delay"):
    """Bytes take `seconds` longer on an agent's link. Up is towards the router."""

    agent: str
    seconds: float
    direction: Direction = "both"

    def inflict(self, world: World) -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.seconds, *(way.delays for way in ways))


class Jitter(TimedFault, frozen=True, tag="jitter"):
    """Each write takes up to `seconds` longer, and still arrives in order."""

    agent: str
    seconds: float
    direction: Direction = "both"

    def inflict(self, world: World) -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.seconds, *(way.jitters for way in ways))


class Bandwidth(Fault, frozen=True, tag="bandwidth"):
    """An agent's link carries only `rate` bytes a second, so a large message arrives in pieces."""

    agent: str
    rate: float
    direction: Direction = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.rate < math.inf:
            raise ValueError(f"Bandwidth: rate must be more than 0, not {self.rate}")

    def inflict(self, world: World) -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.rate, *(way.rates for way in ways))


class Fragment(Fault, frozen=True, tag="fragment"):
    """Writes arrive in pieces of 1 to `size` bytes."""

    agent: str
    size: int = 64
    direction: Direction = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size < 1:
            raise ValueError(f"Fragment: size must be at least 1, not {self.size}")

    def inflict(self, world: World) -> Iterator[None]:
        ways = world.link(self.agent).ways(self.direction)
        return among(self.size, *(way.fragment_sizes for way in ways))


class Reset(Fault, frozen=True, tag="reset"):
    """An agent's connection breaks. With a direction, only the side it points to is told."""

    agent: str
    direction: Direction = "both"

    def inflict(self, world: World) -> Iterator[None]:
        world.link(self.agent).reset(self.direction)
        return iter(())


class Stall(Fault, frozen=True, tag="stall"):
    """Nothing arrives, and nobody is told. What was sent arrives afterwards."""

    agent: str
    direction: Direction = "both"

    def inflict(self, world: World) -> Iterator[None]:
        link = world.link(self.agent)
        for way in link.ways(self.direction):
            way.stalls += 1
        yield from silence(link)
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

    def inflict(self, world: World) -> Iterator[None]:
        links = [world.link(agent) for agent in self.agents]
        for link in links:
            link.cuts += 1
            link.reset()
        yield
        for link in links:
            link.cuts -= 1


class LostNotifications(Fault, frozen=True, tag="lost-notifications"):
    """Routers that share a store miss a share `rate` of the news of each other's commits."""

    rate: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.rate <= 1:
            raise ValueError(f"LostNotifications: rate must be from 0 to 1, not {self.rate}")

    def inflict(self, world: World) -> Iterator[None]:
        return among(self.rate, world.notifier.loss_rates)


def silence(*links: Link) -> Iterator[None]:
    """Where machines send no heartbeats, end a silent connection when those would have."""
    timers = [link.schedule.after(link.patience, link.reset) for link in links]
    yield
    for link, timer in zip(links, timers, strict=True):
        link.schedule.cancel(timer)
