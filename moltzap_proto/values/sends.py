"""What a host sends, and what it is told once the send has been accepted."""

from collections.abc import Sequence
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
    """One send: a message, a question or an answer. `to` is an address, or a list of them.

    A message has `text` or `data` or both, and may have `reply_to`. A question has `text` and
    `collective`. Either may have `metadata`. An answer has only `collective_response`.
    """

    to: str | Sequence[str]
    text: str | None = None
    collective: Collective | None = None
    collective_response: CollectiveResponse | None = None
    data: Any = None
    reply_to: str | None = None
    metadata: dict[str, str] | None = None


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
