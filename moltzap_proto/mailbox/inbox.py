"""Items waiting for the host, kept in order until it acknowledges them."""

import hashlib
import hmac
from functools import partial

from ..codec import excerpt
from ..contract import Notice
from ..errors import DeliveryAcknowledgeError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import number
from ..posts.hashing import digest, domain, format_id
from ..schema.endpoint import DELIVERIES, DELIVERY_NUMBERS, INBOX_COUNTS, InboxCounts
from ..values import Delivery, Guidance, InboundItem

_SOURCE = domain("delivery")
_NAME_LENGTH = len("dlv_") + 20


class Inbox:
    """Also the topic that is woken when there may be something new to offer."""

    def __init__(self, kernel: Kernel, journal: Journal, token_key: bytes) -> None:
        self._kernel = kernel
        self._journal = journal
        self._token_key = token_key
        self._counts = InboxCounts()

    def __len__(self) -> int:
        return self._counts.unread

    def load(self) -> Steps[None]:
        self._counts = (yield from self._journal.get(INBOX_COUNTS, b"")) or InboxCounts()

    def add(self, source: str, item: InboundItem, guidance: Guidance | None = None) -> Delivery:
        """`source` is the post or operation id, so an item keeps its token if it is made again."""
        name = format_id("dlv", digest(_SOURCE, source.encode())[:15])
        delivery = Delivery(name + self._seal(name), item, guidance)
        self.restore(delivery)
        notice = Notice("delivery", delivery)
        self._journal.after_commit(partial(self._kernel.emit, notice))
        return delivery

    def restore(self, delivery: Delivery) -> None:
        self._journal.keep(DELIVERIES, number(self._counts.added), delivery)
        self._journal.keep(DELIVERY_NUMBERS, delivery.delivery_token.encode(), self._counts.added)
        self._count(added=1, unread=1)
        self._kernel.wake(self)

    def acknowledge(self, token: str) -> Steps[bool]:
        """Returns whether the item was still there."""
        name, seal = token[:_NAME_LENGTH], token[_NAME_LENGTH:]
        if not (token.isascii() and hmac.compare_digest(seal, self._seal(name))):
            detail = f"{excerpt(token)} is not a delivery token of this agent"
            raise DeliveryAcknowledgeError("unknown-token", detail)
        position = yield from self._journal.get(DELIVERY_NUMBERS, token.encode())
        if position is None:
            return False
        self._journal.delete(DELIVERIES, number(position))
        self._journal.delete(DELIVERY_NUMBERS, token.encode())
        self._count(added=0, unread=-1)
        return True

    def at(self, position: int) -> Steps[Delivery | None]:
        return self._journal.get(DELIVERIES, number(position))

    def first_from(self, position: int) -> Steps[tuple[int, Delivery | None]]:
        """The first item numbered `position` or more, or else the number that the next will get."""
        if position < self._counts.added and len(self):
            if delivery := (yield from self.at(position)):
                return position, delivery
            rows, _ = yield from self._journal.scan(DELIVERIES, number(position), limit=1)
            if rows:
                return int.from_bytes(rows[0][0]), rows[0][1]
        return self._counts.added, None

    def _seal(self, name: str) -> str:
        """A token proves that it is ours, so an acknowledged one need not be remembered."""
        return hashlib.blake2s(name.encode(), key=self._token_key, digest_size=4).hexdigest()

    def _count(self, added: int, unread: int) -> None:
        self._counts.added += added
        self._counts.unread += unread
        self._journal.put(INBOX_COUNTS, b"", self._counts)
