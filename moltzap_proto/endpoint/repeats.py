"""Recognising a message that comes a second time after a restore, so that it is delivered once."""

from contextlib import suppress

from msgspec import structs

from ..addresses import agent_address
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import read_body
from ..posts.identity import Fault
from ..posts.post import Post, parse_post
from ..posts.record import Record
from ..posts.resend import Original, find_original
from ..schema.endpoint import post_key
from .interruption import open_own


def take_resent(box: Mailbox, certified: Certified) -> Steps[Certified]:
    """If a post sends a message again, put that message's first post in its place.

    The message then has its first id in every way. If it is ours, it has come back. Only a post
    with the role of a message can do this, and never one from the outbox.
    """
    post = certified.post
    try:
        opened = certified.open(box.identity)
        certified = structs.replace(certified, opened=opened)
        original = _plain_original(post, opened[1])
    except Fault:  # reading the post will meet it again, and report it
        return certified
    if original:
        check_mark(box, certified, original.restore)
        new = yield from box.conversations.note_resent(original.post, certified.record.stamp)
        new &= not (yield from box.conversations.traces.reach(original.post, original.stamp))
        opened = original.key, original.body
        certified = structs.replace(
            certified, post=original.post, opened=opened, original=original, repeat=not new
        )
    if post.author == box.me and (resend := (yield from box.resends.remove(certified.post.id))):
        # Any other post that carries it was made by a copy of this profile.
        ours = not original or resend.sealed == post.encoded
        certified = structs.replace(certified, from_outbox=ours)
    return certified


def _plain_original(post: Post, body: bytes) -> Original | None:
    """Only a message can be sent again. A request with a `first` is just a request."""
    original = find_original(post, body)
    return None if original is None or read_body(original.body).collective else original


def is_back(box: Mailbox, record: Record, fault: Fault) -> Steps[bool]:
    """Whether a post that we know already is no replay, but one that a backup has brought back.

    That happens when a backup is restored that an earlier restore had passed over.
    """
    if fault.kind != "post-replayed" or not box.marks.latest:
        return False
    post = parse_post(record.post)
    if post.author == box.me:
        with suppress(Fault):
            if original := open_own(box, post):
                yield from box.resends.remove(original.post.id)
    stamp = yield from box.conversations.stamp_of(post_key(post.conversation, post.seen, post.id))
    return stamp == record.stamp or box.uplink.breaks_ahead > 0


def check_mark(box: Mailbox, certified: Certified, mark: bytes | None) -> None:
    """Report a restore that a post's author has been through and we have not."""
    if mark and mark not in box.marks:
        detail = (
            f"{agent_address(certified.post.author)} says that the router's store was restored, "
            "but the router has not told this agent. One of the two lies, and members may have "
            "different results for operations of that time"
        )
        box.problems.report("restore-unseen", detail)
