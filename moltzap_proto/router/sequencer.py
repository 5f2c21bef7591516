"""Batching appends and syncs into one transaction at a time."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct

from ..contract import Committed, StorageEvent, StoreFailed, Transact
from ..errors import StoreError
from ..kernel.kernel import Kernel
from .log import Advance, Advanced, Checked

_BATCH_ROWS = 4096


class Submitter(Protocol):
    @property
    def open(self) -> bool: ...
    def on_store_failed(self, error: StoreError) -> None: ...


class Submission(Struct, frozen=True):
    """Posts to append, or the name of an agent who syncs."""

    submitter: Submitter
    then: Callable[[Advanced], None]
    posts: Sequence[Checked] = ()
    syncing: str | None = None


class Sequencer:
    def __init__(
        self, kernel: Kernel, epoch: float, syncs: bool, publish: Callable[[Advanced], None]
    ) -> None:
        self._kernel = kernel
        self._epoch = epoch
        self._syncs = syncs
        self._publish = publish
        self._queue: deque[Submission] = deque()
        self._busy = False

    def time(self) -> int:
        return int((self._epoch + self._kernel.now) * 1000)

    def keep_up_with(self, stored: int) -> None:
        """If our wall clock is behind the store's time, run on from there instead of stalling."""
        if stored > self.time() + 1:
            self._epoch = stored / 1000 - self._kernel.now

    def submit(self, submission: Submission) -> None:
        self._queue.append(submission)

    def flush(self) -> None:
        batch: list[Submission] = []
        rows = 0
        while self._queue and not self._busy and rows < _BATCH_ROWS:
            submission = self._queue.popleft()
            # A closed connection's earlier posts may have failed. Its agent resends them all.
            if submission.submitter.open:
                batch.append(submission)
                rows += 1 + sum(len(checked.members) for checked in submission.posts)
        if batch:
            posts = [checked for submission in batch for checked in submission.posts]
            syncing = [submission.syncing for submission in batch if submission.syncing]
            self._busy = True
            transaction = Transact(Advance(posts, syncing, self.time()), self._syncs)
            self._kernel.store(transaction, partial(self._finished, batch))

    def _finished(self, batch: list[Submission], event: StorageEvent) -> None:
        self._busy = False
        if isinstance(event, StoreFailed):
            for submission in batch:
                submission.submitter.on_store_failed(event.error)
            return
        assert isinstance(event, Committed)
        self.keep_up_with(event.result.time)
        self._publish(event.result)
        for submission in batch:
            submission.then(event.result)
