"""Bugs that make an agent whose store was lost do something twice, or never finish it."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "keys-not-rebuilt",
        "endpoint.rebuilder:Rebuilder.recover",
        "self._keys.restore(post.nonce, author, receipt)",
        "pass",
        theme="rebuilds",
    ),
    Bug(
        "answers-not-rebuilt",
        "collectives.recovery:Recovery.on_own_answer",
        "not id or ",
        "True or ",
        theme="rebuilds",
    ),
    Bug(
        "questions-not-rebuilt",
        "endpoint.rebuilder:Rebuilder._recover_own",
        "message and message.operation_id",
        "False",
        theme="rebuilds",
    ),
    Bug(
        "close-during-rebuild",
        "collectives.all_gather:AllGather._post_close",
        "self._box.rebuild.active",
        "False",
        theme="rebuilds",
    ),
    Bug(
        "send-during-rebuild",
        "mailbox.rebuild:Rebuild.wait",
        "while self.active",
        "while False",
        theme="rebuilds",
    ),
    Bug(
        "rebuild-offers-answered-request",
        "collectives.requests:Requests.restore_answer",
        "yield from self._box.inbox.retract(format_id('pst', request.post))",
        "yield from ()",
        theme="rebuilds",
    ),
]
