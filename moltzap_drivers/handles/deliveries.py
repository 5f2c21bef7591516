"""What an endpoint hands to its host: one inbox item, and the stream of them."""

from typing import TYPE_CHECKING, Self

from moltzap_proto import ClosedError, Delivery

if TYPE_CHECKING:
    from .endpoint import HarnessEndpoint


class InboundDelivery:
    """An inbox `item`, the owner's `guidance` on it, and the `token` that acknowledges it."""

    def __init__(self, delivery: Delivery, endpoint: "HarnessEndpoint") -> None:
        self.item = delivery.item
        self.guidance = delivery.guidance
        self.token = delivery.delivery_token
        self._endpoint = endpoint

    def __repr__(self) -> str:
        return f"InboundDelivery({self.item!r}, token={self.token!r})"

    async def acknowledge(self) -> None:
        """Take the item out of the inbox. Until then it is offered again after a restart."""
        await self._endpoint.acknowledge(self.token)


class Messages:
    """Deliveries as they arrive, until the endpoint is closed."""

    def __init__(self, endpoint: "HarnessEndpoint") -> None:
        self._endpoint = endpoint

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> InboundDelivery:
        try:
            return await self._endpoint.receive()
        except ClosedError:
            raise StopAsyncIteration from None
