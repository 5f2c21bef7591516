"""Peers' cards, which hold the public keys that posts are sealed for and checked against.

The first card that the router shows for a name is pinned: stored, and trusted from then on. So a
router can lie about an agent only before the first contact with it. It can say later that a key is
revoked, and offer another, but only the agent's owner can pin that one; see `endpoint.trust`.
"""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Literal, TypeAlias

from ..addresses import agent_address
from ..errors import SendError
from ..kernel.bounded import BoundedMap
from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import END, damaged
from ..link import messages
from ..posts.identity import NAME_SIZE, Card, Fault, Identity, pack_name
from ..schema.endpoint import CARDS
from ..schema.keys import (
    AWAITING_TRUST,
    CARD_STATES,
    HELD_ITEMS,
    LATER_CARDS,
    CardState,
    LaterCards,
)
from ..values import Problem
from .problems import Problems
from .receipts import Receipts
from .uplink import Uplink

Obstacle: TypeAlias = Literal["key-revoked", "key-changed"]

_LISTED = 20  # names in `status`


class Trust(Enum):
    """What becomes of a new post by some card."""

    PINNED = auto()  # it is delivered
    UNCONFIRMED = auto()  # it is held, since the owner has not trusted the card
    RETIRED = auto()  # it is refused, since the owner has gone on to a later card


