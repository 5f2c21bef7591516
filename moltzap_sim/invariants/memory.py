"""Checks that no machine keeps more than it promises to, under load or after it."""

from collections import deque
from collections.abc import Iterator, Mapping, Sized
from functools import cache

from msgspec import Struct

from moltzap_proto.kernel.bounded import BoundedMap
from moltzap_proto.limits import KIB, MAX_MESSAGE
from moltzap_proto.mailbox import outbox
from moltzap_proto.posts import window
from moltzap_proto.posts.post import Role, parse_post
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import OUTBOX, OUTBOX_COUNTS, OutboxCounts

from ..router_log import Entry, rows_of
from ..world.happenings import Happening, Stored
from .checker import Checker

_AT_REST = 128  # entries in any one collection that is no cache, besides a few for each agent
_LARGEST_CACHE = 16_384
_BULKY = 16 * KIB
_COLLECTIONS = (Mapping, list, set, deque)


class Memory(Checker):
    """Measures what waits on each link, and at rest every collection inside each machine."""

    distrusts_router = True
    hears = (Stored,)

    def on_entry(self, entry: Entry) -> None:
        """A reader who does not read must slow the router's writes, not pile them up."""
        if len(entry.record.post) < _BULKY:
            return
        for name in entry.members:
            for socket in self.facts.world.link(name).sockets:
                if socket._undrained > MAX_MESSAGE:
                    detail = f"{socket._undrained:,} bytes wait to be written on {name}'s link"
                    self.fail("bounded-memory", detail)

    def on_happening(self, name: str, happening: Happening) -> None:
        """A close is let into a full outbox, because its operation could not end otherwise."""
        if type(happening) is Stored and name in self.facts.world.secrets:
            rows = self.facts.world.host(name).disk.rows
            limit = vars(outbox)["MAX_OUTBOX"]  # which a swarm may have shrunk
            if read(rows, OUTBOX_COUNTS, b"", OutboxCounts()).waiting > limit:
                roles = [parse_post(post).role for post in rows_of(OUTBOX, rows)]
                if len(roles) - roles.count(Role.CLOSE) > limit:
                    self.fail("bounded-memory", f"{name}'s outbox holds {len(roles):,} posts")

    def at_rest(self) -> None:
        world = self.facts.world
        limit = _AT_REST + 4 * len(world.agents)
        for name in (*(router.name for router in world.routers), *self.facts.honest()):
            for path, size in _overgrown(world.host(name)._machine, name, limit, set()):
                self.fail("bounded-memory", f"{path} still has {size:,} entries")


@cache
def _is_walked(kind: type) -> bool:
    """The core's own objects are. A struct is a value, whose size a limit has admitted."""
    ours = kind.__module__.startswith("moltzap_proto") and not issubclass(kind, Struct)
    return ours or issubclass(kind, _COLLECTIONS)


def _overgrown(value: object, path: str, limit: int, seen: set[int]) -> Iterator[tuple[str, int]]:
    """The path and the size of each collection within `value` that is over its limit."""
    kind: type = type(value)
    if not _is_walked(kind) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, _COLLECTIONS):
        assert isinstance(value, Sized)
        if len(value) > limit:
            yield path, len(value)
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _overgrown(each, f"{path}[…]", limit, seen)
        return
    if isinstance(value, BoundedMap):
        if len(value) > value._capacity:
            yield path, len(value)
        limit = max(limit, min(value._capacity, _LARGEST_CACHE))
    elif isinstance(value, window.Window):
        limit = window.WINDOW + 1  # post ids, and the record before them
    for field in getattr(value, "__dict__", None) or getattr(value, "__slots__", ()):
        yield from _overgrown(getattr(value, field, None), f"{path}.{field}", limit, seen)
