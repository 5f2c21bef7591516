"""What a host sends, and what it is told once the send has been accepted."""

from typing import Any, Literal, TypeAlias

from .base import Value
from .firewall import Guidance

FailureDelivery: TypeAlias = Literal["result", "inbound"]


class Collective(Value, frozen=True, forbid_unknown_fields=True):
    """What kind of send a text is. A question needs `deadline` (seconds) and a form.

    With `enough`, a question ends as soon as that many answers fit its form.
    """

    op: Literal["multicast", "gather", "all_gather"]
    deadline: int | None = None
    requested_schema: dict[str, Any] | None = None
    enough: int | None = None


class CollectiveResponse(Value, frozen=True, forbid_unknown_fields=True):
    """An answer to the request `id`, or without `id` to the one that is open."""

    action: Literal["accept", "decline"]
    content: dict[str, Any] | None = None
    id: str | None = None


class SendInput(Value, frozen=True, forbid_unknown_fields=True):
    """One send: either `text`, with `collective` for a question, or `collective_response`."""

    to: str
    text: str | None = None
    collective: Collective | None = None
    collective_response: CollectiveResponse | None = None


class SendResult(Value, frozen=True):
    """An accepted send. `pending` means not yet certified: it will go out, so do not retry.

    `rejected` means that the router says it will not take it. An `OperationFailed` item says why.
    """

    to: str
    pending: bool
    post_id: str | None = None
    operation_id: str | None = None
    late: bool | None = None
    guidance: Guidance | None = None
    rejected: bool | None = None
