"""Bugs in how a gather or an all_gather counts its answers and ends."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "gather-counts-second-answer",
        "collectives.gather:Gather.on_answer",
        ".delete(AWAITED_ANSWERS,",
        ".get(AWAITED_ANSWERS,",
    ),
    Bug(
        "all-gather-counts-second-answer",
        "collectives.all_gather:AllGather.on_answer",
        "(yield from self._operations.answer_of(row, member))",
        "False",
    ),
    Bug("deadline-1-ms-early", "collectives.gather:Gather.on_answer", "stamp > ", "stamp >= "),
    Bug(
        "deadline-1-ms-late",
        "collectives.all_gather:AllGather.on_answer",
        "record.stamp > ",
        "record.stamp - 1 > ",
    ),
    Bug(
        "deadline-by-own-clock",
        "collectives.deadlines:Deadlines.settle",
        "(yield from box.uplink.sync(None))",
        "box.clock.time()",
    ),
    Bug(
        "sync-overtakes-feed",
        "router.feed:FeedSender.after",
        "self._waiting.append((position,",
        "self._waiting.append((0,",
    ),
    Bug(
        "any-member-closes",
        "collectives.all_gather:AllGather.on_close",
        "author != row.requester",
        "author is None",
    ),
    Bug(
        "early-close-accepted",
        "collectives.all_gather:AllGather.on_close",
        "not settled and ",
        "False and ",
    ),
    Bug(
        "close-after-a-day-accepted",
        "collectives.all_gather:AllGather.on_close",
        "if stamp > ",
        "if 0 > ",
    ),
    Bug(
        "hidden-answer-is-silence",
        "collectives.all_gather:AllGather.on_close",
        " in answers.items():",
        " in [each for each in answers.items() if each[0] in body.keys]:",
    ),
    Bug(
        "answer-counts-anywhere",
        "collectives.all_gather:AllGather._is_here",
        "== self.row.conversation",
        "",
    ),
    Bug(
        "request-id-taken-twice",
        "collectives.gather:Gather.join",
        "raise Fault(",
        "Fault(",
    ),
    Bug(
        "expired-request-shown",
        "collectives.requests:Requests.admit",
        "now <= item.deadline_at",
        "True",
    ),
]
