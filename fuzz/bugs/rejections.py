"""Bugs in how the router rejects one post, and in what its author then does."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "held-post-rejected",
        "router.agent_calls:AgentCalls._rejections",
        "id not in held",
        "True",
        theme="rejections",
    ),
    Bug(
        "rejected-post-stays",
        "mailbox.outbox:Outbox._take_rejections",
        "self._remove(id, sending)",
        "pass",
        theme="rejections",
    ),
    Bug(
        "rejection-drops-the-batch",
        "mailbox.outbox:Outbox._take_rejections",
        "reasons = {rejection.index: rejection.reason for",
        "reasons = {at: rejection.reason for at in range(len(ids)) for",
        theme="rejections",
    ),
    Bug(
        "rejection-not-told",
        "endpoint.rejections:Rejections.on_rejected",
        "box.inbox.add(",
        "(",
        theme="rejections",
    ),
    Bug(
        "rejection-ends-the-gather",
        "collectives.gather:Gather.on_rejected",
        "standing.answered < len(self.row.asked)",
        "False",
        theme="rejections",
    ),
]
