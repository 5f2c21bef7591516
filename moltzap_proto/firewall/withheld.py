"""Keeping what the firewall has withheld, until the owner releases it or it is forgotten.

A withheld post is stored once, as the record that its conversation's chain needs anyway. Its entry
is kept without the words, which are read from the record again if the owner asks for them.
Otherwise a blocked stranger could fill the disk three times as fast as the link allows.
"""

from msgspec import structs

from ..codec import excerpt
from ..errors import ReadError
from ..forms.form import copy_schema, travelled_form
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..mailbox.mailbox import Mailbox
from ..posts.body import read_body
from ..posts.post import parse_post
from ..schema.endpoint import (
    HELD_TEXTS,
    RECORDS,
    WITHHELD_ENTRIES,
    HeldText,
    QueuedEnding,
    QueuedPost,
)
from ..values import Candidate
from . import candidates
from .attachments import attach
from .decisions import Decisions

_BLANK = Candidate("incoming", "message", "", "", "", [], "", 0)


def post_candidate(base: Candidate, entry: QueuedPost) -> Candidate:
    """What the rules are shown of a message or a question."""
    message, request = entry.message, entry.request
    if request is None:
        return attach(candidates.message(base, message.sender, message.content), message)
    form = None if entry.expired else request.requested_schema
    return attach(candidates.question(base, message.sender, request.question, form), message)


class WithheldStore:
    """The withheld entries, and the texts of the checks that stopped them."""

    def __init__(self, mailbox: Mailbox, decisions: Decisions) -> None:
        self._box = mailbox
        self._journal = mailbox.journal
        self._decisions = decisions

    def keep_post(self, id: str, entry: QueuedPost) -> Steps[None]:
        """Keep a post that the check `id` has stopped."""
        held = yield from self._journal.get(HELD_TEXTS, id.encode())
        if held and (yield from self._journal.get(RECORDS, _record_key(entry))):
            self._journal.put(HELD_TEXTS, id.encode(), HeldText("", held.parked))
            entry = _without_words(entry)
        self._journal.put(WITHHELD_ENTRIES, entry.message.post_id.encode(), entry)

    def text(self, id: str) -> Steps[HeldText]:
        """What a check has withheld."""
        held = (yield from self._journal.get(HELD_TEXTS, id.encode())) if id.isascii() else None
        if held is None:
            raise ReadError("unknown-check", f"{excerpt(id)} is not a check that withheld anything")
        if held.parked and not held.text:
            entry = yield from self._entry(held.parked[0])
            if isinstance(entry, QueuedPost):
                return HeldText(post_candidate(_BLANK, entry).text, held.parked)
        return held

    def take(self, id: str, held: HeldText) -> Steps[list[QueuedPost | QueuedEnding]]:
        """Take out the entries that releasing a check sets going. Its text stays readable."""
        entries = []
        for key in held.parked:
            if entry := (yield from self._entry(key)):
                self._journal.delete(WITHHELD_ENTRIES, key.encode())
                entries.append(entry)
        self._journal.put(HELD_TEXTS, id.encode(), held)
        return entries

    def forget(self, id: str) -> Steps[None]:
        """Delete a check's decision and its text, if there was such a check."""
        if (yield from self._decisions.remove(id)):
            self._journal.delete(HELD_TEXTS, id.encode())

    def _entry(self, key: str) -> Steps[QueuedPost | QueuedEnding | None]:
        """A withheld entry, with its words."""
        entry = yield from self._journal.get(WITHHELD_ENTRIES, key.encode())
        if not isinstance(entry, QueuedPost) or entry.message.content:
            return entry
        box = self._box
        record = yield from self._journal.get(RECORDS, _record_key(entry))
        conversation = yield from box.conversations.find(entry.conversation)
        if not (record and conversation):
            return None
        post = parse_post(record.post)
        author = yield from box.conversations.card(conversation, post.author)
        body = read_body(post.open(post.unwrap(conversation.identity or box.identity, author)))
        message = structs.replace(entry.message, content=body.content, metadata=body.metadata)
        request = entry.request and structs.replace(
            entry.request,
            question=candidates.text_of(body.content),
            requested_schema=copy_schema(travelled_form(body.collective.requested_schema).schema),
            metadata=body.metadata,
        )
        return structs.replace(entry, message=message, request=request)


def _record_key(entry: QueuedPost) -> bytes:
    return entry.conversation + number(entry.sequence)


def _without_words(entry: QueuedPost) -> QueuedPost:
    message = structs.replace(entry.message, content=[], metadata={})
    request = entry.request and structs.replace(
        entry.request, question="", requested_schema={}, metadata={}
    )
    return structs.replace(entry, message=message, request=request)
