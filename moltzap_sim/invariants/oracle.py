"""What the log entitles each agent to, worked out afresh from the protocol's rules.

It borrows the core's parsers and hashes, and none of its decisions.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

from msgspec import Struct

import moltzap_proto as proto
from moltzap_proto import codec
from moltzap_proto.collectives.rules import (
    all_gather_id,
    decode_close,
    decode_gather_close,
    gather_id,
)
from moltzap_proto.forms.form import travelled_form
from moltzap_proto.posts.body import Body, Terms, read_body
from moltzap_proto.posts.identity import Fault
from moltzap_proto.posts.post import Role
from moltzap_proto.values import Part

from ..router_log import Entry, RouterLog

DAY = 86_400_000
UNREADABLE = proto.Invalid("unreadable")
Replies = list[tuple[Entry, proto.Outcome]]


class Question(Struct, frozen=True):
    """One well-formed request post."""

    id: str
    entry: Entry
    text: str
    terms: Terms
    form: proto.Form

    @property
    def too_far(self) -> bool:
        return self.terms.deadline_at - self.entry.stamp > 31 * DAY


class Ending(Struct, frozen=True):
    """The parts of a result that the log decides. `outcomes` leaves out silent members."""

    outcomes: Mapping[str, proto.Outcome]
    closed_by: Literal["settled", "deadline", "enough", "withdrawn"]
    closed_at: int | None = None
    close_post_id: str | None = None


def address(members: tuple[str, ...], me: str) -> str:
    others = [name for name in members if name != me]
    return f"agent:{others[0]}" if len(others) == 1 else f"group:{','.join(members)}"


def up_to_enough(replies: Replies, enough: int | None) -> Replies:
    """The replies up to the one that is enough, or all if there is none."""
    for length in range(1, len(replies) + 1):
        if enough and _fitting(replies[:length]) == enough:
            return replies[:length]
    return replies


def _fitting(replies: Replies) -> int:
    return sum(isinstance(outcome, proto.Answered) for _, outcome in replies)


class Oracle:
    """Reads the log as the protocol says, and answers what each agent should have been given."""

    def __init__(self, log: RouterLog, liars: set[str]) -> None:
        self.by_post_id: dict[str, Entry] = {}
        self.contents: dict[Entry, list[Part]] = {}  # of messages and questions
        self.questions: dict[Entry, Question] = {}
        self.operations: dict[str, list[Question]] = {}
        self.bodies: dict[Entry, Body] = {}  # of the same entries as `contents`
        self.missed: defaultdict[str, set[Entry]] = defaultdict(set)  # in each agent's gaps
        self._copies: dict[str, list[Entry]] = {}  # the posts that carry a message, by its id
        self._places: dict[Entry, int] = {}  # in the whole log
        self.keys_change = False  # whether any key has been revoked or reissued
        self._log = log
        self._liars = liars

    def add(self, entry: Entry) -> None:
        self._places[entry] = len(self._places)
        self.by_post_id[entry.post.formatted_id] = entry
        self.by_post_id.setdefault(entry.message_id, entry)
        self._copies.setdefault(entry.message_id, []).append(entry)
        if entry.post.role is not Role.MESSAGE or entry.body is None:
            return
        try:
            body = read_body(entry.body)
            content, terms = body.content, body.collective
        except Fault:
            return
        if len(entry.body) > 2**18 and len(codec.encode(content)) > 2**18:
            return
        question = terms and self._question(entry, content, terms)
        if question:
            self.questions[entry] = question
            self.operations.setdefault(question.id, []).append(question)
        if question or not terms:
            self.contents[entry] = content
            self.bodies[entry] = body

    def can_read(self, name: str, entry: Entry) -> bool:
        """Every member is meant to read an honest message, unless its key may be an old one."""
        if name not in entry.members:
            return False
        sure = entry.author not in self._liars and not self.keys_change
        return sure or bool(entry.key_for(name))

    def copy_for(self, name: str, id: str) -> Entry | None:
        """The first post with this message that the log still has and the agent has not missed."""
        copies = self._copies.get(id, ())
        return next((e for e in copies if not (e.is_lost or e in self.missed[name])), None)

    def can_read_any(self, name: str, id: str) -> bool:
        """A liar's message that some could not read is for all, once its endpoint has resent it."""
        return any(self.can_read(name, entry) for entry in self._copies.get(id, ()))

    def passes_over(self, name: str, entry: Entry) -> bool:
        """Whether the agent has missed this post, or has had its message from an earlier one."""
        first = self.copy_for(name, entry.message_id)
        return entry in self.missed[name] or not (entry is first or entry.is_lost)

    def can_check(self, name: str, entry: Entry) -> bool:
        """Whether the agent knows the hash of the record that a post has seen, if there is one."""
        chain = self._log.conversations.get(entry.record.conversation, [])
        around = chain[max(entry.post.seen.sequence - 1, 0) : entry.post.seen.sequence + 1]
        return not (len(around) == 2 and self.missed[name].issuperset(around))

    def is_fork(self, name: str, entry: Entry) -> bool:
        """Whether a post contradicts the log at a point where this agent can see that."""
        return entry.forked and self.can_check(name, entry)

    def admits(self, name: str, entry: Entry) -> bool:
        """Whether a post belongs in this agent's history."""
        if self.passes_over(name, entry):
            return False
        if question := self.questions.get(entry):
            return (
                not question.too_far
                if name == entry.author
                else self.put_to(name, question.id) is question
            )
        readable = entry in self.contents and self.can_read(name, entry)
        return readable and not self.is_fork(name, entry)

    def put_to(self, name: str, id: str) -> Question | None:
        """The request that this member takes for an operation: the first that it does not drop."""
        for question in self.operations.get(id, ()):
            entry = question.entry
            if (
                name != entry.author
                and entry not in self.missed[name]
                and self.can_read(name, entry)
                and not (self.is_fork(name, entry) or question.too_far)
            ):
                return question
        return None

    def message(self, name: str, entry: Entry) -> proto.Message:
        group = len(entry.members) > 2
        return proto.Message(
            "group" if group else "direct",
            entry.message_id,
            address(entry.members, name),
            f"agent:{entry.author}",
            self.contents[entry],
            entry.stamp,
            [f"agent:{member}" for member in entry.members] if group else None,
            reply_to=self.bodies[entry].reply_to,
            metadata=self.bodies[entry].metadata,
        )

    def request(self, name: str, question: Question) -> proto.CollectiveRequest:
        entry, terms = question.entry, question.terms
        return proto.CollectiveRequest(
            question.id,
            terms.op,
            entry.post.formatted_id,
            f"agent:{entry.author}",
            address(entry.members, name),
            question.text,
            question.form.schema,
            terms.deadline_at,
            self.bodies[entry].metadata,
        )

    def counted(self, question: Question, before: Entry | None = None) -> Iterator[Entry]:
        """Each member's first answer, if that was stamped by the deadline."""
        heard = {question.entry.author}
        for answer in self._log.replies(question.entry, Role.ANSWER):
            if before and answer.record.sequence > before.record.sequence:
                return
            if answer.author not in heard and answer.stamp <= question.terms.deadline_at:
                yield answer
            heard.add(answer.author)

    def close(self, question: Question) -> Entry | None:
        closes = self._log.replies(question.entry, Role.CLOSE)
        return next((close for close in closes if close.author == question.entry.author), None)

    def revealed(self, close: Entry) -> Mapping[str, bytes] | Literal["withdrawn"] | None:
        """The keys in an all_gather's close, or None if it cannot be read."""
        if close.forked or close.body is None:
            return None
        try:
            keys = decode_close(close.body).keys
        except Fault:
            return None
        # Read from the bytes, so that a parser which mistakes a close for a withdrawal is seen.
        if "keys" not in codec.decode(close.body, len(close.body)):
            return "withdrawn"
        return keys if isinstance(keys, dict) else None

    def spared(self, name: str, question: Question) -> tuple[Entry, str] | None:
        """The close that tells a member that a question has ended early, and the cause."""
        if question.terms.op == "all_gather":
            ending, close = self.all_gather_ending(question), self.close(question)
            cause = ending if isinstance(ending, str) else ending.closed_by
            return (close, cause) if close and cause in ("enough", "withdrawn") else None
        for close in self._log.replies(question.entry, Role.CLOSE):
            with suppress(Fault):
                body = decode_gather_close(close.opened_with(close.key_for(name)) or b"")
                theirs = close.author == question.entry.author and not close.forked
                if theirs and body.id == question.id:
                    return close, body.closed_by
        return None

    def replies(self, questions: list[Question]) -> Replies:
        """An operation's on-time answers, in the log's order, as its requester reads them."""
        replies = [
            (answer, self.as_requester_reads(question, answer))
            for question in questions
            for answer in self.counted(question)
        ]
        return sorted(replies, key=lambda reply: self._places[reply[0]])

    def as_requester_reads(self, question: Question, answer: Entry) -> proto.Outcome:
        """An answer that it cannot check counts in a gather, where nobody else has to agree."""
        requester = question.entry.author
        if self.can_check(requester, answer):
            return self.outcome(question, answer, answer.key_for(requester))
        if question.terms.op == "all_gather":
            return UNREADABLE
        return self.verdict(question, answer.opened_with(answer.key_for(requester)))

    def gather_ending(
        self, questions: list[Question], asked: int, enough: int | None = None
    ) -> Ending:
        """How a gather ends unless it is withdrawn. Its `enough` is not in the log."""
        replies = up_to_enough(self.replies(questions), enough)
        outcomes = {answer.author: outcome for answer, outcome in replies}
        if _fitting(replies) == enough:
            return Ending(outcomes, "enough", replies[-1][0].stamp)
        if len(outcomes) == asked:
            return Ending(outcomes, "settled", replies[-1][0].stamp)
        return Ending(outcomes, "deadline")

    def all_gather_ending(self, question: Question) -> Ending | Literal["failed", "open"]:
        deadline, close = question.terms.deadline_at, self.close(question)
        if question.too_far:
            return "failed"
        if close is None:
            return "failed" if self._log.stored_time() >= deadline + DAY else "open"
        keys, closed = self.revealed(close), (close.stamp, close.post.formatted_id)
        if keys is None or close.stamp > deadline + DAY:
            return "failed"
        if isinstance(keys, str):
            return Ending({}, "withdrawn", *closed)
        opened = [
            (answer, self.outcome(question, answer, keys.get(answer.author)))
            for answer in self.counted(question, before=close)
        ]
        replies = up_to_enough(opened, question.terms.enough)
        outcomes = {answer.author: outcome for answer, outcome in replies}
        if _fitting(replies) == question.terms.enough:
            return Ending(outcomes, "enough", *closed)
        if len(replies) == len(question.entry.members) - 1:
            return Ending(outcomes, "settled", *closed)
        return Ending(outcomes, "deadline", *closed) if close.stamp > deadline else "failed"

    def to_reveal(self, question: Question) -> list[Entry]:
        """The answers whose keys an honest requester's close gives, unless it withdraws."""
        opened = self.replies([question])
        return [answer for answer, _ in up_to_enough(opened, question.terms.enough)]

    def outcome(self, question: Question, answer: Entry, key: bytes | None) -> proto.Outcome:
        return UNREADABLE if answer.forked else self.verdict(question, answer.opened_with(key))

    def verdict(self, question: Question, body: bytes | None) -> proto.Outcome:
        if body is None:
            return UNREADABLE
        if len(body.rstrip(b" ")) > question.terms.answer_limit:
            return proto.Invalid("form")
        try:
            content = codec.decode(body, len(body))
        except codec.CodecError:
            return UNREADABLE
        if isinstance(content, dict) and not question.form.problems(content):
            return proto.Answered(content)
        return proto.Declined() if content is None else proto.Invalid("form")

    def _question(self, entry: Entry, content: list[Part], terms: Terms) -> Question | None:
        asked = len(entry.members) - 1
        if terms.op == "gather" and asked == 1 and terms.nonce and len(terms.nonce) == 16:
            id = gather_id(entry.cards[entry.author], terms.nonce)
        elif terms.op == "all_gather" and asked > 1 and terms.nonce is None:
            id = all_gather_id(entry.post.id)
        else:
            return None
        if terms.deadline_at < 0 or not 0 < terms.answer_limit <= min(2**15, 2**20 // asked):
            return None
        if terms.enough is not None and not (asked > 1 and 1 <= terms.enough <= asked):
            return None
        if len(content) != 1 or not isinstance(content[0], proto.TextPart):
            return None
        try:
            return Question(
                id, entry, content[0].text, terms, travelled_form(terms.requested_schema)
            )
        except proto.CollectiveError:
            return None
