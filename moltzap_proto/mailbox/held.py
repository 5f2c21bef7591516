"""What waits for the owner to trust a peer's new key.

A post by a card that is not pinned is verified, and counts in its operation like any other, so that
members agree on a result whenever each of them trusts the card. Only what the host would see is
held: the message, the request, or the result that has such a card's words in it.
"""

from collections.abc import Iterable

from msgspec import structs

from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..posts.identity import Card, pack_name
from ..schema.endpoint import QueuedEnding, QueuedPost
from ..schema.keys import AWAITING_TRUST, HELD_ITEMS, HeldItem
from .contacts import Contacts, Trust, card_key

_PAGE = 64


class Held:
    """A stored queue for each card, in the order of the feed."""

    def __init__(self, journal: Journal, contacts: Contacts) -> None:
        self._journal = journal
        self._contacts = contacts

    def keep(self, entry: QueuedPost | QueuedEnding, authors: Iterable[Card]) -> Steps[bool]:
        """Hold an entry if one of its authors is not trusted yet, and say whether one is not.

        It also waits behind a queue that is still being released, which it must not overtake.
        """
        if not self._contacts.any_changed:
            return False
        cards = list(authors)
        for index, card in enumerate(cards):
            state = yield from self._contacts.state(card)
            if state.held or (yield from self._contacts.trust_in(card)) is Trust.UNCONFIRMED:
                item = HeldItem(entry, [each.encoded for each in cards[index:]])
                self._journal.put(HELD_ITEMS, card_key(card) + number(state.added), item)
                counted = structs.replace(state, held=state.held + 1, added=state.added + 1)
                self._contacts.set_state(card, counted)
                self._journal.put(AWAITING_TRUST, card.name.encode(), True)
                return True
        return False

    def take(self, card: Card) -> Steps[list[QueuedPost | QueuedEnding]]:
        """Take some of a card's oldest entries out, and give those that wait for no other card."""
        start = card_key(card)
        rows, _ = yield from self._journal.scan(HELD_ITEMS, start, start + END, limit=_PAGE)
        state = yield from self._contacts.state(card)
        held = max(state.held - len(rows), 0) if rows else 0
        self._contacts.set_state(card, structs.replace(state, held=held))
        free = []
        for key, item in rows:
            self._journal.delete(HELD_ITEMS, key)
            if not (yield from self.keep(item.entry, map(Card.stored, item.cards[1:]))):
                free.append(item.entry)
        return free

    def cards(self, name: str) -> Steps[list[Card]]:
        """Those of a name's cards for which something is held, or the first few of them."""
        cards: list[Card] = []
        start, stop = pack_name(name), pack_name(name) + END
        while len(cards) < _PAGE:
            rows, _ = yield from self._journal.scan(HELD_ITEMS, start, stop, limit=1)
            if not rows:
                break
            cards.append(Card.stored(rows[0][1].cards[0]))
            start = card_key(cards[-1]) + END
        return cards
