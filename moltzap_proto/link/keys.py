"""The messages by which an agent reads the router's log of revoked and replaced keys."""

from typing import Annotated

from msgspec import Meta

from ..posts.key_change import KeyChange
from ..posts.post import NO_HASH
from ..values import Value
from .messages import Position

MAX_CHANGES = 256
KEY_REVOKED = "key-revoked"  # why a `hello` is refused, or a post to such a key rejected


class ReadKeyLog(Value, frozen=True):
    """The parameters of `keys`: how many changes the agent has taken, and the last one's hash."""

    after: Position = 0
    hash: bytes = NO_HASH


class KeyLogPage(Value, frozen=True):
    """The result of `keys`. It begins `anew` if the agent's place is not in the log."""

    changes: Annotated[list[KeyChange], Meta(max_length=MAX_CHANGES)]
    anew: bool = False
    more: bool = False
