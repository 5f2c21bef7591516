"""Re-checking a whole stored history, offline and a page at a time."""

from msgspec import structs

from ..errors import StoreError
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..mailbox.certified import describe
from ..mailbox.conversations import Conversation
from ..mailbox.mailbox import Mailbox
from ..posts.body import read_body
from ..posts.identity import Fault, conversation_id
from ..posts.post import Head, post_id
from ..posts.record import Record, next_head
from ..posts.resend import find_original
from ..schema.endpoint import MEMBERS, MESSAGES, RECORDS
from ..schema.healing import ERA_SHIFT
from ..values import Problem, Verification
from .record_checks import post_of

_PAGE = 256
_MAX_PROBLEMS = 100


class Verifier:
    """One run of `verify`, which finds out whether stored records have been altered or lost."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._records = 0
        self._problems: list[Problem] = []

    def run(self) -> Steps[Verification]:
        conversations, start, more = 0, b"", True
        while more:
            rows, more = yield from self._box.journal.scan(MEMBERS, start, limit=_PAGE)
            for id, _ in rows:
                conversations, start = conversations + 1, id + b"\0"
                try:
                    yield from self._conversation(id)
                except StoreError as error:
                    self._note(f"store-{error.reason}", error.detail)
        return Verification(conversations, self._records, self._problems)

    def _conversation(self, id: bytes) -> Steps[None]:
        box = self._box
        conversation = yield from box.conversations.find(id)
        assert conversation
        cards = (yield from box.conversations.cards(conversation)) if conversation.trusted else {}
        if conversation_id(cards.values()) != id:
            self._note("card-changed", f"{conversation.address} is not among the pinned cards")
            return
        starts = [Head(), *(era.after for era in conversation.eras)]
        ends = [*(era.ended for era in conversation.eras), conversation.window.head]
        for era, (start, end) in enumerate(zip(starts, ends, strict=True)):
            yield from self._era(conversation, era, start, end)

    def _era(self, conversation: Conversation, era: int, head: Head, end: Head) -> Steps[None]:
        """Check the records between two breaks, which follow `head` and reach `end`."""
        box, id, base = self._box, conversation.id, era << ERA_SHIFT
        while head.sequence < end.sequence:
            # It is read for each page, since more may have been forgotten meanwhile.
            place, trace = (yield from box.conversations.traces.last(id)) or (0, None)
            if place >= base + end.sequence:
                return
            if trace and place > base + head.sequence:
                head = Head(place - base, trace.hash)
            start, stop = (id + number(base + each.sequence + 1) for each in (head, end))
            rows, _ = yield from box.journal.scan(RECORDS, start, stop, limit=_PAGE)
            for _, record in rows:
                previous, head = head, next_head(head, record.stamp, post_id(record.post))
                if head != Head(record.sequence, record.hash):
                    self._broken(conversation, head)
                    return
                self._records += 1
                try:
                    yield from self._record(conversation, era, record, previous)
                except Fault as fault:
                    self._note(fault.kind, describe(conversation, record, fault))
            if not rows:
                break
            yield from box.kernel.sleep(0)
        if head != end:
            self._broken(conversation, end)

    def _record(
        self, conversation: Conversation, era: int, record: Record, previous: Head
    ) -> Steps[None]:
        box = self._box
        post = post_of(record, conversation)
        author = yield from box.conversations.card(conversation, post.author)
        post.verify(author)
        if post.seen != previous and not (
            post.seen.sequence < record.sequence
            and (yield from box.conversations.hash_at(conversation, post.seen.sequence, era))
            in (post.seen.hash, None)
        ):
            raise Fault("history-fork", "its author saw another history")
        shown = yield from box.journal.get(
            MESSAGES, conversation.id + number(era << ERA_SHIFT | record.sequence)
        )
        if shown:
            plaintext = post.open(post.unwrap(conversation.identity or box.identity, author))
            signed = conversation.message(record, post, read_body(plaintext))
            original = find_original(post, plaintext)
            if original and shown.post_id == original.post.formatted_id:
                signed = structs.replace(signed, post_id=shown.post_id)
            # The first release stored a message without the keys that it did not know.
            plain = structs.replace(signed, reply_to=None, metadata={})
            if structs.replace(shown, operation_id=None) not in (signed, plain):
                raise Fault("message-altered", "the stored message is not what was signed")

    def _broken(self, conversation: Conversation, head: Head) -> None:
        detail = f"record {head.sequence} of {conversation.address} is missing or altered"
        self._note("chain-broken", detail)

    def _note(self, kind: str, detail: str) -> None:
        if len(self._problems) < _MAX_PROBLEMS:
            self._problems.append(Problem(kind, detail))
