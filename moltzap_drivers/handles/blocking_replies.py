# Generated from moltzap_drivers/handles/replies.py by `make twins`. Do not edit.
"""The replies to a gather as they come, which is what `HarnessEndpoint.gathering` gives."""

from collections import deque
from collections.abc import Callable
from typing import Any

from moltzap_proto import CollectiveResult, MemberOutcome, Progress, calls


class Replies:
    """Iterate over it for each member's outcome, as soon as that is known.

    Those who have not replied when the gather ends come last, with `NoAnswer`. Once the block has
    been left without an error, `result` is the whole result.
    """

    def __init__(self, call: Callable[[Any], Any], operation_id: str) -> None:
        self.operation_id = operation_id
        self.result: CollectiveResult | None = None
        self._call = call
        self._seen: list[str] = []
        self._fetched: deque[MemberOutcome] = deque()
        self._ended = False

    def __iter__(self) -> "Replies":
        return self

    def __next__(self) -> MemberOutcome:
        while not (self._fetched or self._ended):
            news: Progress = self._call(calls.ReadProgress(self.operation_id, self._seen))
            self._seen, self._ended = news.replied, news.closed_by is not None
            self._fetched.extend(news.outcomes)
        if not self._fetched:
            raise StopIteration
        return self._fetched.popleft()
