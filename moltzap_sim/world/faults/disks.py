"""Faults of a store: it is slow, it fails, or it no longer holds what was written to it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from ..plan import Fault, TimedFault, among
from ..world import ROUTER, World
from .processes import outage


class SlowDisk(TimedFault, frozen=True, tag="slow-disk"):
    """Every read and commit takes `seconds` longer."""

    target: str
    seconds: float

    def inflict(self, world: World) -> Iterator[None]:
        return among(self.seconds, world.host(self.target).disk.delays)


class FailingDisk(Fault, frozen=True, tag="failing-disk"):
    """A share `rate` of reads and commits fail. A failed commit may have been kept."""

    target: str
    rate: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.rate <= 1:
            raise ValueError(f"FailingDisk: rate must be from 0 to 1, not {self.rate}")

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        yield from among(self.rate, host.disk.failure_rates)
        host.restart_if_failed()


class FullDisk(Fault, frozen=True, tag="full-disk"):
    """Every commit fails, and nothing of it is kept."""

    target: str

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        host.disk.full += 1
        yield
        host.disk.full -= 1
        host.restart_if_failed()


class FailedCommit(Fault, frozen=True, tag="failed-commit"):
    """The next commit is reported as failed, and has been `kept` all the same, or lost.

    An endpoint stops when a commit fails, and is started again at once.
    """

    target: str
    kept: bool = False

    def inflict(self, world: World) -> Iterator[None]:
        doomed, mark = world.host(self.target).disk.doomed, object()
        doomed[mark] = self.kept
        yield
        doomed.pop(mark, None)


class LostStore(Fault, frozen=True, tag="lost-store"):
    """An agent is killed and its store is deleted. When the fault ends, it starts and rebuilds."""

    agent: str

    def inflict(self, world: World) -> Iterator[None]:
        host = world.agent_host(self.agent)
        for _ in outage(host):
            host.disk.replace({})
            yield


class Rollback(Fault, frozen=True, tag="rollback"):
    """The router's store is backed up when the fault begins, and goes back to that when it ends.

    The routers keep running, as when a database fails over to a standby that lagged. With
    `restart`, they are stopped for the restore, as the operations page tells an operator to.
    """

    restart: bool = False

    @property
    def targets(self) -> Sequence[str]:
        return [ROUTER]

    def inflict(self, world: World) -> Iterator[None]:
        backup = dict(world.router.disk.rows)
        yield
        stopped = [router for router in world.routers if self.restart and router.up]
        for router in stopped:
            router.crash()
        world.router.disk.replace(backup)
        for router in stopped:
            router.start()


class Damage(Fault, frozen=True, tag="damage"):
    """One stored row is spoilt, and put right again when the fault ends.

    The row is a random one of `table`, or of any table. To `garble` it makes it undecodable, to
    `flip` it changes one bit, which may go unnoticed, and to `remove` it leaves nothing.
    """

    target: str
    table: str | None = None
    how: Literal["garble", "flip", "remove"] = "garble"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.how not in ("garble", "flip", "remove"):
            raise ValueError(f'Damage: how must be "garble", "flip" or "remove", not {self.how!r}')

    def inflict(self, world: World) -> Iterator[None]:
        host = world.host(self.target)
        disk, prefix = host.disk, f"{self.table}/".encode() if self.table else b""
        keys = sorted(key for key in disk.rows if key.startswith(prefix))
        keys = [key for key in keys if key not in disk.damaged]
        if not keys:
            yield
            return
        key = world.random.choice(keys)
        row = bytearray(disk.rows[key])
        if self.how == "flip":
            row[world.random.randrange(len(row))] ^= 1 << world.random.randrange(8)
        else:
            row[0] = 0xC1  # which begins no value in MessagePack or in JSON
        disk.damaged[key] = None if self.how == "remove" else bytes(row)
        yield
        disk.damaged.pop(key, None)
        for each in world.routers if host in world.routers else [host]:
            each.disk.failed = True  # it may have read the row already, and be about to stop
            each.restart_if_failed()
