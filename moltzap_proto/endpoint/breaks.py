"""Passing a break in the feed: a restore of the router's store, or a gap of deleted records.

A break says where each conversation stands at the router, and we compare that with our own head.
If the router's is ahead, we have missed records. If it is behind, the router has lost some: they
stay in our history, and those that are our own messages are put in line to be sent again. Either
way the conversation begins a new era, whose chain goes on from the router's head.

A break's pages are only stored as they come. The last one applies them all, in one step.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..link.messages import Break
from ..mailbox.conversations import Conversation
from ..mailbox.mailbox import Mailbox
from ..posts.identity import Fault
from ..posts.post import Head, parse_post
from ..posts.record import BreakHead
from ..schema.endpoint import HEADS, RECORDS, REJECTIONS, Bookmark
from ..schema.healing import BREAK_HEADS, LAST_FOREIGN_POST, MAX_ERAS, PassedMark, Resend
from .interruption import Interruption, each_row, open_own
from .record_checks import BrokenFeed, introduce

RESTORED = "the router's store was restored from a backup while it was open"
MISSED = "records of its conversation were deleted before this agent could take them"
_PAGE = 256
_NAMED = 5  # conversations in a report


class Passage:
    """What passing one break has found so far."""

    def __init__(self, page: Break, abandoned: list[PassedMark]) -> None:
        self.page = page
        self.abandoned = abandoned  # the marks of ours that the restored store does not have
        self.missed: dict[bytes, int] = {}  # how many records, by conversation
        self.lost = 0  # records that we have taken and the router no longer has
        self.forgotten = 0  # those among them that we have deleted since
        self.disowned = 0  # the lost messages by a former key of ours that a thief may have made


class Breaks:
    """Takes the pages of breaks. A break that contradicts the feed raises `BrokenFeed`."""

    def __init__(self, mailbox: Mailbox, interruption: Interruption) -> None:
        self._box = mailbox
        self._interruption = interruption
        self._staged: bytes | None = None  # the last conversation listed, if a break is under way

    def stage(self, page: Break) -> Steps[None]:
        journal = self._box.journal
        if not page.after:
            yield from self._clear()  # an earlier connection may have ended within a break
        elif page.after != self._staged:
            raise BrokenFeed("a break lacks a page")
        for head in page.heads:
            journal.put(BREAK_HEADS, head.conversation, head)
        self._staged = page.heads[-1].conversation if page.more and page.heads else None

    def apply(self, page: Break, last: Bookmark) -> Steps[Bookmark]:
        """Pass the break whose last page this is, and give the bookmark that follows it."""
        box = self._box
        passage = Passage(page, box.marks.after(page.previous) if page.kind == "restore" else [])
        if page.kind == "gap":
            yield from self._pass_gap(passage, last)
        elif not page.id or (page.previous and page.previous not in box.marks.standing):
            raise BrokenFeed("a restore does not follow those before it")
        elif page.crossed:
            self._note_restore(passage, last)
            return last
        else:
            yield from self._pass_restore(passage, last)
            if passage.missed:
                yield from self._report_missed(passage)
        yield from self._clear()
        return Bookmark(page.position, page.hash, page.stamp)

    def _pass_gap(self, passage: Passage, last: Bookmark) -> Steps[None]:
        if passage.page.position <= last.position or passage.page.stamp < last.stamp:
            raise BrokenFeed("a gap leads backwards")
        broken = None
        try:
            yield from each_row(self._box, BREAK_HEADS, partial(self._follow_listed, passage))
        except BrokenFeed as error:  # the heads before it have been followed, and will be stored
            broken = error
        if passage.missed:
            yield from self._interruption.everything(MISSED, passage.missed)
            yield from self._report_missed(passage)
        if broken:
            raise broken

    def _pass_restore(self, passage: Passage, last: Bookmark) -> Steps[None]:
        box = self._box

        def follow_unlisted(id: bytes, _: Head) -> Steps[None]:
            if (yield from box.journal.get(BREAK_HEADS, id)) is None:
                conversation = yield from box.conversations.find(id)
                assert conversation
                yield from self._follow(passage, conversation, Head())

        yield from self._interruption.everything(RESTORED)
        try:
            yield from each_row(box, HEADS, follow_unlisted)
            yield from each_row(box, BREAK_HEADS, partial(self._follow_listed, passage))
        finally:  # a router must not undo anything unseen, even with a break that makes no sense
            self._note_restore(passage, last)

    def _follow_listed(self, passage: Passage, id: bytes, listed: BreakHead) -> Steps[None]:
        conversation = yield from self._box.conversations.find(id)
        if not (conversation and conversation.begun):
            conversation = yield from introduce(self._box, id, listed.cards)
        yield from self._follow(passage, conversation, Head(listed.sequence, listed.hash))

    def _follow(self, passage: Passage, conversation: Conversation, head: Head) -> Steps[None]:
        """Make a conversation go on from the router's head."""
        conversations, ours = self._box.conversations, conversation.window.head
        if head == ours:
            return
        if len(conversation.eras) >= MAX_ERAS:
            raise BrokenFeed(f"{conversation.address} has had too many breaks")
        behind = (yield from conversations.agrees(conversation, head)) is not False
        if behind and passage.page.kind == "restore":
            held, start = head.sequence, conversation.place(head.sequence) + 1
            kept = yield from self._line_up_lost(passage, conversation, start, 0)
            passage.lost += ours.sequence - held
            passage.forgotten += max(conversation.taken_after(held) - kept, 0)
        elif passage.abandoned:
            # The backup is from a history that an earlier restore had given up. The two parted at
            # that restore, and we cannot tell what came between: resending too much does no harm.
            held = 0
            yield from self._line_up_lost(passage, conversation, 0, passage.abandoned[0].stamp)
            if not (yield from self._ever_held(conversation, head)):
                passage.missed[conversation.id] = head.sequence
        elif head.sequence > ours.sequence:
            held = ours.sequence
            passage.missed[conversation.id] = head.sequence - held
        else:
            raise BrokenFeed(f"a break contradicts the history of {conversation.address}")
        conversations.begin_era(conversation, head, held)

    def _ever_held(self, conversation: Conversation, head: Head) -> Steps[bool]:
        for era in range(len(conversation.eras)):
            hash = yield from self._box.conversations.hash_at(conversation, head.sequence, era)
            if hash == head.hash:
                return True
        return False

    def _line_up_lost(
        self, passage: Passage, conversation: Conversation, place: int, stamp: int
    ) -> Steps[int]:
        """Have our messages from this place and stamp on sent again.

        Gives how many records it has found that are in the chain as it stood before this break.
        """
        box, id = self._box, conversation.id
        # Our present key must not sign what a thief has said with a former one.
        former = conversation.identity is not box.identity
        doubted = (yield from box.journal.get(LAST_FOREIGN_POST, b"")) if former else None
        start, more, latest, found = id + number(place), True, 0, 0
        while more:
            rows, more = yield from box.journal.scan(RECORDS, start, id + END, limit=_PAGE)
            for key, record in rows:
                start, place = key + b"\0", int.from_bytes(key[-8:])
                found += place == conversation.place(record.sequence)
                latest = max(latest, record.stamp)  # stamps can fall from one era to the next
                with suppress(Fault):  # the chain has bad posts too
                    post = parse_post(record.post)
                    mine = post.author == box.me and post.conversation == id
                    # No endpoint leaves a member out, and we might not know such a post again.
                    mine &= set(post.wraps) == set(conversation.members)
                    original = open_own(box, post) if mine and record.stamp >= stamp else None
                    if original and (yield from self._was_given_up(original.post.id)):
                        continue
                    if original and doubted and record.stamp <= doubted:
                        passage.disowned += 1
                    elif original:
                        rank = number(latest) + number(place) + id
                        resend = Resend(original.post.id, id, conversation.members, place)
                        yield from box.resends.add_lost(resend, rank)
        return found

    def _was_given_up(self, first: bytes) -> Steps[bool]:
        """The host has been told that such a message failed, and may have sent its words anew."""
        return (yield from self._box.journal.get(REJECTIONS, first)) == "key-revoked"

    def _clear(self) -> Steps[None]:
        def delete(id: bytes, _: BreakHead) -> Steps[None]:
            yield from ()
            self._box.journal.delete(BREAK_HEADS, id)

        return each_row(self._box, BREAK_HEADS, delete)

    def _note_restore(self, passage: Passage, last: Bookmark) -> None:
        box, page = self._box, passage.page
        box.marks.add(PassedMark(page.id, page.stamp), page.previous)
        if box.rebuild.active and not (last.position or page.position or len(box.resends)):
            return  # a new agent, which had no part in anything that the restore has undone
        state = f"of {_date(page.stamp)}" if page.stamp else "before its first post"
        detail = (
            f"the router says that on {_date(page.time)} its store was restored to its state "
            f"{state}"
        )
        if not page.crossed:
            detail += (
                f". It lost {passage.lost:,} record(s) that this agent has taken; open operations "
                f"have failed, and {len(box.resends):,} message(s) are being sent again"
            )
        if passage.forgotten:
            detail += (
                f". {passage.forgotten:,} of those records are deleted here too, so any messages "
                "of this agent among them cannot be sent again"
            )
        if passage.disowned:
            detail += (
                f". {passage.disowned:,} lost messages of this agent's former key are not sent "
                "again, because that key was also used elsewhere"
            )
        box.problems.report("router-restored", f"{detail}. Ask its operator if that is news")

    def _report_missed(self, passage: Passage) -> Steps[None]:
        missed, places = passage.missed, []
        for id in list(missed)[:_NAMED]:
            conversation = yield from self._box.conversations.find(id)
            assert conversation
            places.append(f"{missed[id]:,} of {conversation.address}")
        if len(missed) > _NAMED:
            places.append(f"more in {len(missed) - _NAMED:,} other conversations")
        detail = (
            f"the router no longer has some records from before {_date(passage.page.stamp + 999)} "
            f"that this agent's store lacks: {', '.join(places)}. The conversations go on; ask "
            "their members for whatever still matters"
        )
        self._box.problems.report("records-missed", detail)


def _date(stamp: int) -> str:
    return (
        f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=stamp):%Y-%m-%d %H:%M:%S} UTC"
    )
