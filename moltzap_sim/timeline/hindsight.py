"""What became of each post and each question, learnt by reading a whole ledger first.

A record cannot be described truly from itself and its past. An item that enters an inbox may be
dropped by the next record, and an answer that the router stores may turn out not to count.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from moltzap_proto import (
    CollectiveRequest,
    CollectiveResult,
    MemberOutcome,
    Multicast,
    NoAnswer,
    Withheld,
)

from ..ledger import events
from ..ledger.format import LedgerRecord
from .wording import clock, name


class Fate(Struct, frozen=True):
    """What became of a post on its way to one reader.

    One that `arrived` did so with the record numbered `sequence`, at `nanos`. One that is `untimed`
    arrived too, but version 0.1 did not record when. `why` is a phrase to put before the reader.
    """

    state: Literal["arrived", "untimed", "lost"]
    why: str = ""
    sequence: int = -1
    nanos: int = 0


class Question(Struct):
    """A gather or an all_gather. `outcomes` are as the agent `seen_by` got them."""

    number: int
    started: events.CollectiveStarted
    requests: dict[str, str] = field(default_factory=dict)  # the post that asks each member
    answers: dict[str, list[str]] = field(default_factory=dict)  # each member's posts
    outcomes: list[MemberOutcome] = field(default_factory=list)
    closed_by: str | None = None
    seen_by: str = ""
    result_at: int | None = None  # when the requester got the result
    down: dict[str, str] = field(
        default_factory=dict
    )  # runtimes that were dead at its end, and how


class Hindsight:
    """The posts, questions and conversations of one ledger. Agents are bare names here."""

    def __init__(self, records: Iterable[LedgerRecord]) -> None:
        self.record_count = 0
        self.end = 0
        self.posts: dict[str, events.PostSent] = {}
        self.questions: dict[str, Question] = {}
        self.groups: dict[tuple[str, ...], int] = {}  # numbered, so that they can be told apart
        self._commits: dict[str, events.PostCommitted] = {}
        # These are all by a post's id and its reader.
        self._arrivals: dict[tuple[str, str], Fate] = {}
        self._shaped: dict[tuple[str, str], tuple[events.ItemShaped, int]] = {}
        self._withheld: set[tuple[str, str]] = set()
        self._down: dict[str, str] = {}  # by agent: "failed" or "crashed"
        for record in records:
            self.record_count, self.end = self.record_count + 1, record.elapsed_nanos
            self._learn(record)

    def readers(self, post: events.PostSent) -> list[str]:
        """Those to whom a post goes. Only the requester can read an answer."""
        if post.role == "answer" and (question := self.questions.get(post.operation_id or "")):
            return [name(question.started.requester)]
        return [member for member in members(post.sender, post.to) if member != name(post.sender)]

    def fate(self, post: events.PostSent, reader: str) -> Fate:
        key, arrival = (post.post_id, reader), self._arrivals.get((post.post_id, reader))
        question = self.questions.get(post.operation_id or "")
        if post.post_id not in self._commits and not arrival:
            return Fate("lost", "never stored by the router, so never reached")
        if post.role == "answer" and question:
            return self._fate_of_answer(post, question, arrival)
        if arrival:
            return arrival
        if key in self._shaped:
            return self._fate_of_shaped(*self._shaped[key])
        if key in self._withheld:
            return Fate("lost", "withheld by the firewall of")
        return Fate("lost", "never reached")

    def delivered_by(self, record: LedgerRecord) -> events.PostSent | None:
        """The post whose arrival this record is, if it is one."""
        post = self.posts.get(post_named_by(record.event) or "")
        if post and isinstance(record.event, events.ItemDelivered | events.PostArrived):
            fate = self.fate(post, name(record.event.agent))
            return post if fate.sequence == record.logical_sequence else None
        return None

    def _fate_of_answer(
        self, post: events.PostSent, question: Question, arrival: Fate | None
    ) -> Fate:
        commit = self._commits.get(post.post_id)
        late = (commit.stamp - question.started.deadline_at) / 1000 if commit else 0
        outcome = next((e.outcome for e in question.outcomes if e.member == post.sender), None)
        stored = [id for id in question.answers.get(name(post.sender), ()) if id in self._commits]
        if late > 0:
            return Fate("lost", f"missed the deadline by {late:,.3f} s, so not counted by")
        if stored and post.post_id != stored[0]:
            return Fate("lost", "not its first answer, so not counted by")
        if isinstance(outcome, NoAnswer):
            return Fate("lost", f"the question ended ({question.closed_by}) without it at")
        if isinstance(outcome, Withheld) and question.result_at is not None:
            return Fate("lost", "withheld by the firewall of")
        if arrival:
            return arrival
        if outcome and question.result_at is not None:
            when = clock(question.result_at)
            return Fate("untimed", f"counted in the result, which at {when} reaches")
        return Fate("lost", "never reached")

    def _fate_of_shaped(self, shaped: events.ItemShaped, nanos: int) -> Fate:
        if shaped.action == "drop":
            return Fate("lost", "dropped by a link policy on its way to")
        if shaped.action == "delay" and nanos + shaped.seconds * 1e9 < self.end:
            return Fate("untimed", f"delayed {shaped.seconds:g} s by a link policy on its way to")
        return Fate("lost", "kept by a link policy, with no release recorded, from")

    def _learn(self, record: LedgerRecord) -> None:
        match event := record.event:
            case events.CollectiveStarted():
                self.questions[event.operation_id] = Question(len(self.questions) + 1, event)
            case events.CollectiveEnded() if event.operation_id in self.questions:
                self.questions[event.operation_id].down = dict(self._down)
            case events.RuntimeEnded(outcome="failed" | "crashed"):
                self._down[name(event.agent)] = event.outcome
            case events.RuntimeReady():
                self._down.pop(name(event.agent), None)
            case events.PostSent():
                self._on_post(event)
            case events.PostCommitted():
                self._commits.setdefault(event.post_id, event)
            case events.ItemDelivered() | events.PostArrived():
                self._on_arrival(record, event)
            case events.ItemShaped():
                key = event.post_id, name(event.agent)
                self._shaped[key] = event, record.elapsed_nanos
                self._arrivals.pop(key, None)  # it is in the inbox, but the agent cannot have it
            case events.FirewallDecided():
                self._number_group(event.agent, event.address)
                if event.refusal and event.post_id:
                    self._withheld.add((event.post_id, name(event.agent)))

    def _on_post(self, post: events.PostSent) -> None:
        self.posts[post.post_id] = post
        self._number_group(post.sender, post.to)
        if question := self.questions.get(post.operation_id or ""):
            if post.role == "request":
                question.requests.update(dict.fromkeys(self.readers(post), post.post_id))
            elif post.role == "answer":
                question.answers.setdefault(name(post.sender), []).append(post.post_id)

    def _on_arrival(
        self, record: LedgerRecord, event: events.ItemDelivered | events.PostArrived
    ) -> None:
        key = post_named_by(event) or "", name(event.agent)
        if isinstance(event, events.PostArrived) or key not in self._shaped:
            arrival = Fate("arrived", "", record.logical_sequence, record.elapsed_nanos)
            self._arrivals.setdefault(key, arrival)
        result = getattr(event, "item", None)
        if isinstance(result, CollectiveResult) and (question := self.questions.get(result.id)):
            # Each agent's firewall may hide other answers, so the requester's view is preferred.
            is_requester = event.agent == question.started.requester
            if is_requester or not question.seen_by:
                question.outcomes, question.closed_by = result.outcomes, result.closed_by
                question.seen_by = name(event.agent)
            if is_requester:
                question.result_at = record.elapsed_nanos

    def _number_group(self, agent: str, address: str) -> None:
        if len(group := members(agent, address)) > 2:
            self.groups.setdefault(group, len(self.groups) + 1)


def members(agent: str, address: str) -> tuple[str, ...]:
    """The names in the conversation that `agent` knows by this address."""
    return tuple(sorted({name(agent), *address.partition(":")[2].split(",")} - {""}))


def post_named_by(event: object) -> str | None:
    """The post that an event is about. A result stands for the close that it came from."""
    if not isinstance(event, events.ItemDelivered):
        return getattr(event, "post_id", None) if isinstance(event, events.CoreEvent) else None
    match item := event.item:
        case Multicast():
            return item.message.post_id
        case CollectiveRequest():
            return item.post_id
        case CollectiveResult():
            return item.close_post_id
    return None
