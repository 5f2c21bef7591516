"""What is left of forgotten records: enough to go on with their chain, and to refuse a replay.

A forgotten record first becomes a trace, which has its hash and its post's id. With that, a later
post is checked exactly as if the record were still there.

Under a retention the traces must go too in the end, or the store would grow for ever. What stays
then is a watermark for each author. An author's `seen` only rises from one post to the next, so a
post that has seen less than one which is long gone is not a new post.
"""

from collections.abc import Sequence
from contextlib import suppress

from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..limits import MAX_OUTBOX
from ..posts.identity import Fault
from ..posts.post import Head, Post, parse_post, post_id
from ..posts.record import Record
from ..schema.endpoint import RECORDS, STAMPS, post_key
from ..schema.forgetting import TRACES, WATERMARKS, Trace, Watermark
from ..schema.healing import ERA_SHIFT, Era

_PAGE = 256
_ID_START = 8  # bytes of a post's id that a watermark keeps


class Traces:
    """Turns records into traces, and old traces into watermarks."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def leave(self, key: bytes, record: Record) -> Steps[None]:
        """Put a trace in the place of the record that is stored under `key`."""
        trace = Trace(record.stamp, record.hash, post_id(record.post))
        with suppress(Fault):
            post = parse_post(record.post)
            stamped = post_key(record.conversation, post.seen, post.id)
            if (yield from self._journal.get(STAMPS, stamped)) == record.stamp:
                trace = Trace(record.stamp, record.hash, post.id, post.author, post.seen.sequence)
        self._journal.delete(RECORDS, key)
        self._journal.put(TRACES, key, trace)

    def last(self, conversation: bytes) -> Steps[tuple[int, Trace] | None]:
        """The place and the trace of the latest forgotten record, after which `verify` begins."""
        rows, _ = yield from self._journal.scan(
            TRACES, conversation, conversation + END, limit=1, reverse=True
        )
        return (int.from_bytes(rows[0][0][len(conversation) :]), rows[0][1]) if rows else None

    def drop(self, conversation: bytes, eras: Sequence[Era], before: int) -> Steps[bool]:
        """Drop a page of the traces from before a time. Returns whether more may follow.

        The latest of them stays, since it is what the next post after a long silence has seen. So
        does the id of a post that a restore has lost, which says nothing of the present chain.
        """
        rows, more = yield from self._journal.scan(
            TRACES, conversation, conversation + END, limit=_PAGE
        )
        old = [(key, trace) for key, trace in rows if trace.stamp < before]
        by_author: dict[str, list[Trace]] = {}
        for key, trace in old[:-1]:
            self._journal.delete(TRACES, key)
            era, sequence = divmod(int.from_bytes(key[len(conversation) :]), 1 << ERA_SHIFT)
            if trace.author and _surviving(sequence, eras[era:]) == sequence:
                self._journal.delete(STAMPS, post_key(conversation, Head(trace.seen), trace.post))
                by_author.setdefault(trace.author, []).append(trace)
        for author, traces in by_author.items():
            yield from self._raise_watermark(conversation + author.encode(), eras, traces)
        return more and len(old) == len(rows)

    def has_dropped(self, post: Post, eras: Sequence[Era]) -> Steps[bool]:
        """Whether this post's trace has been dropped. Raises a `Fault` if that cannot be told."""
        mark = yield from self._watermark(post.conversation + post.author.encode(), eras)
        if post.seen.sequence < mark.seen:
            detail = "is older than posts of its author that are forgotten, so it may be a replay"
            raise Fault("post-too-old", f"{post.formatted_id} {detail}")
        return post.seen.sequence == mark.seen and post.id[:_ID_START] in mark.posts

    def reach(self, first: Post, stamp: int) -> Steps[bool]:
        """Whether a message that is sent again after a restore is from a time that we have dropped.

        `first` is its first post, and `stamp` is when that was recorded, or 0 if it never was.
        """
        mark = yield from self._journal.get(WATERMARKS, first.conversation + first.author.encode())
        return mark is not None and 0 < stamp <= mark.stamp

    def _watermark(self, key: bytes, eras: Sequence[Era]) -> Steps[Watermark]:
        """A restore takes it back with the chain, since new posts have then seen less."""
        mark = (yield from self._journal.get(WATERMARKS, key)) or Watermark(0, [])
        seen = _surviving(mark.seen, eras[mark.era :])
        return mark if seen == mark.seen else Watermark(seen, [], mark.stamp)

    def _raise_watermark(self, key: bytes, eras: Sequence[Era], traces: list[Trace]) -> Steps[None]:
        was = yield from self._watermark(key, eras)
        seen = max(was.seen, *(trace.seen for trace in traces))
        posts = was.posts if seen == was.seen else []
        posts += [trace.post[:_ID_START] for trace in traces if trace.seen == seen]
        if len(posts) > 2 * MAX_OUTBOX:  # an honest author would have seen its own posts by now
            seen, posts = min(seen + 1, 2**64 - 1), []
        stamp = max(was.stamp, traces[-1].stamp)
        self._journal.put(WATERMARKS, key, Watermark(seen, posts, stamp, len(eras)))


def _surviving(sequence: int, later: Sequence[Era]) -> int:
    """How much of a chain up to `sequence` the router still had after these breaks."""
    return min([sequence, *(era.held for era in later if era.held < era.ended.sequence)])
