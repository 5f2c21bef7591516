"""Restoring the router's store from a backup, as its operator would."""

from collections.abc import Iterator, Mapping, Sequence

from moltzap_proto.router.marking import MARK_SIZE, mark_store
from moltzap_proto.router.use import read_clock

from ..plan import Fault
from ..world import ROUTER, World


class Restore(Fault, frozen=True, tag="restore"):
    """The router's store is backed up when the fault begins, and restored when it ends.

    Unlike a `Rollback`, the store is marked, so the agents heal. The routers are stopped for it.
    """

    @property
    def targets(self) -> Sequence[str]:
        return [ROUTER]

    def inflict(self, world: World) -> Iterator[None]:
        backup = dict(world.router.disk.rows)
        yield
        stopped = [router for router in world.routers if router.up or router.stopped]
        for router in stopped:
            router.crash()
        world.router.disk.replace(_marked(world, backup))
        for router in stopped:
            router.start()


def _marked(world: World, backup: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    def rows(prefix: bytes) -> list[tuple[bytes, bytes]]:
        return sorted(row for row in backup.items() if row[0].startswith(prefix))

    id = world.random_for(f"mark/{world.steps}/{len(world.in_force)}").randbytes(MARK_SIZE)
    time = max(int(world.router.clock.wall() * 1000), read_clock(world.router.disk.rows).time)
    return {**backup, **mark_store(rows, id, time)}
