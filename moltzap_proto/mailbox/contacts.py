"""Peers' cards, which hold the public keys that posts are sealed for and checked against.

The first card that the router shows for a name is pinned: stored, and never replaced. So a router
can lie about an agent only before the first contact with it.
"""

from collections.abc import Iterable

from ..kernel.bounded import BoundedMap
from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import damaged
from ..link import messages
from ..posts.identity import Card, Fault
from ..schema.endpoint import CARDS
from .problems import Problems
from .uplink import Uplink


class Contacts:
    """The pinned cards, and the look-ups that add to them."""

    def __init__(self, journal: Journal, uplink: Uplink, problems: Problems, own: Card) -> None:
        self._journal = journal
        self._uplink = uplink
        self._problems = problems
        self._own = own
        self._cache: BoundedMap[str, Card] = BoundedMap(1024)

    def pinned(self, name: str) -> Steps[Card | None]:
        card = self._own if name == self._own.name else self._cache.get(name)
        if card is None and (encoded := (yield from self._journal.get(CARDS, name.encode()))):
            card = Card.stored(encoded)
            self._cache.put(name, card)
        return card

    def require(self, name: str) -> Steps[Card]:
        """The card of a member of a conversation that we trust."""
        card = yield from self.pinned(name)
        if card is None:
            raise damaged(f"the card of {name} is missing")
        return card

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
                    yield from self.pin(encoded)
            except Fault as fault:
                self._problems.report(fault.kind, fault.detail)
        return (yield from self.known(names))

    def pin(self, encoded: bytes) -> Steps[None]:
        """Trust a card from now on, unless it is invalid or its name already has another."""
        claimed = Card.stored(encoded)
        pinned = yield from self.pinned(claimed.name)
        if pinned is None:
            self._cache.put(claimed.name, Card.checked(encoded))
            self._journal.put(CARDS, claimed.name.encode(), encoded)
            self._journal.sync()
        elif pinned != claimed:
            detail = f"the router shows a new key for {pinned.name}; the pinned one stays"
            raise Fault("card-changed", detail)
