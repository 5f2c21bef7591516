"""The calls that take items from the inbox, and that say what has become of each."""

from collections.abc import Iterable

from ..limits import MAX_DEADLINE
from ..values import (
    Delivery,
    Page,
)
from .base import BaseCall, PagedCall, WaitingCall

__all__ = [
    "Acknowledge",
    "CatchUp",
    "HandBack",
    "Park",
    "ReadParked",
    "Receive",
    "Result",
    "Retry",
    "StopListening",
    "TakeFollowing",
    "Unpark",
]


def _check_tokens(tokens: Iterable[object]) -> None:
    for token in tokens:
        if not isinstance(token, str):
            raise TypeError("a delivery token is text")


class Receive(WaitingCall[Delivery], frozen=True):
    """Wait for the next item not yet offered to `listener`, which names the host's handle.

    A `worker` shares the inbox with other workers. It holds each item that it gets, and the rest
    of that conversation waits meanwhile. So does a listener with a `limit` on how many it holds.
    With `attempts`, the holder's death counts as an attempt, and parks the item after that many.
    `holding` gives the token and attempt of each item that it held before a lost connection.
    """

    wire_name = "Receive"

    listener: str = ""
    worker: bool = False
    limit: int | None = None
    attempts: int | None = None
    holding: dict[str, int] = {}

    def _check(self) -> None:
        super()._check()
        for count in (self.limit, self.attempts):
            if count is not None and count < 1:
                raise ValueError("limit and attempts must be at least 1")
        _check_tokens(self.holding)

    @property
    def holds(self) -> bool:
        return bool(self.worker or self.limit or self.attempts or self.holding)

    @property
    def revision(self) -> int:
        return 2 if self.holds else 1


class StopListening(BaseCall[None], frozen=True):
    """Free the listener's place, so that its unacknowledged items are offered to others.

    `died` says that it left without a word, which counts against the items that it held.
    """

    wire_name = "StopListening"

    listener: str = ""
    died: bool = False


class Acknowledge(BaseCall[None], frozen=True):
    """Take an item out of the inbox, and `also` these, in one commit."""

    wire_name = "Acknowledge"

    token: str
    also: list[str] = []

    def _check(self) -> None:
        _check_tokens(self.also)

    @property
    def revision(self) -> int:
        return 2 if self.also else 1


class Retry(BaseCall[None], frozen=True):
    """End an attempt at an item. It is offered again in `after` seconds.

    Its conversation's later items wait for it. A call that names its `attempt` is safe to repeat.
    """

    wire_name = "Retry"
    since = 2

    token: str
    after: float = 0
    attempt: int | None = None

    def _check(self) -> None:
        if not 0 <= self.after <= MAX_DEADLINE:
            raise ValueError(f"after must be from 0 to {MAX_DEADLINE:,} seconds, not {self.after}")


class HandBack(BaseCall[None], frozen=True):
    """Give up an item that `listener` holds and has not begun on. That is no attempt."""

    wire_name = "HandBack"
    since = 2

    token: str
    listener: str = ""


class Park(BaseCall[None], frozen=True):
    """Set an item aside, with the reason, so that its conversation can go on."""

    wire_name = "Park"
    since = 2

    token: str
    reason: str


class Unpark(BaseCall[bool], frozen=True):
    """Put a parked item at the end of the inbox. The reply says whether it was parked."""

    wire_name = "Unpark"
    since = 2

    token: str


class ReadParked(PagedCall[Page[Delivery]], frozen=True):
    """List the parked items, oldest first."""

    wire_name = "ReadParked"
    since = 2


class TakeFollowing(BaseCall[list[Delivery]], frozen=True):
    """Find the messages that wait right behind this one. Every attempt at it gets the same.

    They end before any of the tokens in `stop_at`, which a simulation's links are holding back.
    """

    wire_name = "TakeFollowing"
    since = 2

    token: str
    stop_at: list[str] = []

    def _check(self) -> None:
        _check_tokens(self.stop_at)


class Result(WaitingCall[Delivery], frozen=True):
    """Wait for the item that ends an operation, whether or not it has been acknowledged.

    `handling` is the token of the item whose handler waits here, so that requests can pass it.
    """

    wire_name = "Result"

    operation_id: str
    handling: str | None = None


class CatchUp(WaitingCall[bool], frozen=True):
    """Fetch and check all that the router holds for this agent. False if it cannot be reached."""

    wire_name = "CatchUp"
