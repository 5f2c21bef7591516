"""What a router and an endpoint store about keys that have been revoked or replaced.

These tables are a stored format, like those in `schema.router` and `schema.endpoint`. They are all
empty until an operator first revokes or reissues a key.
"""

from msgspec import Struct

from ..kernel.tables import Table
from ..posts.identity import Card
from ..posts.key_change import KeyChange
from ..posts.post import Head
from .endpoint import QueuedEnding, QueuedPost

# At a router.


class LoggedChange(Struct, frozen=True, array_like=True):
    """A change in the router's log of them. Its `hash` covers all the changes up to it."""

    change: KeyChange
    hash: bytes


class RevokedKeys(Struct, frozen=True, array_like=True):
    """A name's revoked cards, oldest first, and the time `since` which it has no key, if so."""

    cards: tuple[bytes, ...] = ()
    since: int | None = None

    def include(self, card: Card) -> bool:
        """It goes by the signing key, with which a thief could make any number of cards."""
        return any(Card.stored(each).signing_key == card.signing_key for each in self.cards)


class ReissueCode(Struct, frozen=True, array_like=True):
    """The hash of the code that claims a name for a new key, and the time when it expires."""

    hash: bytes
    expires: int


REVOKED = Table("revoked", RevokedKeys)  # by name
KEY_LOG = Table("key-log", LoggedChange)  # by number, from 1
KEY_LOG_END = Table("key-log-end", Head)
REISSUE_CODES = Table("reissue", ReissueCode)  # by name

# At an endpoint.


class LaterCards(Struct, frozen=True, array_like=True):
    """A peer's cards after the first: the one that is `pinned` now, and one that is `offered`.

    An offered card is only the router's word, until the owner trusts it.
    """

    pinned: bytes | None = None
    offered: bytes | None = None


class CardState(Struct, frozen=True, array_like=True):
    """What is known of one card, beyond whether it is pinned."""

    revoked: bool = False  # on the router's word
    retired: bool = False  # the owner once trusted it, and its posts are refused from now on
    held: int = 0  # how many of its items wait for the owner's trust
    added: int = 0  # how many ever have


class HeldItem(Struct, frozen=True):
    """What the host may not see until its owner has trusted all these `cards`."""

    entry: QueuedPost | QueuedEnding
    cards: list[bytes]


KEY_LOG_TAKEN = Table("key-log-taken", Head)  # how far we have read the router's log of changes
LATER_CARDS = Table("card-later", LaterCards)  # by name
CARD_STATES = Table("card-state", CardState)  # by padded name and fingerprint
HELD_ITEMS = Table("card-held", HeldItem, json=True)  # by padded name, fingerprint and number
AWAITING_TRUST = Table("card-awaited", bool)  # the names with an offered card or a held item
# The conversations at an address, other than that of its members' first cards, by that one's id.
LATER_CONVERSATIONS = Table("members-later", list[bytes])
