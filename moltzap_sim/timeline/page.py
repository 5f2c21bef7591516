"""The HTML timeline: a row for each thing that happened, and a lane for each agent."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec
from msgspec import Raw, Struct, field

from ..ledger import events
from ..ledger.format import LedgerRecord
from ..ledger.reading import Ledger
from .summaries import clock, name, summarise

_PROMPT = 10**9  # an item that arrives within this many nanoseconds shares its post's row


class Row(Struct, omit_defaults=True):
    """One row of the timeline, as the page's script gets it.

    Arrows go from `lanes[0]` to `to`. A span covers `lanes`, down to the row `until`.
    """

    time: str
    nanos: int
    kind: str
    who: str
    text: str
    lanes: list[str]
    records: list[Raw]
    to: list[str] = field(default_factory=list)
    arrived: list[str] = field(default_factory=list)
    until: int | None = None
    late: bool = False


class _Layout:
    """Turns a ledger's records into rows, and gives each agent a lane."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.lanes: dict[str, None] = {}
        self._by_id: dict[str, Row] = {}  # a post's row, or that of an operation's end
        self._spans: dict[str | int, Row] = {}
        self._unseen: set[str] = set()  # answers and closes, which arrive as no item

    def add(self, record: LedgerRecord) -> None:
        event, raw = record.event, Raw(msgspec.json.encode(record))
        if earlier := self._fold(record):
            earlier.records.append(raw)
            return
        kind, text = summarise(record)
        who = name(record.producer)
        lanes = [who] if record.producer.startswith("agent:") else []
        row = Row(clock(record.elapsed_nanos), record.elapsed_nanos, kind, who, text, lanes, [raw])
        match event:
            case events.RunStarted():
                self.lanes.update(dict.fromkeys(map(name, event.agents)))
            case events.PostSent():
                self._on_post(row, event)
            case events.ItemDelivered() if post := self._by_id.get(_source(event)):
                if post.to and post.lanes != lanes:
                    row.lanes, row.to, row.arrived, row.late = post.lanes, lanes, lanes, True
            case events.CollectiveStarted():
                self._open(event.operation_id, row)
            case events.CollectiveEnded():
                row.lanes, row.who = [name(event.requester)], ""
                self._by_id[event.operation_id] = row
                self._close(event.operation_id)
            case events.FaultInjected():
                row.lanes, row.who = list(map(name, event.targets)), ""
                if event.fault.get("kind") not in ("reset", "clock-jump"):
                    self._open(event.number, row)
            case events.FaultHealed():
                row.lanes, row.who = list(map(name, event.targets)), ""
                self._close(event.number)
            case events.ItemShaped():
                row.lanes = [name(event.agent)]
        self.lanes.update(dict.fromkeys(row.lanes + row.to))
        self.rows.append(row)

    def _fold(self, record: LedgerRecord) -> Row | None:
        """The earlier row that shows this record too."""
        event = record.event
        if isinstance(event, events.PostCommitted) and (row := self._by_id.get(event.post_id)):
            if event.post_id in self._unseen:
                row.arrived = row.to
            return row
        if isinstance(event, events.ItemDelivered) and (row := self._by_id.get(_source(event))):
            row.arrived.append(name(event.agent))
            return row if record.elapsed_nanos - row.nanos <= _PROMPT else None
        return None

    def _on_post(self, row: Row, post: events.PostSent) -> None:
        row.to = [member for member in post.to.partition(":")[2].split(",") if member != row.who]
        self._by_id[post.post_id] = row
        if post.role in ("answer", "close"):
            self._unseen.add(post.post_id)
        if post.role == "answer" and (asked := self._spans.get(post.operation_id or "")):
            row.to = asked.lanes  # only the requester can read it

    def _open(self, key: str | int, row: Row) -> None:
        self._spans[key], row.until = row, -1

    def _close(self, key: str | int) -> None:
        if row := self._spans.get(key):
            row.until = len(self.rows)


def _source(event: events.ItemDelivered) -> str:
    item = getattr(event.item, "message", event.item)
    return str(getattr(item, "post_id", None) or getattr(item, "id", ""))


def render_page(ledger: Ledger) -> str:
    """The page may load nothing, and may run only its own script."""
    layout = _Layout()
    for record in ledger.records:
        layout.add(record)
    data = {
        "manifest": ledger.manifest,
        "recordCount": ledger.completion.record_count,
        "lanes": sorted(layout.lanes, key=lambda lane: lane == "router"),
        "rows": layout.rows,
    }
    page, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
