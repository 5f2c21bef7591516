"""Bugs that make an agent forget too much, too little, or that it has had a post before."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "forgets-every-address",
        "endpoint.sweep:Sweep._conversation",
        "address = format_address(membership.names, self._box.me)",
        "address = self._address or ''",
        theme="forgetting",
    ),
    Bug(
        "forgotten-record-stays",
        "endpoint.sweep:Sweep._record",
        "not (yield from self._is_needed(record))",
        "False and (yield)",
        theme="forgetting",
    ),
    Bug(
        "open-answer-forgotten",
        "endpoint.sweep:Sweep._is_needed",
        "post.role is Role.ANSWER",
        "False",
        theme="forgetting",
    ),
    Bug(
        "open-request-forgotten",
        "endpoint.sweep:Sweep._request",
        "if waits or ",
        "if ",
        theme="forgetting",
    ),
    Bug(
        "old-by-one-clock",
        "mailbox.clock:RouterClock.certain_time",
        "min(",
        "max(",
        theme="forgetting",
    ),
    Bug(
        "forgotten-id-dropped-at-once",
        "mailbox.traces:Traces.leave",
        "trace = Trace(record.stamp, record.hash, post.id, post.author, post.seen.sequence)",
        "self._journal.delete(STAMPS, stamped)",
        theme="forgetting",
    ),
    Bug(
        "watermark-not-checked",
        "mailbox.traces:Traces.has_dropped",
        "post.seen.sequence < mark.seen",
        "False",
        theme="forgetting",
    ),
    Bug(
        "watermark-past-its-author",
        "mailbox.traces:Traces._raise_watermark",
        "trace.seen for trace in traces))",
        "trace.seen + 2 for trace in traces))",
        theme="forgetting",
    ),
    Bug(
        "post-ids-never-dropped",
        "mailbox.traces:Traces.drop",
        "self._journal.delete(STAMPS, post_key(conversation, Head(trace.seen), trace.post))",
        "pass",
        theme="forgetting",
    ),
    Bug(
        "verify-misses-the-forgotten",
        "endpoint.verifier:Verifier._era",
        "(yield from box.conversations.traces.last(id)) or ",
        "",
        theme="forgetting",
    ),
]
