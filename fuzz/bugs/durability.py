"""Bugs that let something leave a machine before it is safely on its disk."""

from ..planting import Bug

FUZZER = "swarm"

_AT_ONCE = "(lambda release: release())("

BUGS = [
    Bug("send-before-commit", "mailbox.outbox:Outbox.add", "self._journal.after_commit(", _AT_ONCE),
    Bug("reply-before-commit", "kernel.hostcalls:HostCalls._serve", "self.hold(", _AT_ONCE),
    Bug("send-not-synced", "mailbox.outbox:Outbox.add", "self._journal.sync()", "pass"),
    Bug(
        "result-not-synced",
        ("collectives.operations:Operations.announce", "collectives.operations:Operations.end"),
        "self._journal.sync()",
        "pass",
        theme="power-cuts",
    ),
    Bug(
        "log-not-synced",
        "router.sequencer:Sequencer.flush",
        "self._syncs)",
        "False)",
        theme="power-cuts",
    ),
    Bug(
        "release-overtakes-commit",
        "kernel.journal:Journal.after_commit",
        "self._in_flight is not None",
        "False",
    ),
]
