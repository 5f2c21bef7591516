"""Records: posts that the router has placed in their conversation's history.

Each record's hash covers the one before it. So two members who hold the same hash hold the same
history up to there, and the router cannot change the past without being noticed.
"""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from ..limits import MAX_MEMBERS
from .hashing import digest, domain
from .post import Head

_RECORD = domain("record")
MAX_TIME = 2**47  # the year 6429: every stamp can be a key and be printed as a date

Hash: TypeAlias = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Record(Struct, frozen=True, omit_defaults=True):
    """A post with its sequence number, the router's time `stamp`, and the chain's hash so far.

    The first record of a conversation also brings its members' `cards`.
    """

    conversation: bytes
    sequence: int
    stamp: int
    hash: bytes
    post: bytes
    cards: list[bytes] | None = None

    @property
    def size(self) -> int:
        """About how many bytes it takes up."""
        return len(self.post) + 160 * len(self.cards or ()) + 128


class BreakHead(Struct, frozen=True):
    """Where one conversation stands at a break, with the `cards` of its members."""

    conversation: Hash
    sequence: Annotated[int, Meta(ge=1, lt=2**47)]
    hash: Hash
    cards: Annotated[list[bytes], Meta(max_length=MAX_MEMBERS)]

    @property
    def size(self) -> int:
        """About how many bytes it takes up."""
        return 160 * len(self.cards) + 128


def next_head(previous: Head, stamp: int, post_id: bytes) -> Head:
    """Where a chain stands once this post has been added to it."""
    sequence = previous.sequence + 1
    hash = digest(_RECORD, previous.hash, sequence.to_bytes(8), stamp.to_bytes(8), post_id)
    return Head(sequence, hash)
