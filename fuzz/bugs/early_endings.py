"""Bugs in ending a question at enough answers, and in withdrawing it."""

from ..planting import Bug

FUZZER = "swarm"

_ALL = "collectives.all_gather:AllGather"

BUGS = [
    Bug(
        "decline-counts-as-enough",
        "collectives.gather:Gather.on_answer",
        "isinstance(outcome, Answered)",
        "True",
    ),
    Bug(
        "invalid-counts-as-enough",
        f"{_ALL}._open_answers",
        "isinstance(outcomes[member], Answered)",
        "outcomes[member].kind != 'declined'",
        theme="false-enough",
    ),
    Bug(
        "answers-past-enough-count",
        f"{_ALL}._open_answers",
        "fitting == self.row.enough:",
        "fitting >= (self.row.enough or 256) and len(outcomes) >= len(keys):",
        theme="false-enough",
    ),
    Bug(
        "enough-counted-by-name",
        "collectives.operations:Operations.answers",
        "entry[1].sequence",
        "entry[0]",
        theme="false-enough",
    ),
    Bug(
        "enough-taken-on-trust",
        f"{_ALL}.on_close",
        "if enough:",
        "if row.enough:",
        theme="false-enough",
    ),
    Bug("empty-keys-withdraw", f"{_ALL}.on_close", "body.keys is msgspec.UNSET", "not body.keys"),
    Bug(
        "withdrawal-after-close",
        f"{_ALL}._post_close",
        ".state is OperationState.CLOSING:",
        ".state is OperationState.CLOSING and reveal:",
        theme="withdrawals",
    ),
    Bug(
        "withdrawal-reveals-keys",
        f"{_ALL}.withdraw",
        "reveal=False",
        "reveal=True",
        theme="withdrawals",
    ),
    Bug(
        "any-member-withdraws",
        "collectives.gather:spare_member",
        "named == (post.author, post.conversation, post.request)",
        "request.post == post.request",
        theme="withdrawals",
    ),
    Bug("member-not-told", "collectives.gather:Gather.finish", "member not in outcomes", "False"),
    Bug(
        "ended-request-still-offered",
        "mailbox.inbox:Inbox.retract",
        "self._remove(token, position, address_of(delivery))",
        "pass",
        theme="withdrawals",
    ),
    Bug(
        "withdrawn-gather-tells-nobody",
        "collectives.gather:Gather.finish",
        "closed_by in ('enough', 'withdrawn')",
        "closed_by == 'enough'",
        theme="withdrawals",
    ),
]
