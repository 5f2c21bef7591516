"""Appending for an agent in link version 1, at a router that has a quota.

One refusal would block such an agent's outbox for good. So a post that the quota leaves out is
offered again until it gets in, and the agent's later calls wait behind it. Its feed goes on.
"""

from collections.abc import Callable, Sequence

from ..kernel.kernel import Steps
from .call_queue import CallQueue
from .feed import FeedSender
from .log import Advanced, Checked
from .quota import TRICKLE_RATE
from .sequencer import Submission, Submitter
from .state import RouterState

RETRY_AFTER = 5.0  # well within the 30 s for which the first release waits for a sign of life


class Trickle:
    """Gets one connection's posts into the log, in order, however long that takes."""

    def __init__(
        self, router: RouterState, connection: Submitter, queue: CallQueue, feed: FeedSender
    ) -> None:
        self._router = router
        self._connection = connection
        self._queue = queue
        self._feed = feed
        self._reported = False

    def append(
        self, posts: Sequence[Checked], then: Callable[[Advanced], object], before_feeds: bool
    ) -> Steps[None]:
        """Returns once all of the posts are in, and `then` has been called as for a submission."""
        kernel, queue = self._router.kernel, self._queue
        while posts := (yield from self._offer(posts, then, before_feeds)):
            self._report(posts[0].post.author)
            self._feed.reassure()
            yield from kernel.until(lambda: not queue.open, queue, kernel.now + RETRY_AFTER)
            queue.check_open()
            self._router.monitor.totals["throttled_seconds_total"] += RETRY_AFTER

    def _offer(
        self, posts: Sequence[Checked], then: Callable[[Advanced], object], before_feeds: bool
    ) -> Steps[list[Checked]]:
        """Take part in the next transaction, and give the posts that it left out."""
        kernel, queue = self._router.kernel, self._queue
        outcomes: list[list[Checked]] = []

        def committed(advanced: Advanced) -> None:
            outcomes.append([each for each in posts if each.post.id in advanced.left_out])
            if not outcomes[0]:
                then(advanced)
            kernel.wake(queue)

        submission = Submission(self._connection, committed, posts, before_feeds=before_feeds)
        self._router.sequencer.submit(submission)
        yield from kernel.until(lambda: outcomes or not queue.open, queue)
        queue.check_open()
        return outcomes[0]

    def _report(self, name: str) -> None:
        if not self._reported:
            self._reported = True
            detail = (
                f"{name} is over its quota and speaks link version 1, which cannot say so; its "
                f"posts are slowed to {TRICKLE_RATE} bytes a second. Tell its owner to upgrade"
            )
            self._router.monitor.report("sender-slowed", detail)
