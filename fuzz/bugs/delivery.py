"""Bugs that lose a post or an item, repeat it, or put it out of order."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug("router-skips-dedup", "router.log:Advance.apply", "key in found or ", ""),
    Bug(
        "window-skips-dedup",
        "mailbox.conversations:Conversations.is_replay",
        "post.id in window",
        "False",
        theme="forged-feeds",
    ),
    Bug(
        "old-replay-not-looked-up",
        "mailbox.conversations:Conversations.is_replay",
        "post.id))) is not None",
        "post.id))) == 0",
        theme="forged-feeds",
    ),
    Bug(
        "no-resend-on-reconnect",
        "mailbox.outbox:Outbox._transmit",
        "dict(window)",
        "self._unsent",
    ),
    Bug(
        "batch-in-wrong-order",
        "mailbox.outbox:Outbox._transmit",
        "Append(posts)",
        "Append(posts[::-1])",
    ),
    Bug(
        "key-not-remembered",
        "endpoint.keys:SendKey.remember",
        "if self._given or not (self._intent.response and self._intent.response.id):",
        "if False:",
    ),
    Bug(
        "acknowledged-item-stays",
        "mailbox.inbox:Inbox._remove",
        ".delete(DELIVERIES,",
        ".get(DELIVERIES,",
    ),
    Bug(
        "cancel-consumes-item",
        "endpoint.offers:Offers.offer_again",
        "position < self._next",
        "False",
    ),
    Bug(
        "closed-connection-posts-kept",
        "router.sequencer:Sequencer._take_batch",
        "submission.submitter.open",
        "True",
        theme="failed-commits",
    ),
    Bug("page-loses-its-cursor", "kernel.paging:read_page", "more or len(rows) > limit", "False"),
    Bug(
        "crossed-cancel-gives-nothing-back",
        "kernel.hostcalls:HostCalls._reply",
        "self._undo.put(call.id, call.on_cancel)",
        "pass",
    ),
    Bug(
        "key-not-looked-up-after-wait",
        "endpoint.sender:Sender._enqueue",
        "if (receipt := (yield from keyed.find())):",
        "if (receipt := None):",
    ),
    Bug(
        "new-post-jumps-the-queue",
        "mailbox.outbox:Outbox.add",
        "self._loaded == position and ",
        "",
        theme="full-window",
    ),
]
