"""Who an agent is: its secret keys, and the card that shows their public halves to others."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct
from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from ..addresses import check_name, is_name
from ..errors import ServiceConfigError
from ..kernel.bounded import BoundedMap
from .hashing import digest, domain, format_id

SEED_SIZE = 32
NAME_SIZE = 32
SIGNATURE_SIZE = 64
_CLAIM_SIZE = NAME_SIZE + 32 + 32
_MAX_REMEMBERED = 4096  # bytes of a signed message
_CARD = domain("card")
_WRAP = domain("wrap")
_CONVERSATION = domain("conversation")
_FINGERPRINT = domain("fingerprint")


class Fault(Exception):
    """A peer's bytes are wrong. It is caught and reported, and never raised to the host.

    `detail` quotes nothing that a peer wrote, since no firewall stands between it and `status`.
    """

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail


def pack_name(name: str) -> bytes:
    return name.encode().ljust(NAME_SIZE, b"\0")


def unpack_name(field: bytes) -> str:
    return field.rstrip(b"\0").decode("latin-1")


def format_fingerprint(short_hash: bytes) -> str:
    return short_hash.hex("-", 2)


class Card(Struct, frozen=True):
    """An agent's public identity: its name, its signing key and its key for encryption.

    It is signed by that signing key, so the router cannot mix one agent's keys with another's.
    """

    name: str
    encoded: bytes

    @classmethod
    def stored(cls, encoded: bytes) -> "Card":
        """A card that was checked before it was stored."""
        return cls(unpack_name(encoded[:NAME_SIZE]), encoded)

    @classmethod
    def checked(cls, encoded: bytes) -> "Card":
        """A card from outside. Raises a `Fault` unless it is sound and signed by its own key."""
        card = cls.stored(encoded)
        if len(encoded) != _CLAIM_SIZE + SIGNATURE_SIZE or not is_name(card.name):
            raise Fault("card-invalid", "a card is malformed")
        # libsodium refuses low-order points here, and in the multiplication below.
        if not card.signed(_CARD + card.claim, encoded[_CLAIM_SIZE:]):
            raise Fault("card-invalid", f"the card of {card.name} has a wrong signature")
        try:
            sodium.crypto_scalarmult(bytes(32), card.exchange_key)
        except CryptoError:
            raise Fault("card-invalid", f"the card of {card.name} has a low-order key") from None
        return card

    @property
    def claim(self) -> bytes:
        return self.encoded[:_CLAIM_SIZE]

    @property
    def signing_key(self) -> bytes:
        return self.encoded[NAME_SIZE : NAME_SIZE + 32]

    @property
    def exchange_key(self) -> bytes:
        return self.encoded[NAME_SIZE + 32 : _CLAIM_SIZE]

    @property
    def agent_id(self) -> str:
        return format_id("agt", self.signing_key)

    @property
    def short_hash(self) -> bytes:
        return digest(_FINGERPRINT, self.encoded)[:16]

    @property
    def fingerprint(self) -> str:
        """The short hash as people compare it: eight groups of four hexadecimal digits."""
        return format_fingerprint(self.short_hash)

    def signed(self, message: bytes, signature: bytes) -> bool:
        if len(signature) != SIGNATURE_SIZE:
            return False
        check = _remembered if len(message) <= _MAX_REMEMBERED else _is_genuine
        return check(signature + message, self.signing_key)


def _is_genuine(signed: bytes, key: bytes) -> bool:
    try:
        sodium.crypto_sign_open(signed, key)
    except CryptoError:
        return False
    return True


# The agents of one process, and a router among them, check the same signatures at much the same
# time. That is the dearest step in taking a post, so they share their verdicts.
_remembered = lru_cache(maxsize=512)(_is_genuine)


class Identity:
    """Our own keys and card, which all follow from the agent's name and its 32 secret bytes.

    An agent whose name was reissued keeps its `former` secrets, oldest first, to read its history.
    """

    def __init__(self, name: str, seed: bytes, former: Sequence[bytes] = ()) -> None:
        check_name(name)
        if len(seed) != SEED_SIZE:
            raise ServiceConfigError(f"an agent's secret must be {SEED_SIZE} bytes")
        public, self._signing = sodium.crypto_sign_seed_keypair(digest(domain("sign"), seed))
        self._exchange = digest(domain("exchange"), seed)
        self._wrapping_keys: BoundedMap[tuple[bytes, bytes], bytes] = BoundedMap(2048)
        self.former = [Identity(name, each) for each in former]
        # Delivery tokens must stay valid when the key changes.
        self.token_key = digest(domain("token"), former[0] if former else seed)
        self.memo_key = digest(domain("memo"), seed)
        claim = pack_name(name) + public + sodium.crypto_scalarmult_base(self._exchange)
        self.name = name
        self.card = Card(name, claim + self.sign(_CARD + claim))

    @property
    def first(self) -> "Identity":
        return self.former[0] if self.former else self

    def with_card(self, card: Card) -> "Identity | None":
        """The identity, present or former, that has this card."""
        return next((each for each in (self, *self.former) if each.card == card), None)

    def sign(self, message: bytes) -> bytes:
        return sodium.crypto_sign(message, self._signing)[:SIGNATURE_SIZE]

    def wrapping_key(self, author: Card, reader: Card) -> bytes:
        """The key under which `author` wraps for `reader`. We must be one of the two.

        The cards are part of it so that an agent who claims another's X25519 key cannot pass
        that agent's wrap off as its own.
        """
        cards = author.encoded, reader.encoded
        if key := self._wrapping_keys.get(cards):
            return key
        peer = reader if author.name == self.name else author
        shared = sodium.crypto_scalarmult(self._exchange, peer.exchange_key)
        key, for_replies = (digest(_WRAP, shared, *each) for each in (cards, cards[::-1]))
        self._wrapping_keys.put(cards[::-1], for_replies)
        self._wrapping_keys.put(cards, key)
        return key


def conversation_id(cards: Iterable[Card]) -> bytes:
    """The id of the conversation among these members, given in ASCII order of their names."""
    return digest(_CONVERSATION, *(card.claim for card in cards))
