"""Bugs in how a gather or an all_gather counts its answers and ends."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "gather-counts-second-answer",
        "collectives.gather:Gather.on_answer",
        ".delete(AWAITED_ANSWERS,",
        ".get(AWAITED_ANSWERS,",
        theme="false-answers",
    ),
    Bug(
        "all-gather-counts-second-answer",
        "collectives.all_gather:AllGather.on_answer",
        "(yield from self._operations.answer_of(row, member))",
        "False",
        theme="false-answers",
    ),
    Bug(
        "deadline-1-ms-early",
        "collectives.gather:Gather.on_answer",
        "stamp > ",
        "stamp >= ",
        theme="last-moments",
    ),
    Bug(
        "deadline-1-ms-late",
        "collectives.all_gather:AllGather.on_answer",
        "record.stamp > ",
        "record.stamp - 1 > ",
        theme="last-moments",
    ),
    Bug(
        "deadline-by-own-clock",
        "collectives.deadlines:Deadlines.settle",
        "(yield from box.uplink.sync_some_day())",
        "box.clock.time()",
    ),
    Bug(
        "sync-overtakes-feed",
        "router.feed:FeedSender.after",
        "self._waiting.append((position,",
        "self._waiting.append((0,",
        theme="backlog",
    ),
    Bug(
        "any-member-closes",
        "collectives.all_gather:AllGather.on_close",
        "author != row.requester",
        "author is None",
        theme="false-closes",
    ),
    Bug(
        "early-close-accepted",
        "collectives.all_gather:AllGather.on_close",
        "elif stamp > row.terms.deadline_at",
        "elif True",
        theme="false-closes",
    ),
    Bug(
        "close-after-a-day-accepted",
        "collectives.all_gather:AllGather.on_close",
        "stamp > self._last_chance",
        "False",
        theme="false-closes",
    ),
    Bug(
        "hidden-answer-is-silence",
        "collectives.all_gather:AllGather._conclude",
        "self._succeed(outcomes,",
        "self._succeed({m: o for m, o in outcomes.items() if o != rules.UNREADABLE},",
        theme="false-closes",
    ),
    Bug(
        "answer-counts-anywhere",
        "collectives.all_gather:AllGather._is_here",
        "== self.row.conversation",
        "",
        theme="false-answers",
    ),
    Bug(
        "request-id-taken-twice",
        "collectives.gather:Gather.join",
        "(yield from surroundings.requests.find(item.id))",
        "(yield from ())",
        theme="garbage",
    ),
    Bug(
        "expired-request-shown",
        "collectives.requests:Requests.admit",
        "now <= item.deadline_at",
        "True",
    ),
    Bug(
        "agenda-sleeps-through-sooner-row",
        "kernel.agenda:Agenda.add",
        "sooner = time < self.earliest",
        "sooner = self.earliest == math.inf",
    ),
    Bug(
        "second-answer-reported-as-sent",
        "collectives.answering:Answering.prepare",
        "if request.receipt and request.answer == fingerprint:",
        "if request.receipt:",
    ),
]
