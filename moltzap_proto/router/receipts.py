"""Registration receipts, with which names come back to a store that was restored without them.

A receipt says that a card was registered, and how many keys its name had had before it. It is
signed with a secret that the store has held from the start, so any backup can check it. It is no
secret itself: all it can do is give a name back to the card that had it. So peers hold it too, and
can put back a name that their posts need while its owner is away.

After a restore registration is *closed*, and only receipts claim names. Otherwise whoever came
first could take a name that the backup lacks.
"""

import hmac
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from ..contract import Changes, Load, Loaded
from ..kernel.kernel import Steps
from ..link.messages import Refusal
from ..link.receipts import Claim
from ..posts.hashing import domain
from ..posts.identity import Card
from ..posts.key_change import KeyChange
from ..schema.keys import REVOKED, RevokedKeys
from ..schema.receipts import KEYS_LOST, KEYS_SETTLED, RECEIPT_SECRET, REGISTRATION_CLOSED
from ..schema.router import CARDS
from .key_log import change_key, change_keys
from .keys import revoked_refusal
from .log import read

_RECEIPT = domain("receipt")
_RANK_SIZE = 4


def make_receipt(secret: bytes, card: bytes, rank: int) -> bytes:
    """The receipt for a card whose name had had `rank` other keys before it."""
    head = rank.to_bytes(_RANK_SIZE)
    return head + hmac.digest(secret, _RECEIPT + head + card, "sha256")


def receipt_keys(name: str) -> list[bytes]:
    """The rows that `claim_of` needs to have been read."""
    tables = (CARDS, REVOKED, KEYS_LOST)
    return [RECEIPT_SECRET.prefix, *(table.prefix + name.encode() for table in tables)]


def claim_of(found: Mapping[bytes, bytes], name: str) -> Claim | None:
    """A name's card with its receipt, unless it has none or that is revoked."""
    secret, card = read(found, RECEIPT_SECRET, b"", b""), read(found, CARDS, name.encode(), b"")
    if not (secret and card) or _revoked(found, name).include(Card.stored(card)):
        return None
    return Claim(card, make_receipt(secret, card, _rank(found, Card.stored(card))))


def receipt_for(found: Mapping[bytes, bytes], card: Card) -> bytes | None:
    """This card's receipt, if it holds its name."""
    claim = claim_of(found, card.name)
    return claim.receipt if claim and claim.card == card.encoded else None


def read_claims(names: Sequence[str]) -> Steps[list[Claim]]:
    """The claims of those of these names that have one."""
    loaded: Loaded = yield Load(list({key: 0 for name in names for key in receipt_keys(name)}))
    found = dict(loaded.rows)
    return [claim for name in dict.fromkeys(names) if (claim := claim_of(found, name))]


class Reinstated(Struct, frozen=True):
    """The names that have `returned`, those of them that had an earlier key, and the refusals."""

    returned: list[str]
    rekeyed: list[str]
    refusals: list[Refusal]


class Reinstate(Struct, frozen=True):
    """Give names back to the cards of these claims, at the router's `time`."""

    claims: Sequence[Claim]
    time: int

    def keys(self) -> Sequence[bytes]:
        keys = [REGISTRATION_CLOSED.prefix]
        for claim in self.claims:
            name = Card.stored(claim.card).name
            keys += [*receipt_keys(name), *change_keys(name), KEYS_SETTLED.prefix + name.encode()]
        return list(dict.fromkeys(keys))

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Reinstated]:
        changes: dict[bytes, Any] = {}
        rows = ChainMap(changes, dict(found))  # each claim sees what the earlier ones did
        outcome = Reinstated([], [], [])
        for claim in self.claims:
            card = Card.stored(claim.card)
            try:
                if made := self._reinstate(rows, card, claim.receipt):
                    outcome.returned.append(card.name)
                    if CARDS.prefix + card.name.encode() in rows:
                        outcome.rekeyed.append(card.name)
                    changes.update(made)
            except Refusal as refusal:
                outcome.refusals.append(refusal)
        return changes, outcome

    def _reinstate(self, rows: Mapping[bytes, bytes], card: Card, receipt: bytes) -> Changes:
        secret, rank = read(rows, RECEIPT_SECRET, b"", b""), int.from_bytes(receipt[:_RANK_SIZE])
        if REGISTRATION_CLOSED.prefix not in rows:
            detail = (
                "the router does not know this key, so its store has gone back; its operator must "
                "mark that as a restore, as the page on backups describes"
            )
            raise Refusal("not-registered", detail)
        genuine = secret and make_receipt(secret, card.encoded, rank)
        if not (genuine and hmac.compare_digest(receipt, genuine)):
            detail = (
                "the router's store was restored without this key, and cannot check its receipt; "
                "register again when its operator has reopened registration"
            )
            raise Refusal("not-registered", detail)
        name, revoked = card.name.encode(), _revoked(rows, card.name)
        holder = read(rows, CARDS, name, b"")
        if revoked.include(card):
            raise revoked_refusal(card.name, version=2)
        if holder == card.encoded:
            return {}
        changes: dict[bytes, bytes | None] = {CARDS.prefix + name: CARDS.encode(card.encoded)}
        earlier = len(revoked.cards)
        if holder:
            # A leaked backup can make any receipt, so a key is replaced only while this is closed.
            closed = read(rows, REGISTRATION_CLOSED, b"", False)
            settled = KEYS_SETTLED.prefix + name in rows
            if settled or not closed or rank <= _rank(rows, Card.stored(holder)):
                detail = (
                    f"since the router's store was restored, {card.name} belongs to another key; "
                    "if the name is yours, get a reissue code from the router's operator"
                )
                raise Refusal("not-registered", detail)
            changes = dict(change_key(rows, KeyChange(holder, card.encoded), self.time))
            earlier += not revoked.include(Card.stored(holder))
        if rank > earlier:
            changes[KEYS_LOST.prefix + name] = KEYS_LOST.encode(rank - earlier)
        return changes


def _revoked(found: Mapping[bytes, bytes], name: str) -> RevokedKeys:
    return read(found, REVOKED, name.encode(), RevokedKeys())


def _rank(found: Mapping[bytes, bytes], holder: Card) -> int:
    """How many keys a name had before the card that holds it, which may be revoked itself."""
    revoked = _revoked(found, holder.name)
    known = len(revoked.cards) - revoked.include(holder)
    return known + read(found, KEYS_LOST, holder.name.encode(), 0)
