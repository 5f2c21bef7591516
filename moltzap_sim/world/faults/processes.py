"""Faults of a process: it is killed, frozen, started twice, or of an old version."""

from collections.abc import Iterator

from ..host import Host
from ..plan import Fault
from ..world import World
from .links import silence


class Crash(Fault, frozen=True, tag="crash"):
    """An agent or the router is killed, and starts again on its disk when the fault ends."""

    target: str

    def inflict(self, world: World) -> Iterator[None]:
        return outage(world.host(self.target), power=False)


class PowerCut(Fault, frozen=True, tag="power-cut"):
    """A crash that tells no peer, and loses some of the last unsynced commits."""

    target: str

    def inflict(self, world: World) -> Iterator[None]:
        return outage(world.host(self.target), power=True)


class CleanStop(Fault, frozen=True, tag="clean-stop"):
    """An agent or the router is told to stop, and is started again when the fault ends."""

    target: str

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        host.stop()
        yield
        if not host.outages:
            host.crash()  # in case it has not finished stopping
            host.start()


class Pause(Fault, frozen=True, tag="pause"):
    """An endpoint or the router takes no step, while its clock runs on."""

    target: str

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        host.pause()
        yield from silence(*map(world.link, world.agents if host in world.routers else [host.name]))
        host.resume()


class SecondProcess(Fault, frozen=True, tag="second-process"):
    """Another computer runs the same agent, on a `copied` store or on an empty one.

    It is called `alice#2` for the agent `alice`, takes calls under that name, and is killed when
    the fault ends.
    """

    agent: str
    copied: bool = True

    def inflict(self, world: World) -> Iterator[None]:
        first, second = world.agent_host(self.agent), world.second_host(self.agent)
        second.crash()
        second.disk.replace(first.disk.rows if self.copied else {})
        second.start()
        yield
        second.crash()


class FirstRelease(Fault, frozen=True, tag="first-release"):
    """An agent runs with only the first release's capabilities, and is upgraded when this ends.

    Both changes take a restart. Its peers learn of them once it has connected again.
    """

    agent: str

    def inflict(self, world: World) -> Iterator[None]:
        host = world.agent_host(self.agent)
        for change in world.first_release.add, world.first_release.discard:
            change(host.name)
            if host.up:
                host.crash()
                host.start()
            yield


def outage(host: Host, *, power: bool = False) -> Iterator[None]:
    """Keep a process down while a fault lasts. It starts when the last of its outages is over."""
    mark = object()
    host.outages.append(mark)
    host.crash(power=power)
    yield
    if mark in host.outages:  # a restart by hand has ended it otherwise
        host.outages.remove(mark)
        if not host.outages:
            host.start()
