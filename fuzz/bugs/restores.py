"""Bugs in healing after a restore of the router's store."""

from ..planting import Bug

FUZZER = "swarm"
BUGS = [
    Bug(
        "lost-messages-not-resent",
        "endpoint.breaks:Breaks._line_up_lost",
        "post.author == box.me",
        "False",
        theme="restores",
    ),
    Bug(
        "first-lost-record-skipped",
        "endpoint.breaks:Breaks._follow",
        "conversation.place(head.sequence) + 1",
        "conversation.place(head.sequence) + 2",
        theme="restores",
    ),
    Bug(
        "lost-conversation-overlooked",
        "endpoint.breaks:Breaks._pass_restore",
        "yield from each_row(box, HEADS, follow_unlisted)",
        "pass",
        theme="restores",
    ),
    Bug(
        "repeat-delivered",
        "endpoint.repeats:take_resent",
        "repeat=not new",
        "repeat=False",
        theme="restores",
    ),
    Bug(
        "outbox-before-resends",
        "mailbox.resends:Resends.add_waiting",
        "_MIDDLE + self.round",
        "self.round",
        theme="restores",
    ),
    Bug(
        "outbox-sent-before-the-mark",
        "mailbox.uplink:Uplink.takes_posts",
        " and (not self.breaks_ahead)",
        "",
        theme="restores",
    ),
    Bug(
        "resend-overtakes-rejected",
        "endpoint.resender:Resender._append",
        "in_order=True",
        "in_order=False",
        theme="restores",
    ),
    Bug(
        "rejected-resend-dropped",
        "endpoint.resender:Resender._append",
        "self._park(each.members, reasons[index], parked)",
        "yield from box.resends.remove(each.first)",
        theme="restores",
    ),
    Bug(
        "operation-outlives-the-mark",
        "endpoint.interruption:Interruption._end_operations",
        "yield from operation.fail(why)",
        "pass",
        theme="restores",
    ),
    Bug(
        "request-outlives-the-mark",
        "endpoint.interruption:Interruption._end_operations",
        "yield from collectives.requests.end(id)",
        "yield from ()",
        theme="restores",
    ),
    Bug(
        "new-era-overwrites-history",
        "mailbox.conversations:Conversation.place",
        "era << ERA_SHIFT | sequence",
        "sequence",
        theme="restores",
    ),
    Bug(
        "break-ends-after-one-page",
        "router.breaks:PendingBreak.read",
        "len(heads) == _HEADS_AT_ONCE",
        "False",
        theme="restores",
    ),
    Bug(
        "own-receipt-not-shown",
        "mailbox.uplink:Uplink._say_hello",
        "self.claim if version >= 2 else None",
        "None",
        theme="restores",
    ),
    Bug(
        "restore-kept-quiet",
        "endpoint.breaks:Breaks._note_restore",
        "box.problems.report(",
        "print and (",
        theme="false-marks",
    ),
    Bug(
        "hidden-mark-ignored",
        "endpoint.repeats:check_mark",
        "mark not in box.marks",
        "False",
        theme="false-marks",
    ),
    Bug(
        "lost-post-replayed",
        "mailbox.conversations:Conversations.is_replay",
        "conversation.mended",
        "False",
        theme="false-marks",
    ),
]
