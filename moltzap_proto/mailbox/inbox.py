"""The items that wait for the host, in order, until it acknowledges them.

Each item has a position, which gives its place in the order, and a token, by which the host names
it. An item that the host cannot handle can be parked: it is kept aside, and offered to nobody.
"""

import hashlib
import hmac
from collections.abc import Callable
from functools import partial

from msgspec import structs

from ..codec import excerpt
from ..contract import Notice
from ..errors import DeliveryAcknowledgeError
from ..kernel.bounded import BoundedMap
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import number
from ..posts.hashing import digest, domain, format_id
from ..schema.endpoint import (
    ATTEMPTS,
    DELIVERIES,
    DELIVERY_NUMBERS,
    INBOX_COUNTS,
    PARKED,
    PARKED_NUMBERS,
    Attempt,
    InboxCounts,
)
from ..values import Delivery, Guidance, InboundItem, address_of
from .rebuild import Rebuild

_SOURCE = domain("delivery")
_NAME_LENGTH = len("dlv_") + 20
_REMEMBERED = 1024
MAX_REASON = 1000  # characters


class Inbox:
    """The stored items. Its length is the number that are neither acknowledged nor parked.

    A task that wants an item waits on this object, which is woken when there may be one.
    """

    def __init__(
        self, kernel: Kernel, journal: Journal, token_key: bytes, rebuild: Rebuild
    ) -> None:
        self._rebuild = rebuild
        self._kernel = kernel
        self._journal = journal
        self._token_key = token_key
        self._counts = InboxCounts()
        # For each item that is not yet committed, by token: whether observers should hear of it.
        self._to_tell: dict[str, bool] = {}
        # The position and address of the newest items, by token, which spares reading them.
        self._newest: BoundedMap[str, tuple[int, str]] = BoundedMap(_REMEMBERED)
        self._untried_from = 0  # no item from this position on has a row in `ATTEMPTS`
        self.on_removed: Callable[[str, str], None] = lambda token, address: None
        self.is_held: Callable[[str], bool] = lambda token: False  # by a worker or an app

    def __len__(self) -> int:
        return self._counts.unread

    @property
    def parked(self) -> int:
        return self._counts.parked

    @property
    def next_position(self) -> int:
        return self._counts.added

    def load(self) -> Steps[None]:
        self._counts = (yield from self._journal.get(INBOX_COUNTS, b"")) or InboxCounts()
        self._untried_from = self._counts.added

    def add(self, source: str, item: InboundItem, guidance: Guidance | None = None) -> Delivery:
        """Add a new item. Its token comes from `source`, the id of its post or operation, so an
        item that is made again after a power cut has the token that the host already knows.
        """
        delivery = Delivery(self._token(source), item, guidance)
        self.restore(delivery)
        if self._rebuild.active:
            return delivery  # observers are told at its end, of the items that are left by then
        self._to_tell[delivery.delivery_token] = True
        self._journal.after_commit(partial(self._tell, delivery))
        return delivery

    def retract(self, source: str) -> Steps[None]:
        """Take back an item that the host need no longer see.

        One that a handler is at work on stays, so that its conversation still waits for that.
        """
        token = self._token(source)
        found = yield from self.find(token)
        if not found or self.is_held(token):
            return
        position, delivery = found
        attempt = yield from self._journal.get(ATTEMPTS, number(position))
        if not (attempt and attempt.running):  # as it is just after a restart, before it is held
            self._remove(token, position, address_of(delivery))
            if token in self._to_tell:
                self._to_tell[token] = False

    def restore(self, delivery: Delivery) -> None:
        """Put an item at the end of the inbox, without telling observers that it is new."""
        token, position = delivery.delivery_token, self._counts.added
        self._journal.keep(DELIVERIES, number(position), delivery)
        self._journal.put(DELIVERY_NUMBERS, token.encode(), position)
        self._newest.put(token, (position, address_of(delivery)))
        self._count(added=1, unread=1)
        self._kernel.wake(self)

    def find(self, token: str) -> Steps[tuple[int, Delivery] | None]:
        """An item and its position, or None if it has been acknowledged or parked."""
        name, seal = token[:_NAME_LENGTH], token[_NAME_LENGTH:]
        if not (token.isascii() and hmac.compare_digest(seal, self._seal(name))):
            detail = f"{excerpt(token)} is not a delivery token of this agent"
            raise DeliveryAcknowledgeError("unknown-token", detail)
        position = yield from self._journal.get(DELIVERY_NUMBERS, token.encode())
        if position is None:
            return None
        return position, (yield from self._journal.require(DELIVERIES, number(position)))

    def holds(self, token: str) -> Steps[bool]:
        """Whether an item is unread or parked."""
        for table in (DELIVERY_NUMBERS, PARKED_NUMBERS):
            if (yield from self._journal.get(table, token.encode())) is not None:
                return True
        return False

    def acknowledge(self, token: str) -> Steps[bool]:
        """Forget an item, parked or not. Returns whether it was still there."""
        if place := self._newest.get(token):
            self._remove(token, *place)
        elif found := (yield from self.find(token)):
            self._remove(token, found[0], address_of(found[1]))
        else:
            return (yield from self._take_parked(token)) is not None
        return True

    def set_attempt(self, position: int, attempt: Attempt) -> None:
        self._journal.keep(ATTEMPTS, number(position), attempt)
        self._untried_from = max(self._untried_from, position + 1)

    def next_attempt(self, position: int, delivery: Delivery) -> Delivery:
        delivery = structs.replace(delivery, attempt=delivery.attempt + 1)
        self._journal.keep(DELIVERIES, number(position), delivery)
        self._journal.after_commit(partial(self._kernel.emit, Notice("retried", delivery)))
        return delivery

    def park(self, position: int, delivery: Delivery, reason: str) -> None:
        reason = reason[:MAX_REASON].encode(errors="replace").decode()
        self._remove(delivery.delivery_token, position, address_of(delivery))
        self._journal.put(PARKED, number(position), structs.replace(delivery, parked=reason))
        self._journal.put(PARKED_NUMBERS, delivery.delivery_token.encode(), position)
        self._count(parked=1)
        self._journal.after_commit(partial(self._kernel.emit, Notice("parked", delivery)))
        self._journal.sync()

    def unpark(self, token: str) -> Steps[bool]:
        """Put a parked item at the end of the inbox, as new. Returns whether it was parked."""
        if (yield from self.find(token)) or not (delivery := (yield from self._take_parked(token))):
            return False
        self.restore(structs.replace(delivery, attempt=1, parked=None))
        self._journal.sync()
        return True

    def at(self, position: int) -> Steps[Delivery | None]:
        return self._journal.get(DELIVERIES, number(position))

    def first_from(self, position: int) -> Steps[tuple[int, Delivery | None]]:
        """The first item numbered `position` or more, or else the number that the next will get."""
        if position < self._counts.added and self._counts.unread:
            if delivery := (yield from self.at(position)):
                return position, delivery
            rows, _ = yield from self._journal.scan(DELIVERIES, number(position), limit=1)
            if rows:
                return int.from_bytes(rows[0][0]), rows[0][1]
        return self._counts.added, None

    def _remove(self, token: str, position: int, address: str) -> None:
        self._newest.pop(token)
        self._journal.delete(DELIVERIES, number(position))
        self._journal.delete(DELIVERY_NUMBERS, token.encode())
        if position < self._untried_from:
            self._journal.delete(ATTEMPTS, number(position))
        self._count(unread=-1)
        self.on_removed(token, address)

    def _take_parked(self, token: str) -> Steps[Delivery | None]:
        position = yield from self._journal.get(PARKED_NUMBERS, token.encode())
        if position is None:
            return None
        delivery = yield from self._journal.require(PARKED, number(position))
        self._journal.delete(PARKED, number(position))
        self._journal.delete(PARKED_NUMBERS, token.encode())
        self._count(parked=-1)
        return delivery

    def _tell(self, delivery: Delivery) -> None:
        if self._to_tell.pop(delivery.delivery_token, True):
            self._kernel.emit(Notice("delivery", delivery))

    def _token(self, source: str) -> str:
        name = format_id("dlv", digest(_SOURCE, source.encode())[:15])
        return name + self._seal(name)

    def _seal(self, name: str) -> str:
        """A token proves that it is ours, so an acknowledged one need not be remembered."""
        return hashlib.blake2s(name.encode(), key=self._token_key, digest_size=4).hexdigest()

    def _count(self, added: int = 0, unread: int = 0, parked: int = 0) -> None:
        self._counts.added += added
        self._counts.unread += unread
        self._counts.parked += parked
        self._journal.put(INBOX_COUNTS, b"", self._counts)
