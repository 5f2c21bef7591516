"""Arranges a ledger's records as the page's rows, with a lane for each agent.

A solid arrow tip means that the post reached that agent at that row's time, and nothing else does.
A post that takes longer has a hollow tip where it is sent, and a row of its own where it arrives.
"""

from itertools import chain
from typing import Literal

import msgspec
from msgspec import Struct, field

from moltzap_proto import CollectiveResult, OperationFailed
from moltzap_proto.visible import visible_text

from ..ledger import events
from ..ledger.format import LedgerRecord
from .hindsight import Hindsight, Question, members, post_named_by
from .summaries import actor, conversation_name, question_of, summarise
from .wording import Note, clock, name

_PROMPT = 100_000_000  # what arrives within this many nanoseconds may share its sending's row
_MOST_TIMES = 3  # that a row lists for its later arrivals, each of which has a row too
_INSTANT_FAULTS = ("reset", "clock-jump")


class Tip(Struct):
    """Where an arrow ends. `time` is when the post arrives there, if that is known."""

    lane: str
    state: Literal["arrived", "later", "lost"]
    time: str = ""


class Row(Struct, omit_defaults=True):
    """One row, as the page's script gets it.

    Arrows go from `lanes[0]` to the `tips`. A bar covers `lanes`, down to the row `until`, or to
    the end if that is -1. `threads` are the conversations and the question that it belongs to.
    """

    time: str
    nanos: int
    kind: str
    who: str
    text: str
    lanes: list[str]
    quote: str = ""
    notes: list[Note] = field(default_factory=list)
    tips: list[Tip] = field(default_factory=list)
    until: int | None = None
    late: bool = False
    question: str = ""
    threads: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    records: list[str] = field(default_factory=list)


