"""What an agent says about itself in public, signed so that the router can store but not alter it.

An agent has at most one statement of each kind: its capabilities, and its directory entry. Unlike a
post, a statement is not encrypted and is in no conversation: the router hands it to whoever asks.
"""

from typing import Annotated, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct

from .. import codec
from ..limits import KIB
from .hashing import domain
from .identity import Card, Fault, Identity, pack_name

T = TypeVar("T")

Kind: TypeAlias = Literal["capabilities", "entry"]
MAX_BODY = 2 * KIB
MAX_VERSION = 2**53  # the largest integer that every JSON library reads exactly
_STATEMENT = domain("statement")


class Statement(Struct, frozen=True):
    """One signed statement. Of two with the same name and kind, the higher `version` counts."""

    name: Annotated[str, Meta(max_length=32)]
    kind: Kind
    version: Annotated[int, Meta(ge=0, le=MAX_VERSION)]
    body: Annotated[bytes, Meta(max_length=MAX_BODY)]  # JSON, whose shape depends on the kind
    signature: bytes

    @classmethod
    def sign(
        cls, author: Identity, router_id: str, kind: Kind, version: int, content: object
    ) -> "Statement":
        body = codec.encode(content)
        signature = author.sign(_signed_bytes(author.card, router_id, kind, version, body))
        return cls(author.name, kind, version, body, signature)

    def verify(self, card: Card, router_id: str, kind: Kind) -> None:
        """Make sure that this card's owner made the statement, for this router and purpose."""
        signed = _signed_bytes(card, router_id, kind, self.version, self.body)
        if (self.name, self.kind) != (card.name, kind) or not card.signed(signed, self.signature):
            raise Fault("statement-invalid", f"a statement is not signed by {card.name}")

    def read(self, shape: type[T]) -> T:
        """The body. Fields that `shape` lacks are ignored, so later versions can add some."""
        try:
            codec.check_bounds(self.body, MAX_BODY)
            return codec.decode_as(self.body, shape)
        except codec.CodecError:
            raise Fault("statement-invalid", f"the {self.kind} statement is malformed") from None


def next_version(previous: int, router_time: int) -> int:
    """A version above every earlier one, even if the agent's store or the router's has lost some.

    A counter would start again after such a loss, and readers would keep the older statement. The
    router's time does not. The registration's statement, made before any time is known, has 0.
    """
    return min(max(previous + 1, router_time), MAX_VERSION)


def _signed_bytes(card: Card, router_id: str, kind: Kind, version: int, body: bytes) -> bytes:
    """The kind, card and router are signed too, so that it cannot be passed off as another's."""
    place = pack_name(kind) + card.encoded + router_id.encode()
    return _STATEMENT + place + version.to_bytes(8) + body
