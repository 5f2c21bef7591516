"""Restoring the router's store from a backup, as its operator would."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from moltzap_proto.router.restoring import keep_from, restore_store
from moltzap_proto.schema.keys import REVOKED
from moltzap_proto.schema.router import CARDS, POSITIONS, STATEMENTS

from ..plan import Fault
from ..world import ROUTER, World


class Restore(Fault, frozen=True, tag="restore"):
    """The router's store is backed up when the fault begins, and restored when it ends.

    Unlike a `Rollback`, the store is marked, so the agents heal. The routers `restart` for it, or
    else keep running, as those that share a store can. The backup `lacks` these agents' names,
    as if they had registered after it, unless it has a post of or for them.
    """

    restart: bool = True
    lacks: tuple[str, ...] = ()

    @property
    def targets(self) -> Sequence[str]:
        return [ROUTER]

    def inflict(self, world: World) -> Iterator[None]:
        backup = dict(world.router.disk.rows)
        for name in (name.encode() for name in self.lacks):
            if POSITIONS.prefix + name not in backup and REVOKED.prefix + name not in backup:
                backup.pop(CARDS.prefix + name, None)
                for table in STATEMENTS.values():
                    backup.pop(table.prefix + name, None)
        yield
        stopped = [
            router for router in world.routers if self.restart and (router.up or router.stopped)
        ]
        for router in stopped:
            router.crash()
        world.router.disk.replace(_restored(world, backup))
        for router in stopped:
            router.start()


def _restored(world: World, backup: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    kept = keep_from(partial(_rows, world.router.disk.rows))
    entropy = world.random_for(f"restore/{world.steps}/{len(world.in_force)}").randbytes
    time = int(world.router.clock.wall() * 1000)
    changes = restore_store(partial(_rows, backup), kept, time, entropy)
    return {key: row for key, row in {**backup, **changes}.items() if row is not None}


def _rows(rows: Mapping[bytes, bytes], prefix: bytes) -> list[tuple[bytes, bytes]]:
    return sorted(row for row in rows.items() if row[0].startswith(prefix))