class Contacts:
    """The pinned cards, the look-ups that add to them, and what is known of other cards."""

    def __init__(
        self, journal: Journal, uplink: Uplink, problems: Problems, me: Identity, receipts: Receipts
    ) -> None:
        self._receipts = receipts
        self._journal = journal
        self._uplink = uplink
        self._problems = problems
        self._me = me
        self.own_name = me.name
        self._first: BoundedMap[str, Card] = BoundedMap(1024)
        self._later: BoundedMap[str, LaterCards] = BoundedMap(1024)
        self._states: BoundedMap[bytes, CardState] = BoundedMap(1024)
        self.any_changed = False  # until a key changes, which is rare, no row about that is read
        self.behind = False  # whether the router has told of changes that we have yet to read

    def load(self) -> Steps[None]:
        rows, _ = yield from self._journal.scan(CARD_STATES, limit=1)
        self.any_changed = bool(rows)

    def first(self, name: str) -> Steps[Card | None]:
        """The card that was pinned at the first contact, which is kept for good."""
        card = self._me.first.card if name == self._me.name else self._first.get(name)
        if card is None and (encoded := (yield from self._journal.get(CARDS, name.encode()))):
            card = Card.stored(encoded)
            self._first.put(name, card)
        return card

    def pinned(self, name: str) -> Steps[Card | None]:
        if name == self._me.name:
            return self._me.card
        later = self.any_changed and (yield from self.later(name)).pinned
        return Card.stored(later) if later else (yield from self.first(name))

    def require(self, name: str) -> Steps[Card]:
        """The pinned card of a member of a conversation that we trust."""
        return _required(name, (yield from self.pinned(name)))

    def require_first(self, name: str) -> Steps[Card]:
        return _required(name, (yield from self.first(name)))

    def known(self, names: Iterable[str]) -> Steps[dict[str, Card]]:
        """The pinned cards among these names, in the order given."""
        cards = {}
        for name in names:
            if card := (yield from self.pinned(name)):
                cards[name] = card
        return cards

    def resolve(self, names: tuple[str, ...], until: float) -> Steps[dict[str, Card]]:
        """Like `known`, after asking the router for the cards that we lack."""
        cards = yield from self.known(names)
        missing = [name for name in names if name not in cards]
        if not missing:
            return cards
        found = yield from self._uplink.request(
            "lookup", messages.Names(missing), messages.Cards, until
        )
        for encoded in found.cards:
            try:
                if Card.stored(encoded).name in missing:
                    yield from self.meet(encoded)
            except Fault as fault:
                self._problems.report(fault.kind, fault.detail)
        return (yield from self.known(names))

    def meet(self, encoded: bytes) -> Steps[None]:
        """Pin a card if its name has none yet. Raises a `Fault` if the card is invalid."""
        first = yield from self.first(Card.stored(encoded).name)
        if first and first.encoded == encoded:
            return
        card = Card.checked(encoded)
        if first is None:
            self._first.put(card.name, card)
            self._journal.put(CARDS, card.name.encode(), encoded)
            self._receipts.want(card.name)
            self._journal.sync()
            if (yield from self.offered(card.name)):  # we meet it under a key that it has left
                self._journal.put(AWAITING_TRUST, card.name.encode(), True)

    def is_own(self, card: Card) -> bool:
        return self._me.with_card(card) is not None

    def trust_in(self, card: Card) -> Steps[Trust]:
        if card == (yield from self.pinned(card.name)):
            return Trust.PINNED
        if (yield from self.state(card)).retired:
            return Trust.RETIRED
        return Trust.PINNED if self.is_own(card) else Trust.UNCONFIRMED

    def obstacle(self, card: Card) -> Steps[Obstacle | None]:
        """Why nothing may be sealed for this card, if that is so."""
        if card == self._me.card:
            return None
        if card != (yield from self.pinned(card.name)) or (yield from self.offered(card.name)):
            return "key-changed"
        return "key-revoked" if (yield from self.state(card)).revoked else None

    def readers(self, cards: Iterable[Card]) -> Steps[list[Card]]:
        """The cards to seal a group's message for, with a stand-in for each that has an obstacle.

        The router wants a wrap for every member of a new conversation, and members show it who
        they are by those. The stand-in has our own keys, so only we could open its wrap.
        """
        readers = []
        for card in cards:
            if self.any_changed and (yield from self.obstacle(card)):
                card = Card(card.name, pack_name(card.name) + self._me.card.encoded[NAME_SIZE:])
            readers.append(card)
        return readers

    def was_replaced(self, name: str) -> Steps[bool]:
        """Whether the name is known to have had another key than the one that is pinned."""
        start, pinned = pack_name(name), (yield from self.pinned(name))
        rows, _ = yield from self._journal.scan(CARD_STATES, start, start + END, limit=_LISTED)
        own = pinned and card_key(pinned)
        return any((state.revoked or state.retired) and key != own for key, state in rows)

    def awaiting_trust(self) -> Steps[list[Problem]]:
        """What `status` shows for as long as the owner has a key to decide on."""
        if not self.any_changed:
            return []
        rows, _ = yield from self._journal.scan(AWAITING_TRUST, limit=_LISTED)
        problems = []
        for name in (key.decode() for key, _ in rows):
            if (yield from self.offered(name)):
                problems.append(Problem("key-changed", changed_key(name)))
            elif (yield from self._holds_posts_of(name)):
                detail = f"posts by another key of {name} are held; see: moltzap trust {name}"
                problems.append(Problem("posts-held", detail))
        return problems

    def _holds_posts_of(self, name: str) -> Steps[bool]:
        start = pack_name(name)
        return bool((yield from self._journal.scan(HELD_ITEMS, start, start + END, limit=1))[0])

    def offered(self, name: str) -> Steps[Card | None]:
        """The card that the router gives as the name's new one, until the owner trusts it."""
        encoded = (yield from self.later(name)).offered
        if not encoded or (card := Card.stored(encoded)) == (yield from self.pinned(name)):
            return None
        state = yield from self.state(card)
        return None if state.revoked or state.retired else card

    def later(self, name: str) -> Steps[LaterCards]:
        row = self._later.get(name) if self.any_changed else LaterCards()
        if row is None:
            row = (yield from self._journal.get(LATER_CARDS, name.encode())) or LaterCards()
            self._later.put(name, row)
        return row

    def set_later(self, name: str, row: LaterCards) -> None:
        """Call it in a step that also gives one of the name's cards a state."""
        self._journal.put(LATER_CARDS, name.encode(), row)
        self._receipts.want(name)
        self._later.put(name, row)

    def state(self, card: Card) -> Steps[CardState]:
        row = self._states.get(card.encoded) if self.any_changed else CardState()
        if row is None:
            row = (yield from self._journal.get(CARD_STATES, card_key(card))) or CardState()
            self._states.put(card.encoded, row)
        return row

    def set_state(self, card: Card, row: CardState) -> None:
        self.any_changed = True
        self._journal.put(CARD_STATES, card_key(card), row)
        self._states.put(card.encoded, row)


def changed_key(name: str) -> str:
    return (
        f"{agent_address(name)} has a new key. Nothing is sent to it, and its posts are held, "
        f"until this agent's owner runs: moltzap trust {name}"
    )


def explain(name: str, obstacle: Obstacle) -> str:
    if obstacle == "key-changed":
        return changed_key(name)
    return f"the router's operator has revoked the key of {agent_address(name)}"


def refusal_for(name: str, obstacle: Obstacle) -> SendError:
    return SendError(obstacle, explain(name, obstacle))


def card_key(card: Card) -> bytes:
    """A card's key in `CARD_STATES`, and the start of its keys in `HELD_ITEMS`."""
    return pack_name(card.name) + card.short_hash


def _required(name: str, card: Card | None) -> Card:
    if card is None:
        raise damaged(f"the card of {name} is missing")
    return card
