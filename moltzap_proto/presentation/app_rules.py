"""The decisions of an app: what a handler's value sends, and what becomes of its item.

An app runs the host's handlers, so its loop lives with the drivers. That loop decides nothing: the
endpoint chooses which item runs when, and the rest is chosen here.
"""

import math
from typing import Any, Literal

from msgspec import Struct

from .. import calls
from ..errors import CollectiveError, FirewallSendError, SendError
from ..limits import MAX_DEADLINE
from ..mailbox.inbox import MAX_REASON
from ..values import CollectiveRequest, CollectiveResponse, Delivery, SendInput, address_of

_MAX_PAUSE = 300.0  # seconds; doubling stops here
_CLOSED = ("request-expired", "deadline-passed")


class AppRules(Struct, frozen=True):
    """How many handlers run at once, how often an item is tried, and the first pause between."""

    concurrency: int
    attempts: int
    backoff: float

    def __post_init__(self) -> None:
        for name, value in (("concurrency", self.concurrency), ("attempts", self.attempts)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}")
        if not (isinstance(self.backoff, int | float) and 0 <= self.backoff < math.inf):
            raise ValueError(f"backoff must be 0 or more seconds, not {self.backoff!r}")

    def receive(self, listener: str, worker: bool) -> calls.Receive:
        """The call that waits for the next item on which a handler may start."""
        return calls.Receive(listener, worker, self.concurrency, self.attempts)

    def after_failure(self, delivery: Delivery, reason: str) -> calls.Retry | calls.Park:
        """The call that settles an item whose handler has raised."""
        if delivery.attempt >= self.attempts:
            return calls.Park(delivery.delivery_token, reason[:MAX_REASON])
        return calls.Retry(delivery.delivery_token, self.pause(delivery.attempt), delivery.attempt)

    def pause(self, attempt: int) -> float:
        """The seconds to wait after this attempt has failed."""
        doubled = self.backoff * 2.0 ** min(attempt - 1, 32)
        return min(doubled, max(self.backoff, _MAX_PAUSE), MAX_DEADLINE)

    @staticmethod
    def reply(delivery: Delivery, value: Any) -> calls.Send | None:
        """The send that a handler's value stands for, or None for silence.

        Its idempotency key comes from the item alone. So once one reply is in the outbox, the
        endpoint takes no second one, whatever a later attempt says.
        """
        item, to = delivery.item, address_of(delivery)
        if isinstance(value, SendInput):
            input = value
        elif isinstance(item, CollectiveRequest):
            response = CollectiveResponse("decline" if value is None else "accept", value, item.id)
            input = SendInput(to, collective_response=response)
        elif value is None or value == "":
            return None
        elif isinstance(value, str):
            input = SendInput(to, value)
        else:
            kind = type(value).__name__
            raise TypeError(
                f"the reply to a message is text, a SendInput or None, not {kind}; to send data, "
                "return SendInput(message.address, data=…)"
            )
        return calls.Send(
            input, f"reply:{delivery.delivery_token}", guard_answers=isinstance(value, str)
        )

    @staticmethod
    def refusal(error: Exception) -> Literal["replied", "dropped", "failed"]:
        """What it means for an item that its reply was refused with this error.

        `replied`: an earlier attempt's reply has gone out. `dropped`: no other reply would fare
        better, since the request has closed or the owner's firewall says to stop or wait. Either
        way the item is finished. `failed`: another attempt may do better.
        """
        if isinstance(error, SendError) and error.reason == "idempotency-conflict":
            return "replied"
        if isinstance(error, CollectiveError) and error.failure.kind == "request-answered":
            return "replied"
        if isinstance(error, CollectiveError) and error.failure.kind in _CLOSED:
            return "dropped"
        if isinstance(error, FirewallSendError) and error.refusal != "check-unavailable":
            # To try again after a pause would keep alive the very loop that such a rule ends.
            final = any(entry.next_action in ("stop", "wait") for entry in error.feedback)
            return "dropped" if final else "failed"
        return "failed"
