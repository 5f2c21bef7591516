"""What an endpoint stores about breaks in its feed. Its other tables are in `schema.endpoint`.

After a restore, the router gives out a conversation's sequence numbers a second time. The records
that it has lost are still our history, so `RECORDS` and `MESSAGES` are keyed by a record's *place*:
its sequence number, with the number of its *era* in the bits above. Places only ever rise. Until a
conversation meets a break it is in era 0, and a place is just a sequence number.
"""

from msgspec import Struct

from ..kernel.tables import Table
from ..posts.post import Head
from ..posts.record import BreakHead

ERA_SHIFT = 48
MAX_ERAS = 2**15


class Era(Struct, frozen=True, array_like=True):
    """A stretch of a conversation's chain that a break has begun. The first in `ERAS` is era 1.

    Its records follow the head `after`. The chain up to the sequence number `held` is that of the
    earlier eras, and any records from there to `after` were missed. The era before it `ended` at
    that head, and whatever it had beyond `held` is lost to the router.
    """

    after: Head
    held: int
    ended: Head


class PassedMark(Struct, frozen=True, array_like=True):
    """A restore that this agent has been through, and the latest `stamp` in its backup.

    It is `abandoned` once a later restore has gone back to a backup that does not have this mark.
    """

    id: bytes
    stamp: int
    abandoned: bool = False


class Resend(Struct, frozen=True, array_like=True):
    """A message of ours that must go out again, and whose very first post had the id `first`.

    That post is the record at `place` in `conversation`, or else the `post` that was in the outbox.
    `sealed` is the post that carries it now, which stands only in the round `sealed_in`.
    """

    first: bytes
    conversation: bytes
    members: tuple[str, ...]
    place: int = 0
    post: bytes | None = None
    sealed: bytes | None = None
    sealed_in: int = 0


class ResendCounts(Struct, array_like=True):
    """How many messages wait to be sent again. Each break that adds some begins a new `round`."""

    round: int = 0
    waiting: int = 0


ERAS = Table("eras", list[Era])  # by conversation
PASSED_MARKS = Table("marks", list[PassedMark])  # oldest first
ANNOUNCED_MARKS = Table("mark-announced", bytes)  # the last that we have named, by conversation
BREAK_HEADS = Table("break-head", BreakHead)  # of a break whose last page is to come
# The stamp of the latest post by one of our keys that this store did not make.
LAST_FOREIGN_POST = Table("foreign-post", int)
RESENDS = Table("resend", Resend)  # in the order in which they are to go
RESEND_KEYS = Table("resend-key", bytes)  # each one's key in `RESENDS`, by its first post's id
RESEND_COUNTS = Table("resend-counts", ResendCounts)
