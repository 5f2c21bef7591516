"""Telling the host that the router has rejected one of its posts.

By then the send has been accepted, and its call may be long over, so the news comes as an inbox
item. It is only the router's word: a dishonest one can still deliver the post. Nothing here undoes
the send, therefore. Its idempotency key stays used, an answered request stays answered, and if the
post appears in the feed after all, it is certified like any other.
"""

from contextlib import suppress

from ..addresses import agent_address, format_address
from ..collectives.collectives import Collectives
from ..firewall.outgoing import OutgoingFilter
from ..kernel.kernel import Steps
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import format_id
from ..posts.identity import Fault
from ..posts.post import Post, Role, parse_post, post_id
from ..schema.endpoint import REJECTIONS
from ..values import OperationFailed

_POSTS = {Role.MESSAGE: "message", Role.ANSWER: "answer", Role.CLOSE: "close"}
_DAMAGED = "; the stored copy may be damaged, so check the disk"
_ADVICE = {
    "key-revoked": "; it was sealed for a key that has been revoked or replaced since",
    "membership-invalid": "; it no longer knows a member, who must register again",
    "quota-exceeded": (
        "; it does not fit in the room that this agent's posts may take up there, so ask the "
        "router's operator for more, or send it anew when old posts have been deleted"
    ),
    "post-malformed": _DAMAGED,
    "post-unverified": _DAMAGED,
}


class Rejections:
    """Follows up each post that the outbox has dropped on the router's word."""

    def __init__(
        self, mailbox: Mailbox, collectives: Collectives, outgoing: OutgoingFilter
    ) -> None:
        self._box = mailbox
        self._collectives = collectives
        self._outgoing = outgoing

    def on_rejected(self, encoded: bytes, reason: str) -> Steps[None]:
        box, id = self._box, format_id("pst", post_id(encoded))
        box.journal.put(REJECTIONS, post_id(encoded), reason)
        post, to, what = None, agent_address(box.me), "post"
        with suppress(Fault):  # one that was damaged in our store no longer says whom it was for
            post = parse_post(encoded)
        if post:
            to, what = (yield from self._address(post)), _POSTS[post.role]
        error = f"the router rejected the {what} to {to} ({reason}){_ADVICE.get(reason, '')}"
        box.problems.report("post-rejected", f"{id}: {error}")
        self._outgoing.on_rejected(to, id)
        if not (post and (yield from self._collectives.on_rejected(post, error))):
            # It bears the post's id, since an operation's id belongs to the item that ends it.
            box.inbox.add(f"{id}/rejected", OperationFailed(id, to, error))

    def _address(self, post: Post) -> Steps[str]:
        """A conversation is stored from its first record on. Until then its readers name it."""
        conversation = yield from self._box.conversations.find(post.conversation)
        if conversation:
            return conversation.address
        return format_address(tuple(sorted({*post.wraps, self._box.me})), self._box.me)
