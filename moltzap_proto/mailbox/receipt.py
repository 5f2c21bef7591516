"""What is remembered of an accepted send, from which its result can be given again."""

from msgspec import Struct

from ..posts.hashing import spell
from ..posts.post import Draft, Sealed
from ..values import Guidance
from .conversations import post_key


class Receipt(Struct, frozen=True, array_like=True):
    """`last_post` is the `post_key` of the send's last post: posts are certified in order."""

    to: str
    last_post: bytes
    post_id: str | None
    operation_id: str | None = None
    late_after: int | None = None
    guidance: Guidance | None = None

    @property
    def last_id(self) -> bytes:
        return self.last_post[-32:]

    @classmethod
    def of(
        cls, to: str, draft: Draft, sealed: Sealed, operation_id: str | None = None
    ) -> "Receipt":
        key = post_key(draft.conversation, draft.seen, sealed.id)
        return cls(to, key, spell("pst", sealed.id), operation_id)