class Layout:
    """Takes a ledger's records in order, and gathers its `rows`, `lanes` and `threads`."""

    def __init__(self, past: Hindsight) -> None:
        self.rows: list[Row] = []
        self.lanes: dict[str, None] = {}
        self.threads: dict[str, str] = {}  # the name of each, by its key
        self._past = past
        self._places: dict[str, int] = {}  # the row of a post, or of an operation's end, by its id
        self._last_acted: dict[str, int] = {}  # the latest row in which each agent did something
        self._bars: dict[str | int, Row] = {}

    def add(self, record: LedgerRecord) -> None:
        row = self._earlier_row_for(record) or self._new_row(record)
        whole = msgspec.json.format(msgspec.json.encode(record), indent=1)
        row.records.append(visible_text(whole.decode()))

    def finish(self) -> None:
        """Say on each post's row when it reaches those whom it does not reach at once."""
        for row in self.rows:
            later: dict[str, list[str]] = {}
            for tip in row.tips:
                if tip.state == "later" and tip.time:
                    later.setdefault(tip.time, []).append(tip.lane)
            notes = [Note(f"reaches {', '.join(who)} at {at}") for at, who in later.items()]
            if len(notes) > _MOST_TIMES:
                notes = [Note(f"reaches {', '.join(chain(*later.values()))} later")]
            row.notes += notes

    def _earlier_row_for(self, record: LedgerRecord) -> Row | None:
        """The row that shows this record too, unless it needs one of its own."""
        event = record.event
        place = self._places.get(post_named_by(event) or "")
        if isinstance(event, events.PostCommitted) and place is not None:
            return self.rows[place]
        if not isinstance(event, events.ItemDelivered | events.PostArrived):
            return None
        agent, item = name(event.agent), getattr(event, "item", None)
        if place is not None and self._past.delivered_by(record):
            if not self._is_prompt(record, place, agent):
                return None
            for tip in self.rows[place].tips:
                tip.state = "arrived" if tip.lane == agent else tip.state
        if isinstance(item, CollectiveResult | OperationFailed):
            place = self._places.get(item.id)
            differs = isinstance(item, OperationFailed) or summarise(record, self._past).notes
            if place is None or differs or not self._is_prompt(record, place, agent):
                return None
            self.rows[place].lanes.append(agent)
            self.lanes.setdefault(agent)
        return None if place is None else self.rows[place]

    def _is_prompt(self, record: LedgerRecord, place: int, agent: str) -> bool:
        """Nothing may be drawn as arriving before something that its reader in fact did first."""
        waited = record.elapsed_nanos - self.rows[place].nanos
        return waited <= _PROMPT and self._last_acted.get(agent, -1) <= place

    def _new_row(self, record: LedgerRecord) -> Row:
        summary, nanos = summarise(record, self._past), record.elapsed_nanos
        row = Row(
            clock(nanos),
            nanos,
            summary.kind,
            _shown(actor(record)),
            _shown(summary.text),
            [name(record.producer)] if record.producer.startswith("agent:") else [],
            _shown(summary.quote),
            [Note(_shown(note.text), _shown(note.quote), note.bad) for note in summary.notes],
            ids=[id for id in {post_named_by(record.event): 0, record.correlation_id: 0} if id],
        )
        self._draw(record, row)
        self._file(record, row)
        if row.kind != "routine":
            actors = [row.tips[0].lane] if row.late else row.lanes
            self._last_acted.update(dict.fromkeys(actors, len(self.rows)))
        self.lanes.update(dict.fromkeys([*row.lanes, *(tip.lane for tip in row.tips)]))
        self.rows.append(row)
        return row

    def _draw(self, record: LedgerRecord, row: Row) -> None:
        match event := record.event:
            case events.RunStarted():
                self.lanes.update(dict.fromkeys(map(name, event.agents)))
            case events.PostSent():
                self._places[event.post_id] = len(self.rows)
                row.lanes = [name(event.sender)]
                row.tips = [self._tip(event, reader) for reader in self._past.readers(event)]
            case events.ItemDelivered() | events.PostArrived():
                post, place = self._past.delivered_by(record), None
                if post and (place := self._places.get(post.post_id)) is not None:
                    tips, agent = self.rows[place].tips, name(event.agent)
                    if any(tip.lane == agent and tip.state == "later" for tip in tips):
                        row.lanes, row.late = [name(post.sender)], True
                        row.tips = [Tip(agent, "arrived", row.time)]
                        row.notes.append(Note(f"sent at {self.rows[place].time}"))
            case events.CollectiveStarted():
                self._bars[event.operation_id], row.until = row, -1
            case events.CollectiveEnded():
                row.lanes = []  # each agent gets a dot as the result reaches it
                self._places[event.operation_id] = len(self.rows)
                self._end_bar(event.operation_id)
            case events.FaultInjected():
                row.lanes = list(map(name, event.targets))
                if event.fault.get("kind") not in _INSTANT_FAULTS:
                    self._bars[event.number], row.until = row, -1
            case events.FaultHealed():
                row.lanes = list(map(name, event.targets))
                self._end_bar(event.number)
            case events.ItemShaped():
                row.lanes = [name(event.agent)]

    def _tip(self, post: events.PostSent, reader: str) -> Tip:
        fate = self._past.fate(post, reader)
        if fate.state == "lost":
            return Tip(reader, "lost")
        return Tip(reader, "later", clock(fate.nanos) if fate.state == "arrived" else "")

    def _end_bar(self, key: str | int) -> None:
        if row := self._bars.get(key):
            row.until = len(self.rows)

    def _file(self, record: LedgerRecord, row: Row) -> None:
        """Put a row in its conversation and under its question."""
        event, question = record.event, question_of(record, self._past)
        if post := self._past.posts.get(post_named_by(event) or ""):
            conversations = [members(post.sender, post.to)]
        elif isinstance(event, events.FirewallDecided):
            conversations = [members(event.agent, event.address)]
        else:
            conversations = self._conversations_of(question) if question else []
        for names in conversations:
            if len(names) > 1:
                row.threads.append(key := ",".join(names))
                if key not in self.threads:
                    self.threads[key] = _shown(conversation_name(names, self._past, whole=True))
        if question:
            row.question = f"Q{question.number}"
            row.threads.append(row.question)
            if row.question not in self.threads:
                self.threads[row.question] = _shown(question.started.question)

    def _conversations_of(self, question: Question) -> list[tuple[str, ...]]:
        requests = (self._past.posts[id] for id in dict.fromkeys(question.requests.values()))
        return [members(request.sender, request.to) for request in requests]


def _shown(text: str) -> str:
    return visible_text(text.replace("\r\n", "\n"))
