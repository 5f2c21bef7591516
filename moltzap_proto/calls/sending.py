"""The calls that send a message, a question or an answer, and that follow or end a question."""

from ..values import (
    CollectiveResult,
    FailureDelivery,
    Progress,
    SendInput,
    SendResult,
)
from .base import BaseCall, WaitingCall

__all__ = ["Ask", "Flush", "ReadProgress", "Send", "StartAsking", "StopAsking", "Withdraw"]


def _revision_for(input: SendInput) -> int:
    """The first revision of a daemon that can make this send."""
    newer = getattr(input.collective, "enough", None), input.data, input.reply_to, input.metadata
    return 1 if all(each is None for each in newer) else 2


class Send(BaseCall[SendResult], frozen=True):
    """Send a message, a question or an answer.

    The reply comes once its posts are certified, or have been in the outbox for 5 s. Without
    `wait` it comes once they are stored, unless many others are ahead of them in the outbox. A
    daemon of the first release always waits.

    `guard_answers` is for what a model may have written. A message that holds an answer to a
    request which is open at its address is then refused. A client does that for an older daemon.
    """

    wire_name = "Send"
    checked_later = ("idempotency_key",)

    input: SendInput
    idempotency_key: str | None = None
    failure_delivery: FailureDelivery = "result"
    guard_answers: bool = False
    wait: bool = True

    def _check(self) -> None:
        if self.failure_delivery not in ("result", "inbound"):
            raise ValueError('failure_delivery must be "result" or "inbound"')

    @property
    def revision(self) -> int:
        return _revision_for(self.input)


class Ask(BaseCall[CollectiveResult], frozen=True):
    """Start the gather or all_gather that `input` states. Its result is acknowledged."""

    wire_name = "Ask"
    checked_later = ("idempotency_key",)

    input: SendInput
    idempotency_key: str | None = None
    handling: str | None = None  # as in `Result`

    def _check(self) -> None:
        if getattr(self.input.collective, "op", "multicast") == "multicast":
            raise ValueError("Ask needs a gather or an all_gather")

    @property
    def revision(self) -> int:
        return _revision_for(self.input)

    @property
    def waits(self) -> bool:
        return True


class Withdraw(BaseCall[None], frozen=True):
    """End an operation of our own before its time. One that is already ending keeps its result."""

    wire_name = "Withdraw"
    since = 2

    operation_id: str


class ReadProgress(WaitingCall[Progress], frozen=True):
    """Find out who has replied to a question so far.

    With `seen`, which lists members' addresses, first wait until someone else has replied or the
    operation has ended, and leave out those members' outcomes.
    """

    wire_name = "ReadProgress"
    since = 2

    operation_id: str
    seen: list[str] | None = None
    handling: str | None = None  # as in `Result`

    def _check(self) -> None:
        super()._check()
        if not all(isinstance(member, str) for member in self.seen or ()):
            raise ValueError("seen must be a list of addresses")


class StartAsking(BaseCall[str], frozen=True):
    """Like `Ask`, but the reply is the operation's id, and comes at once.

    The result is kept from the listener until `StopAsking`, or for a minute after it has come.
    """

    wire_name = "StartAsking"
    since = 2
    checked_later = ("idempotency_key",)

    input: SendInput
    idempotency_key: str | None = None

    def _check(self) -> None:
        if getattr(self.input.collective, "op", "multicast") == "multicast":
            raise ValueError("StartAsking needs a gather or an all_gather")


class StopAsking(BaseCall[None], frozen=True):
    """End what `StartAsking` began. A result that it does not `acknowledge` arrives as an item."""

    wire_name = "StopAsking"
    since = 2
    cleans_up = True

    operation_id: str
    withdraw: bool = False
    acknowledge: bool = False


class Flush(WaitingCall[None], frozen=True):
    """Wait until the outbox is empty."""

    wire_name = "Flush"
