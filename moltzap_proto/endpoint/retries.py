"""The host's calls about an item that it cannot finish now: retry it later, or park it."""

from itertools import islice, takewhile

from .. import calls
from ..collectives.requests import Requests
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.paging import read_page
from ..kernel.tables import number
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import DELIVERIES, PARKED
from ..values import CollectiveRequest, Delivery, Multicast, Page, address_of
from .deliverer import Deliverer

_MAX_FOLLOWING = 99
_LOOK_AHEAD = 1000


class Retries:
    """Serves the calls that retry, park and unpark items.

    Each does nothing for an item that is gone, so a repeat is harmless.
    """

    def __init__(self, mailbox: Mailbox, requests: Requests, deliverer: Deliverer) -> None:
        self._box = mailbox
        self._requests = requests
        self._deliverer = deliverer
        self._attempts = deliverer.attempts

    @serves(calls.Retry)
    def retry(self, request: calls.Retry, call: HostCall) -> Steps[None]:
        found = yield from self._box.inbox.find(request.token)
        # Another number means that this attempt has ended already, and another may be running.
        if not found or request.attempt not in (None, found[1].attempt):
            return
        item = found[1].item
        asked = isinstance(item, CollectiveRequest) and (yield from self._requests.find(item.id))
        if asked and asked.cause:  # its requester ended it during this attempt, so spare the next
            yield from self._box.inbox.acknowledge(request.token)
        else:
            yield from self._attempts.retry(*found, request.after)
            self._deliverer.offer_again(*found)

    @serves(calls.Park)
    def park(self, request: calls.Park, call: HostCall) -> Steps[None]:
        if found := (yield from self._box.inbox.find(request.token)):
            self._box.inbox.park(*found, request.reason)

    @serves(calls.Unpark)
    def unpark(self, request: calls.Unpark, call: HostCall) -> Steps[bool]:
        return self._box.inbox.unpark(request.token)

    @serves(calls.ReadParked)
    def parked(self, request: calls.ReadParked, call: HostCall) -> Steps[Page[Delivery]]:
        return (yield from read_page(self._box.journal, PARKED, request.cursor, request.limit))[0]

    @serves(calls.TakeFollowing)
    def following(self, request: calls.TakeFollowing, call: HostCall) -> Steps[list[Delivery]]:
        """The choice is stored. A reply that went out before a crash covered just these messages,
        so a later attempt must not take in others, which would then never get a reply.
        """
        inbox = self._box.inbox
        found = yield from inbox.find(request.token)
        if not (found and isinstance(found[1].item, Multicast)):
            return []
        position, first = found
        chosen = (yield from self._attempts.of(position)).following
        if chosen is None:
            rows, _ = yield from self._box.journal.scan(
                DELIVERIES, number(position + 1), limit=_LOOK_AHEAD
            )
            here = (row for row in rows if address_of(row[1]) == address_of(first))
            messages = takewhile(lambda row: _may_follow(row[1], request.stop_at), here)
            chosen = [int.from_bytes(key) for key, _ in islice(messages, _MAX_FOLLOWING)]
            yield from self._attempts.update(position, following=chosen)
        deliveries = []
        for each in chosen:
            if delivery := (yield from inbox.at(each)):
                deliveries.append(delivery)
        return deliveries


def _may_follow(delivery: Delivery, stop_at: list[str]) -> bool:
    return isinstance(delivery.item, Multicast) and delivery.delivery_token not in stop_at
