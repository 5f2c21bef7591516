"""Keeping a wrong clock from deleting posts that are not old.

A router that deletes writes down the time at least once an hour. If it then finds that much more
than that has passed, either its clock has jumped or it was not running, and it cannot tell which.
So deletion stops, at every router of the store, until the operator says which it was.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from ..contract import Changes
from ..limits import DAY
from ..schema.trimming import DELETION_CLOCK, DeletionClock, Jump
from .log import read

LARGE_JUMP = DAY * 1000  # milliseconds


def cutoff(clock: DeletionClock, period: float | None) -> int:
    """The stamp before which a post is older than `period` seconds. With None, none ever is."""
    if period is None:
        return 0
    stamp = clock.time - int(period * 1000)
    return stamp - clock.mistaken.length if stamp < clock.mistaken.end else stamp


def _joined(earlier: Jump | None, later: Jump) -> Jump:
    """Two jumps as one. That can only make a post seem younger than it is."""
    return Jump(later.length + (earlier.length if earlier else 0), later.end)


def _advanced(clock: DeletionClock, time: int) -> DeletionClock:
    if time - clock.time > LARGE_JUMP:
        jump = _joined(clock.unconfirmed, Jump(time - clock.time, time))
        return structs.replace(clock, time=time, unconfirmed=jump)
    if clock.time - time > LARGE_JUMP:  # the clock was put right before it had stamped anything
        unconfirmed, mistaken = _undone(clock.unconfirmed, time), _undone(clock.mistaken, time)
        return DeletionClock(time, unconfirmed, mistaken or Jump())
    return structs.replace(clock, time=time)


def _undone(jump: Jump | None, time: int) -> Jump | None:
    """What is left of a jump once the time has gone back to this one."""
    if not jump or jump.end <= time:
        return jump
    left = jump.length - (jump.end - time)
    return Jump(left, time) if left > LARGE_JUMP else None


class NoteTime(Struct, frozen=True):
    """Write down the `time`, and any jump to it. Gives the new row.

    A store that has no row yet was last used at the time `last_used`, or never if that is 0.
    """

    time: int
    last_used: int

    def keys(self) -> Sequence[bytes]:
        return [DELETION_CLOCK.prefix]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, DeletionClock]:
        first = DeletionClock(self.last_used or self.time)
        clock = _advanced(read(found, DELETION_CLOCK, b"", first), self.time)
        return {DELETION_CLOCK.prefix: DELETION_CLOCK.encode(clock)}, clock


class ConfirmTime(Struct, frozen=True):
    """Let deletion go on at this `time`. Gives the jump that it waited for, if any."""

    time: int
    mistaken: bool

    def keys(self) -> Sequence[bytes]:
        return [DELETION_CLOCK.prefix]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Jump | None]:
        was = _advanced(read(found, DELETION_CLOCK, b"", DeletionClock(self.time)), self.time)
        if not (jump := was.unconfirmed):
            return {}, None
        mistaken = _joined(was.mistaken, jump) if self.mistaken else was.mistaken
        clock = DeletionClock(was.time, None, mistaken)
        return {DELETION_CLOCK.prefix: DELETION_CLOCK.encode(clock)}, jump
