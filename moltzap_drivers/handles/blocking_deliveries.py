# Generated from moltzap_drivers/handles/deliveries.py by `make twins`. Do not edit.
"""What an endpoint hands to its host: one inbox item, and the stream of them."""

from typing import TYPE_CHECKING, Generic, Self, cast

from moltzap_proto import (
    ClosedError,
    CollectiveError,
    Delivery,
    InboundItem,
    SendError,
    SendResult,
    calls,
)
from moltzap_proto.presentation.app_rules import AppRules

if TYPE_CHECKING:
    from typing_extensions import TypeVar  # type checkers have it, and Python 3.11 has no default

    from .blocking_endpoint import HarnessEndpoint

    Item = TypeVar("Item", bound=InboundItem, default=InboundItem, covariant=True)
else:
    from typing import TypeVar

    Item = TypeVar("Item", covariant=True)


class InboundDelivery(Generic[Item]):
    """An inbox `item`, the owner's `guidance` on it, and the `token` that acknowledges it.

    `attempt` is 1 until the item has been retried. `parked` is the reason of a parked item.
    """

    def __init__(self, delivery: Delivery, endpoint: "HarnessEndpoint") -> None:
        self.item = cast(Item, delivery.item)
        self.guidance = delivery.guidance
        self.token = delivery.delivery_token
        self.attempt = delivery.attempt
        self.parked = delivery.parked
        self._delivery = delivery
        self._endpoint = endpoint

    def __repr__(self) -> str:
        return f"InboundDelivery({self.item!r}, token={self.token!r})"

    def acknowledge(self) -> None:
        """Take the item out of the inbox. Until then it is offered again after a restart."""
        self._endpoint.acknowledge(self.token)

    def retry(self, *, after: float = 0) -> None:
        """Have the item offered again in `after` seconds. Its conversation waits for it."""
        if self.parked is None:
            self._endpoint._request(calls.Retry(self.token, after, self.attempt))
        elif after:
            raise ValueError("a parked item can only be offered again at once")
        else:
            self._endpoint.unpark(self.token)

    def park(self, reason: str) -> None:
        """Set the item aside, so that its conversation can go on. `parked()` lists it."""
        self._endpoint._request(calls.Park(self.token, reason))
        self.parked = reason

    def reply(self, value: object) -> SendResult | None:
        """Send this item's one reply: text, an answer to a request, or a `SendInput`.

        None declines a request, and otherwise sends nothing. If the item has had its reply, in
        this attempt or an earlier one, nothing is sent either. A refusal raises.
        """
        send = AppRules.reply(self._delivery, value)
        try:
            return self._endpoint._request(send) if send else None
        except (CollectiveError, SendError) as error:
            if AppRules.refusal(error) != "replied":
                raise
            return None

    def following(self) -> "list[InboundDelivery]":
        """The messages that wait right behind this one, so that one reply can cover them all.

        Every attempt gets the same ones, up to 99. An `AgentApp` acknowledges them with this one.
        """
        found = self._endpoint._request(calls.TakeFollowing(self.token))
        return list(map(self._endpoint._wrap, found))


class Messages:
    """Deliveries as they arrive, until the endpoint is closed."""

    def __init__(self, endpoint: "HarnessEndpoint") -> None:
        self._endpoint = endpoint

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> InboundDelivery:
        try:
            return self._endpoint.receive()
        except ClosedError:
            raise StopIteration from None
