"""Everything that a router stores: each table, and the shape of its rows.

A table's name, its keys and its rows' fields are a stored format, which every later version must
read. Routers of different versions may share one store, so prefer adding a table, which an older
router ignores. A table that it must not ignore needs format 2, as `router.formats` explains. Any
other change needs a migration in `SCHEMA`, and shuts older routers out.
"""

from typing import TypeAlias

from msgspec import Struct

from ..kernel.tables import Table, number
from ..posts.identity import pack_name
from ..posts.post import Head
from ..posts.record import Record
from ..posts.statement import Kind, Statement
from .migration import Schema

SCHEMA = Schema("router", migrations=[], newest=2)

# Says which of two challenges is the later: first by the transaction that let it be issued, and
# then by a count within its router.
Serial: TypeAlias = tuple[int, int]
NO_SERIAL: Serial = (0, 0)


class LatestTime(Struct, frozen=True, array_like=True):
    """The latest time given out. Once a sync has `promised` it, no record may be stamped so."""

    time: int = 0
    promised: bool = False
    counted_since: int | None = None  # the records stamped from then on are counted in `USE`
    exclusive: bool = False  # whether the store has format 2


class _ClockTable(Table[LatestTime]):
    """An exclusive row begins with a byte that MessagePack never uses, to stop an old router."""

    _UNUSED = b"\xc1"

    def __init__(self) -> None:
        super().__init__("clock", LatestTime)
        encode = self.encode
        self.encode = lambda clock: self._UNUSED * clock.exclusive + encode(clock)

    def decode(self, data: bytes) -> LatestTime:
        return super().decode(data.removeprefix(self._UNUSED))


class Use(Struct, frozen=True, array_like=True):
    """The bytes of an agent's stored posts. It stands only if `since` is the clock's row's."""

    since: int
    size: int


class Recount(Struct, frozen=True, array_like=True):
    """The records stamped before `since` are counted in `USE`, up to the post id `last`."""

    since: int
    last: bytes = b""
    done: bool = False


class Visit(Struct, frozen=True, array_like=True):
    """When an agent was last known to be connected, and in which link version."""

    time: int
    version: int


class FeedEntry(Struct, frozen=True, array_like=True):
    """One place in an agent's feed. The record itself is stored once, for all its readers."""

    post_id: bytes
    hash: bytes
    size: int


class LastLogin(Struct, frozen=True, array_like=True):
    """The link version of an agent's latest login, which says whether its capabilities stand.

    An agent that goes back to the first release cannot take its statement back, but it shows by
    speaking version 1. A router of that release does not write this row, so a login there shows as
    an entry in `LOGINS` that is later than `serial`. An absent row means these defaults.
    """

    version: int = 2
    serial: Serial = NO_SERIAL


class Present(Struct, frozen=True, array_like=True):
    """The agents with a directory entry who were connected to one router at `time`."""

    time: int
    names: list[str]


CLOCK = _ClockTable()
CARDS = Table("card", bytes)  # by name
MEMBERS = Table("members", list[bytes])  # their cards, by conversation
HEADS = Table("head", Head)  # by conversation
RECORDS = Table("record", Record)  # by post id
FEEDS = Table("feed", FeedEntry)  # by padded name and position
POSITIONS = Table("position", int)  # the end of each feed, by name
STATEMENTS: dict[Kind, Table[Statement]] = {  # each agent's newest of each kind, by name
    "capabilities": Table("capabilities", Statement),
    "entry": Table("entry", Statement),
}
LAST_LOGINS = Table("last-login", LastLogin)  # by name
TALLIES = Table("tally", int)  # how many transactions each router has committed, by its slot
USE = Table("use", Use)  # by name
RECOUNT = Table("recount", Recount)
EXEMPTED = Table("exempted", bool)  # the posts whose close has got past the quota, by their id
TRICKLE = Table("trickle", int)  # when a sender in link version 1 may next get past it, by name
VISITS = Table("visit", Visit)  # by name

# Only routers that share a store write these.
ROUND = Table("round", int)  # how many transactions have let challenges be issued
LOGINS = Table("seat", tuple[int, int])  # the latest challenge that each agent answered, by name
PRESENCE = Table("presence", Present)  # by a random id for each running router


def feed_key(name: str, position: int) -> bytes:
    """The whole key of one place in an agent's feed."""
    return FEEDS.prefix + pack_name(name) + number(position)
