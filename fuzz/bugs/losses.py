"""Bugs in operations that go on after the router has deleted or lost some records."""

from ..planting import Bug

FUZZER = "edges"

BUGS = [
    Bug(
        "unchecked-answer-counted",
        "collectives.all_gather:AllGather.on_close",
        "answers[member].unchecked",
        "False",
    ),
    Bug(
        "close-of-deleted-request-refused",
        "router.quota:QuotaCheck._may_have_lost_its_request",
        " + _SPARE_ROOM",
        "",
    ),
    Bug(
        "gather-confirmed-while-set-aside",
        "endpoint.sender:Sender._overtaken",
        "outbox.holds",
        "outbox.awaits",
    ),
]
