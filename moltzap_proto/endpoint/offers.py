"""Choosing the item that a receiver gets next.

A plain listener gets each item once, oldest first. A worker or an app also *holds* each item that
it gets, until it acknowledges, retries or parks it, or leaves. These rules then apply:

- A conversation gives out no item while one of its items is held or waits for a retry.
- A receiver holds no more items than its limit.
- Neither rule keeps a request behind a handler that is waiting for a result. That result may need
  the answer: two agents whose handlers ask each other would otherwise wait out their deadlines.
- An item that is suspected of killing its process is held alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct

from .. import calls
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..mailbox.attempts import Attempts, must_run_alone
from ..mailbox.mailbox import Mailbox
from ..values import CollectiveRequest, Delivery, address_of
from .lanes import Lane, Lanes

MAX_QUEUED = 100_000  # how far past items that must wait a free conversation is looked for
MAX_WAITING = 1000  # handlers of one receiver that requests may pass
# Seconds that workers get to come back to a daemon that has restarted, and say what they hold.
# Without it, their items would run twice, and the daemon's death would count as theirs.
_REUNION = 1.5
_READS_A_STEP = 256  # after these the rest of the endpoint gets a turn


class Hold(Struct):
    """One item in the hands of one receiver. If it is `counted`, it is marked as running."""

    listener: str
    position: int
    delivery: Delivery
    counted: bool
    alone: bool = False


class Waits:
    """Which items' handlers are waiting for a result, as their open calls show."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._calls: dict[HostCall, str] = {}

    @contextmanager
    def during(self, call: HostCall, token: str | None) -> Iterator[None]:
        if token is not None:
            self.tokens()
            self._calls[call] = token
            self._box.kernel.wake(self._box.inbox)
        try:
            yield
        finally:
            self._calls.pop(call, None)

    def tokens(self) -> set[str]:
        """A cancelled task is dropped where it waits, so its call is cleared away here."""
        for call in [call for call in self._calls if call.task and call.task.cancelled]:
            del self._calls[call]
        return set(self._calls.values())


