"""The registration receipts with which this agent brings names back to a restored router.

It shows its own in every `hello`, so it comes back by itself. It also keeps one for each peer,
because the messages that it must send again may be for a peer who is away, and whose name the
backup lacks.
"""

from collections.abc import Sequence
from contextlib import suppress

from ..errors import ServiceRpcError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..limits import MAX_MEMBERS
from ..link.messages import Empty, Names, Welcome
from ..link.receipts import Claim, Claims
from ..posts.identity import Card
from ..schema.receipts import RECEIPTS, WANTED_RECEIPTS, HeldReceipt
from .uplink import Uplink


class Receipts:
    """Keeps the receipts. `registered` is the one that our `card` was given when it registered."""

    def __init__(
        self, kernel: Kernel, journal: Journal, uplink: Uplink, card: Card, registered: bytes | None
    ) -> None:
        self._kernel = kernel
        self._journal = journal
        self._uplink = uplink
        self._card = card
        self._wanted = True  # whether `WANTED_RECEIPTS` may have rows
        uplink.claim = Claim(card.encoded, registered) if registered else None
        uplink.on_welcome.append(self._on_welcome)

    def load(self) -> Steps[None]:
        held = yield from self._journal.get(RECEIPTS, self._card.name.encode())
        if held and held.card == self._card.encoded:
            self._uplink.claim = Claim(held.card, held.receipt)

    def want(self, name: str) -> None:
        """Call this in the step that learns of a peer's card."""
        self._journal.put(WANTED_RECEIPTS, name.encode(), True)
        self._wanted = True
        self._kernel.wake(self._uplink)

    def run(self) -> Steps[None]:
        """The task that asks for the wanted receipts, whenever a router is there that has them."""
        uplink = self._uplink
        while True:
            yield from self._kernel.until(
                lambda: self._wanted and uplink.online and "receipts" in uplink.served, uplink
            )
            rows, self._wanted = yield from self._journal.scan(WANTED_RECEIPTS, limit=MAX_MEMBERS)
            try:
                if rows:
                    yield from self._fetch([key.decode() for key, _ in rows])
            except ServiceRpcError:
                self._wanted = True

    def reinstate(self, cards: Sequence[Card]) -> Steps[None]:
        """Ask the router to give these peers their names back, if it lacks them."""
        receipts = []
        for card in cards:
            if held := (yield from self._journal.get(RECEIPTS, card.name.encode())):
                receipts.append(held)
        yield from self._show(receipts)

    def _fetch(self, names: list[str]) -> Steps[None]:
        reply = yield from self._uplink.request(
            "receipts", Names(names), Claims, None, needs="receipts"
        )
        claims = {Card.stored(claim.card).name: claim for claim in reply.claims}
        for name in names:
            self._journal.delete(WANTED_RECEIPTS, name.encode())
            if claim := claims.get(name):
                self._journal.put(RECEIPTS, name.encode(), HeldReceipt(claim.card, claim.receipt))

    def _reinstate_all(self) -> Steps[None]:
        """Bring back every peer, for whatever we send next and before registration is reopened."""
        session, start, more = self._uplink.session, b"", True
        while more and session == self._uplink.session:
            rows, more = yield from self._journal.scan(RECEIPTS, start, limit=MAX_MEMBERS)
            yield from self._show([held for _, held in rows])
            start = rows[-1][0] + b"\0" if rows else start

    def _show(self, receipts: Sequence[HeldReceipt]) -> Steps[None]:
        claims = [Claim(each.card, each.receipt) for each in receipts]
        if claims := [claim for claim in claims if claim.card != self._card.encoded]:
            with suppress(ServiceRpcError):  # a post that needs them is rejected
                yield from self._uplink.request(
                    "reinstate", Claims(claims), Empty, None, needs="receipts"
                )

    def _on_welcome(self, welcome: Welcome) -> None:
        if welcome.breaks:
            self._kernel.spawn(self._reinstate_all())
        if receipt := welcome.receipt:
            card = self._card
            self._uplink.claim = Claim(card.encoded, receipt)
            self._journal.put(RECEIPTS, card.name.encode(), HeldReceipt(card.encoded, receipt))
            self._journal.sync()
