"""What a router stores in order to delete old posts. Its other tables are in `schema.router`.

Only the beginning of a feed is ever deleted, or *trimmed*. So one position, the feed's *floor*,
says what is gone. The row of `FEEDS` at the floor stays, because an agent that has come exactly
that far must still be able to show it.
"""

from collections.abc import Mapping

from msgspec import Struct

from ..kernel.tables import Table
from ..posts.identity import pack_name
from ..posts.post import NO_HASH, Head


class Floor(Struct, frozen=True, array_like=True):
    """The last record that has been trimmed from a feed."""

    position: int = 0
    hash: bytes = NO_HASH
    stamp: int = 0


class Taken(Struct, frozen=True, array_like=True):
    """The `position` up to which an agent has its feed on its disk.

    An agent in link version 1 does not report that. It has only `claimed` a position in a `hello`,
    which it may not have stored yet.
    """

    position: int = 0
    claimed: int = 0
    claimed_at: int = 0


class Jump(Struct, frozen=True, array_like=True):
    """A leap of the router's time by `length` milliseconds, which ended at the time `end`."""

    length: int = 0
    end: int = 0


class DeletionClock(Struct, frozen=True, array_like=True):
    """When a router last looked for posts to delete, and what it knows of jumps of the clock."""

    time: int
    unconfirmed: Jump | None = None  # nothing is deleted until the operator has spoken of it
    mistaken: Jump = Jump()  # the time that, by the operator's word, did not really pass


FLOORS = Table("floor", Floor)  # by name
# Each conversation's last record that a feed has lost, by padded name and conversation.
TRIMMED = Table("trimmed", Head)
TAKEN = Table("taken", Taken)  # by name
DELETION_CLOCK = Table("deletion-clock", DeletionClock)


def trimmed_key(name: str, conversation: bytes = b"") -> bytes:
    """The whole key of a row of `TRIMMED`. Without a conversation, how an agent's keys begin."""
    return TRIMMED.prefix + pack_name(name) + conversation


def floor_key(name: str) -> bytes:
    return FLOORS.prefix + name.encode()


def floor_of(name: str, found: Mapping[bytes, bytes | None]) -> Floor:
    """An agent's floor, from rows that were read with its `floor_key` among the keys."""
    data = found.get(floor_key(name))
    return FLOORS.decode(data) if data else Floor()
