"""Bugs that make a router delete too much or too little, or an agent pass a gap carelessly."""

from ..planting import Bug

FUZZER = "swarm"

_SPARE = "router.trimming:Reader.can_spare"
_TRIM = "router.trimming:Trim.apply"
_PASS = "endpoint.breaks:Breaks._pass_gap"

BUGS = [
    Bug("untaken-deleted", _SPARE, "position <= self.taken", "True", "deletion"),
    Bug("young-deleted", _SPARE, "return stamp < cutoffs.taken", "return True", "deletion"),
    Bug("release-expires", _SPARE, "self.crosses_gaps", "True", "deletion"),
    Bug(
        "taken-not-synced",
        "mailbox.taken:TakenReports._report",
        "journal.sync()",
        "pass",
        "deletion",
    ),
    Bug(
        "deleted-by-first-reader",
        "router.trimming:Trim._trimmed_by_others",
        "min(",
        "max(",
        "deletion",
    ),
    Bug(
        "last-record-stays",
        _TRIM,
        "record.sequence <= let_go",
        "record.sequence < let_go",
        "deletion",
    ),
    Bug("trimmed-entry-stays", _TRIM, "position > 1", "False", "deletion"),
    Bug(
        "jump-not-noticed",
        "router.deletion_clock:_advanced",
        "time - clock.time > LARGE_JUMP",
        "False",
        "deletion",
    ),
    Bug("gap-not-reported", _PASS, "self._report_missed(passage)", "()", "gaps"),
    Bug(
        "gap-taken-for-silence",
        "endpoint.interruption:Interruption.everything",
        "yield from self._end_operations(why, among)",
        "yield from self._end_operations(why, among and ())",
        "gaps",
    ),
    Bug("gap-fails-everything", _PASS, "MISSED, passage.missed", "MISSED", "gaps"),
    Bug(
        "outbox-crosses-gap",
        "endpoint.interruption:Interruption.everything",
        "yield from self._clear_outbox(why, among)",
        "yield from self._clear_outbox(why, among and ())",
        "gaps",
    ),
    Bug(
        "unchecked-not-reported",
        "mailbox.certified:Certified.report_if_unchecked",
        "self.unchecked",
        "False",
        "stale-answers",
    ),
    Bug(
        "unchecked-answer-revealed",
        "collectives.all_gather:AllGather.on_answer",
        "opens and (not answer.unchecked)",
        "opens",
        "stale-answers",
    ),
]