class Offers:
    """The present listeners' way through the inbox. Only workers can be more than one.

    `first` says that the endpoint has had no listener since it started.
    """

    def __init__(
        self, mailbox: Mailbox, attempts: Attempts, waits: Waits, workers: bool, first: bool
    ) -> None:
        self.workers = workers
        self.listeners: dict[str, dict[str, Hold]] = {}  # what each one holds, by token
        self.behind = False  # whether the last search gave up early, and should go on at once
        self._box = mailbox
        self._attempts = attempts
        self._waits = waits
        self._lanes = Lanes()
        self._holds: dict[str, Hold] = {}
        self._reunion_ends = mailbox.kernel.now + _REUNION if workers and first else 0
        self._next = 0  # every item before this position is in a lane, or has been offered

    def take(self, request: calls.Receive) -> Steps[Hold | None]:
        """Take the next item out of its lane. The caller then holds it, or queues it again."""
        mine, self.behind = self.listeners[request.listener], False
        if self._lanes.empty and not (request.holds or self.workers):
            # The usual case for a plain listener, in which a new item need not enter a lane.
            position, delivery = yield from self._box.inbox.first_from(self._next)
            if delivery is None:
                self._next = position
                return None
            if delivery.attempt == 1:
                self._next = position + 1
                return Hold(request.listener, position, delivery, counted=False)
        waiting = self._waits.tokens()
        busy = [hold for token, hold in mine.items() if token not in waiting]
        limit = request.limit or len(mine) + 1
        has_room = len(mine) < limit and not any(hold.alone for hold in mine.values())
        may_pass = len(busy) < limit and not any(hold.alone for hold in busy)
        may_pass &= bool(waiting) and len(mine) < limit + MAX_WAITING
        found: dict[int, Delivery] = {}  # saves reading an item twice
        for _ in range(_READS_A_STEP):
            if first := has_room and self._lanes.oldest_free():
                lane, position = first, first.positions[0]
            elif passing := may_pass and self._passing(waiting, has_room):
                lane, position = passing, passing.requests[0]
            elif (has_room or may_pass) and (found := (yield from self._find_another())):
                continue
            else:
                return None
            delivery = found.pop(position, None) or (yield from self._box.inbox.at(position))
            if not (hold := (yield from self._examine(request, lane, position, delivery))):
                continue
            if not (hold.alone and (mine if first else busy)):
                self._lanes.remove(lane, position)
                return hold
            if not first:
                return None
            has_room = False  # this receiver starts nothing new, so that it comes to be alone
        self.behind = True
        return None

    def hold(self, hold: Hold) -> Steps[None]:
        token, mine = hold.delivery.delivery_token, self.listeners[hold.listener]
        for other in mine.values():
            if other.alone:  # a request passes it, so a death would no longer be its doing alone
                yield from self._attempts.update(other.position, alone=False)
        if hold.counted:
            yield from self._attempts.update(hold.position, running=True, alone=hold.alone)
        self._holds[token] = mine[token] = hold
        self._lanes[address_of(hold.delivery)].held.append(token)

    def is_held(self, token: str) -> bool:
        return token in self._holds

    def hold_again(self, request: calls.Receive) -> Steps[None]:
        """Give a receiver back what it held before it lost the daemon, unless another has it."""
        for token, attempt in request.holding.items():
            found = None if token in self._holds else (yield from self._box.inbox.find(token))
            if found and found[1].attempt == attempt:
                alone = (yield from self._attempts.of(found[0])).alone
                yield from self.hold(Hold(request.listener, *found, bool(request.attempts), alone))

    def hand_back(self, hold: Hold, *, died: bool = False) -> Steps[None]:
        """Offer an item again. Only if its holder `died` does that attempt stay marked."""
        if self._holds.get(hold.delivery.delivery_token) is hold:
            if hold.counted and not died:
                yield from self._attempts.update(hold.position, running=False, alone=False)
            self.offer_again(hold.position, hold.delivery)

    def offer_again(self, position: int, delivery: Delivery) -> None:
        if position < self._next:
            self._queue(position, delivery)
        self.release(delivery.delivery_token, address_of(delivery))

    def release(self, token: str, address: str) -> None:
        """Nobody holds this item any more, and its conversation need not wait for it."""
        if self._lanes.empty:
            self._box.kernel.wake(self._box.inbox)
            return
        lane = self._lanes[address]
        if hold := self._holds.pop(token, None):
            del self.listeners[hold.listener][token]
            lane.held.remove(token)
        self._wake(lane)

    def close(self) -> None:
        for timer in self._lanes.timers():
            self._box.kernel.timers.cancel(timer)

    def _passing(self, waiting: set[str], has_room: bool) -> Lane | None:
        """A lane whose first request is held up only by handlers that wait for a result."""
        for lane in self._lanes.with_requests.values():
            if lane.timer is None and waiting.issuperset(lane.held) and (lane.held or not has_room):
                return lane
        return None

    def _find_another(self) -> Steps[dict[int, Delivery]]:
        """Put the inbox's next item in its lane, and give it by its position."""
        if self._lanes.queued >= MAX_QUEUED:
            return {}
        position, delivery = yield from self._box.inbox.first_from(self._next)
        self._next = position + 1 if delivery else position
        if delivery is None:
            return {}
        self._queue(position, delivery)
        return {position: delivery}

    def _examine(
        self, request: calls.Receive, lane: Lane, position: int, delivery: Delivery | None
    ) -> Steps[Hold | None]:
        """The hold that this item would be. With None, it has left its lane or must wait."""
        allowed, box = request.attempts, self._box
        if delivery is None or delivery.delivery_token in self._holds:
            self._lanes.remove(lane, position)
            return None
        if box.kernel.now < self._reunion_ends and (yield from self._attempts.of(position)).running:
            lane.timer = box.kernel.timers.set(self._reunion_ends, partial(self._wake, lane))
            return None
        if allowed:
            delivery = yield from self._attempts.notice_death(position, delivery, allowed)
            if delivery is None:
                return None
        hold = Hold(request.listener, position, delivery, bool(allowed))
        if delivery.attempt > 1:
            attempt = yield from self._attempts.of(position)
            if attempt.due > box.clock.time() and (when := box.clock.when(attempt.due)):
                lane.timer = box.kernel.timers.set(when, partial(self._wake, lane))
                return None
            hold.alone = bool(allowed and must_run_alone(delivery, attempt, allowed))
        return hold

    def _queue(self, position: int, delivery: Delivery) -> None:
        is_request = isinstance(delivery.item, CollectiveRequest)
        self._lanes.add(address_of(delivery), position, is_request)

    def _wake(self, lane: Lane) -> None:
        """Look at a lane afresh. If its first item is still not due, it goes back to waiting."""
        self._box.kernel.timers.cancel(lane.timer)
        lane.timer = None
        self._lanes.changed(lane)
        self._box.kernel.wake(self._box.inbox)
