"""Bugs in the quota, and in counting what each agent has stored."""

from ..planting import Bug

FUZZER = "router"

BUGS = [
    Bug(
        "quota-ignores-the-new-post",
        "router.quota:QuotaCheck.admits",
        " + len(post.encoded) <=",
        " <=",
    ),
    Bug(
        "quota-forgets-within-a-batch",
        "router.use:UseCounts.of",
        "if name in self._changed:",
        "if False:",
    ),
    Bug(
        "close-never-exempt",
        "router.quota:QuotaCheck.admits",
        " or self._exempt(post)",
        "",
    ),
    Bug(
        "close-exempt-again",
        "router.quota:QuotaCheck._exempt",
        " or self._row(EXEMPTED.prefix + close.request)",
        "",
    ),
    Bug(
        "close-exempt-for-anothers-post",
        "router.quota:QuotaCheck._exempt",
        "(request.author, request.conversation) != (close.author, close.conversation)",
        "request.conversation != close.conversation",
    ),
    Bug(
        "close-exempt-for-a-close",
        "router.quota:QuotaCheck._exempt",
        "request.role is not Role.MESSAGE",
        "False",
    ),
    Bug(
        "large-close-exempt",
        "router.quota:QuotaCheck._exempt",
        "not _is_small(close, len(request.wraps))",
        "False",
    ),
    Bug(
        "trickle-is-a-flood",
        "router.quota:QuotaCheck._trickle",
        "self._time < TRICKLE.decode(row)",
        "False",
    ),
    Bug(
        "trickle-is-overtaken",
        "router.quota:QuotaCheck.admits",
        "trickles and post.author in self._waiting",
        "False",
    ),
    Bug(
        "trickle-gives-no-sign-of-life",
        "router.trickle:Trickle.append",
        "self._feed.reassure()",
        "pass",
    ),
    Bug(
        "old-counts-survive-a-recount",
        "router.use:UseCounts.of",
        " and use.since == self.since",
        "",
    ),
]
