"""Closing a store to the routers of the first release.

A router's store stays in format 1, which those routers can share, until it holds something that
they would ignore and so undo: a revocation, a restore, a deletion or a limit. The transaction that
first writes such a thing also raises the format. The mark then stops an old router from starting.
One that is running does not read the mark again, but each of its transactions reads the clock's
row, and so that is written in a way that it cannot decode.
"""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from msgspec import Struct, structs

from ..contract import Changes
from ..schema.migration import MARK
from ..schema.router import CLOCK
from .use import read_clock

FORMAT_KEYS = (MARK.prefix, CLOCK.prefix)


def raise_format(found: Mapping[bytes, bytes], changes: MutableMapping[bytes, Any]) -> None:
    """Add what makes the store format 2, if it is not yet, to a transaction's `changes`.

    The transaction must have read `FORMAT_KEYS`. If it changes the clock too, it does that first.
    """
    mark = MARK.decode(found[MARK.prefix])
    if mark.format < 2:
        changes[MARK.prefix] = MARK.encode(structs.replace(mark, format=2))
    clock = read_clock(changes if CLOCK.prefix in changes else found)
    if not clock.exclusive:
        changes[CLOCK.prefix] = CLOCK.encode(structs.replace(clock, exclusive=True))


class RaiseFormat(Struct, frozen=True):
    """A transaction that does nothing but raise the format."""

    def keys(self) -> Sequence[bytes]:
        return FORMAT_KEYS

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, None]:
        changes: dict[bytes, bytes] = {}
        raise_format(found, changes)
        return changes, None
