"""The items that wait in an inbox, and the deliveries that carry them to the host."""

from typing import TypeAlias

from .base import Value, Variant
from .collectives import CollectiveRequest, CollectiveResult, OperationFailed
from .firewall import Guidance
from .messages import Message


class Multicast(Variant, frozen=True, tag="multicast"):
    """A plain message from another agent."""

    message: Message


InboundItem: TypeAlias = Multicast | CollectiveRequest | CollectiveResult | OperationFailed


class Delivery(Value, frozen=True):
    """An inbox item and the token that acknowledges it.

    `attempt` rises with each retry. A parked item has the reason for that in `parked`.
    """

    delivery_token: str
    item: InboundItem
    guidance: Guidance | None = None
    attempt: int = 1
    parked: str | None = None
