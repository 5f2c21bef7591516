"""Putting every connection's writes into one order, and committing them in batches.

One transaction is with the store at a time. Whatever is submitted meanwhile goes into the next,
so a busy router pays for one disk sync per batch and not one per post.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct

from ..contract import Committed, StorageEvent, StoreFailed, Transact
from ..errors import StoreError
from ..kernel.kernel import Kernel
from ..limits import MIB
from .clock import StampClock
from .log import Advance, Advanced, Checked, Login, Stated
from .monitor import Monitor
from .tally import WENT_BACK, Tally

_BATCH_ROWS = 4096
_BATCH_SIZE = 8 * MIB
_PROBE_AFTER = 1.0
_OVERDUE = 5.0


class Submitter(Protocol):
    """The connection that a submission came from."""

    @property
    def open(self) -> bool: ...
    def on_store_failed(self, error: StoreError) -> None: ...


class Submission(Struct, frozen=True):
    """One connection's part of an `Advance`. `then` is called once it has committed."""

    submitter: Submitter
    then: Callable[[Advanced], object]
    posts: Sequence[Checked] = ()
    syncing: str | None = None
    challenging: bool = False
    joining: Login | None = None
    statement: Stated | None = None
    doubtful: Sequence[bytes] = ()
    before_feeds: bool = False  # whether `then` comes before the new records are pushed


class Sequencer:
    """Runs the router's transactions, and knows whether its store is well."""

    def __init__(
        self,
        kernel: Kernel,
        monitor: Monitor,
        clock: StampClock,
        syncs: bool,
        publish: Callable[[Advanced], None],
        on_went_back: Callable[[], None],
    ) -> None:
        self._kernel = kernel
        self._monitor = monitor
        self._clock = clock
        self._syncs = syncs
        self._publish = publish
        self._on_went_back = on_went_back
        self.tally = Tally()
        self.quota: int | None = None
        self.notes: dict[bytes, bytes] = {}  # rows that are not worth a transaction of their own
        self._queue: deque[Submission] = deque()
        self._busy_since: float | None = None
        self._failure: StoreError | None = None
        self._touching = False
        self._probe: int | None = None

    def trouble(self) -> str | None:
        """Why posts cannot be appended just now, in words fit for a stranger."""
        if self._failure:
            return f"the store failed: {self._failure.reason}"
        if self._busy_since is not None and self._kernel.now - self._busy_since > _OVERDUE:
            return f"the store has not answered for {_OVERDUE:g} s"
        return None

    def submit(self, submission: Submission) -> None:
        self._queue.append(submission)

    def touch(self) -> None:
        """Run a transaction even if nobody needs one: it tries the store, and exchanges times."""
        self._touching = True

    def flush(self) -> None:
        """Begin the next transaction, if there is work for one and the last has ended."""
        if self._busy_since is not None or not (self._queue or self._touching):
            return
        batch = self._take_batch()
        if batch or self._touching:
            advance, self.notes = self._combine(batch), {}
            self._busy_since, self._touching = self._kernel.now, False
            self._kernel.store(Transact(advance, self._syncs), partial(self._finished, batch))

    def _take_batch(self) -> list[Submission]:
        batch: list[Submission] = []
        rows = size = 0
        while self._queue and rows < _BATCH_ROWS and size < _BATCH_SIZE:
            submission = self._queue.popleft()
            # A closed connection's earlier posts may have failed. Its agent resends them all.
            if submission.submitter.open:
                batch.append(submission)
                rows += 1 + len(submission.doubtful)
                for checked in submission.posts:
                    rows += len(checked.members)
                    size += len(checked.post.encoded)
        return batch

    def _combine(self, batch: list[Submission]) -> Advance:
        posts: list[Checked] = []
        doubtful: list[bytes] = []
        syncing, joining, statements, challenging = [], [], [], False
        for submission in batch:
            posts += submission.posts
            doubtful += submission.doubtful
            challenging |= submission.challenging
            if submission.syncing:
                syncing.append(submission.syncing)
            if submission.joining:
                joining.append(submission.joining)
            if submission.statement:
                statements.append(submission.statement)
        return Advance(
            posts,
            syncing,
            self._clock.time(),
            challenging,
            joining,
            statements,
            doubtful,
            self.tally,
            self.quota,
            self.notes,
        )

    def _finished(self, batch: list[Submission], event: StorageEvent) -> None:
        assert self._busy_since is not None
        totals = self._monitor.totals
        totals["transactions_total"] += 1
        totals["transaction_seconds_total"] += self._kernel.now - self._busy_since
        self._busy_since = None
        if isinstance(event, StoreFailed):
            self._failed(batch, event.error)
            return
        assert isinstance(event, Committed)
        if self._failure:
            self._failure = None
            self._monitor.report("store-recovered", "the store takes transactions again")
        self.tally = event.result.tally
        self._clock.keep_up_with(event.result.time)
        for submission in batch:
            if submission.before_feeds:
                submission.then(event.result)
        self._publish(event.result)
        for submission in batch:
            if not submission.before_feeds:
                submission.then(event.result)

    def _failed(self, batch: list[Submission], error: StoreError) -> None:
        if error.reason == WENT_BACK:  # the store works, and this closes the batch's connections
            self._on_went_back()
            return
        self._monitor.totals["store_failures_total"] += 1
        if not self._failure:
            self._monitor.report("store-failed", str(error))
        self._failure = error
        # A load balancer sends nothing to a sick router, so it must find out by itself.
        timers = self._kernel.timers
        timers.cancel(self._probe)
        self._probe = timers.set(self._kernel.now + _PROBE_AFTER, self.touch)
        for submission in batch:
            submission.submitter.on_store_failed(error)
