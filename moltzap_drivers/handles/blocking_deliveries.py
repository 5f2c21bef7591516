# Generated from moltzap_drivers/handles/deliveries.py by `make twins`. Do not edit.
"""What an endpoint hands to its host: one inbox item, and the stream of them."""

from typing import TYPE_CHECKING, Self

from moltzap_proto import ClosedError, Delivery

if TYPE_CHECKING:
    from .blocking_endpoint import HarnessEndpoint


class InboundDelivery:
    """An inbox `item`, the owner's `guidance` on it, and the `token` that acknowledges it."""

    def __init__(self, delivery: Delivery, endpoint: "HarnessEndpoint") -> None:
        self.item = delivery.item
        self.guidance = delivery.guidance
        self.token = delivery.delivery_token
        self._endpoint = endpoint

    def __repr__(self) -> str:
        return f"InboundDelivery({self.item!r}, token={self.token!r})"

    def acknowledge(self) -> None:
        """Take the item out of the inbox. Until then it is offered again after a restart."""
        self._endpoint.acknowledge(self.token)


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
