"""Attempts at an item: when it may be tried again, and whether the last try killed its host.

An item's attempt number rises only when a host asks for that. It does so by retrying the item, or
by receiving with a number of `attempts`, as an app does. Such a receiver's attempt is marked as
running in the store before the item is handed over. If the item is still marked when it next comes
up, then nobody acknowledged it, retried it or gave it back, so its process must have died.

A death does not show which of the running items was the cause. So an item that keeps dying is
tried alone, and only a death during such a try can park it.
"""

from msgspec import structs

from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..schema.endpoint import ATTEMPTS, Attempt
from ..values import Delivery
from .clock import RouterClock
from .inbox import Inbox

# One death is most often a deployment or bad luck, which is not worth stalling a worker for.
_ALONE_FROM = 3


class Attempts:
    """The stored state of the attempts at the inbox's items, each named by its position."""

    def __init__(self, journal: Journal, inbox: Inbox, clock: RouterClock) -> None:
        self._journal = journal
        self._inbox = inbox
        self._clock = clock

    def of(self, position: int) -> Steps[Attempt]:
        return (yield from self._journal.get(ATTEMPTS, number(position))) or Attempt()

    def update(self, position: int, **changes: object) -> Steps[None]:
        """Change some fields, unless the item has left the inbox."""
        if (yield from self._inbox.at(position)):
            attempt = structs.replace((yield from self.of(position)), **changes)
            self._inbox.set_attempt(position, attempt)

    def retry(self, position: int, delivery: Delivery, after: float) -> Steps[None]:
        """End this attempt as failed. The next may begin in `after` seconds."""
        due = self._clock.time() + round(after * 1000) if after else 0
        yield from self.update(position, due=due, running=False, suspect=False, alone=False)
        self._inbox.next_attempt(position, delivery)
        self._journal.sync()

    def notice_death(
        self, position: int, delivery: Delivery, allowed: int
    ) -> Steps[Delivery | None]:
        """Count an attempt that was left running. Gives the item, or None if that parked it."""
        attempt = yield from self.of(position)
        if not attempt.running:
            return delivery
        if attempt.alone and delivery.attempt >= allowed:
            reason = f"its process died while handling it alone, at attempt {delivery.attempt}"
            self._inbox.park(position, delivery, reason)
            return None
        yield from self.update(position, running=False, suspect=True, alone=False)
        return self._inbox.next_attempt(position, delivery)


def must_run_alone(delivery: Delivery, attempt: Attempt, allowed: int) -> bool:
    return attempt.suspect and delivery.attempt >= min(_ALONE_FROM, allowed)
