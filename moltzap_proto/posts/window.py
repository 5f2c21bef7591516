"""A conversation's newest records in memory, so that most posts can be checked without a read."""

from collections import deque

from .post import Head

WINDOW = 1000


class Window:
    """The hashes and post ids of a conversation's last 1,000 records.

    They answer two questions about a new post: whether its `seen` is a point in our history, and
    whether it is a replay. Any earlier copy of a post lies after the record that it had seen. So if
    the window reaches back to `seen` it also holds that copy, and a replay cannot slip past.
    """

    def __init__(self, head: Head) -> None:
        self.head = head
        self._records: deque[tuple[bytes, bytes | None]] = deque([(head.hash, None)])
        self._post_ids: set[bytes | None] = set()

    def __contains__(self, post_id: bytes) -> bool:
        return post_id in self._post_ids

    def hash_at(self, sequence: int) -> bytes | None:
        """A record's hash, or None if the window does not cover it."""
        age = self.head.sequence - sequence
        return self._records[-1 - age][0] if 0 <= age < len(self._records) else None

    def extend(self, head: Head, post_id: bytes | None) -> None:
        """Add the next record, with its post's id unless that post was forged or a replay."""
        self.head = head
        self._records.append((head.hash, post_id))
        self._post_ids.add(post_id)
        if len(self._records) > WINDOW + 1:
            self._records.popleft()
            self._post_ids.discard(self._records[0][1])
