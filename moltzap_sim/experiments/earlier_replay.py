"""Replays a ledger that an earlier version of MoltZap wrote.

That version's link spoke other bytes, so times and ids differ, and bytes cannot be compared. What
must still agree is what each agent said, emitted and asked for outside, and how the program ended.
"""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec

from moltzap_proto import render_content

from ..errors import DivergenceError
from ..ledger.catalog import EventCodec
from ..ledger.events import CORE_PREFIX, ExternalCalled, PostSent, ProgramEnded
from ..ledger.reading import Ledger, read_lines, read_record
from .replay import Comparer, explain


class EarlierComparer(Comparer):
    """Compares a replay's acts with a ledger's, in the order of each producer and kind."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.ref)
        self._written: list[bytes] = []
        self._calls = {_place(call): call for call in ledger.events(ExternalCalled)}
        self._acts: dict[object, deque[tuple[int, Any, bytes]]] = {}
        for sequence, line in enumerate(read_lines(ledger.ref)):
            if act := _act(line, self._codec):
                self._acts.setdefault(act[0], deque()).append((sequence, act[1], line))

    def expected_external(self, call: ExternalCalled) -> ExternalCalled | None:
        return self._calls.get(_place(call))

    def write(self, line: bytes | None) -> None:
        if line is None:
            if left := [acts[0] for acts in self._acts.values() if acts]:
                sequence, was, recorded = min(left)
                raise _divergence(sequence, was, recorded, None, None)
            return
        self._written.append(line)
        if act := _act(line, self._codec):
            acts = self._acts.get(act[0])
            sequence, was, recorded = (
                acts.popleft() if acts else (len(self._written) - 1, None, b"")
            )
            if was != act[1]:
                raise _divergence(sequence, was, recorded, act[1], line)

    def lines(self) -> Iterator[bytes]:
        return iter(self._written)


def _place(call: ExternalCalled) -> object:
    return call.agent, call.key, call.occurrence


def _act(line: bytes, codec: EventCodec) -> tuple[object, Any] | None:
    """The series that a record belongs to, and those of its fields that every version agrees on."""
    record = read_record(line, codec)
    event, fields = record.event, json.loads(line)["event"]
    tag = fields["_tag"]
    series: object = None
    match event:
        case PostSent() if event.role != "close":
            series = event.to
            fields = {"_tag": tag, "role": event.role, "text": render_content(event.content)}
        case ExternalCalled():
            series = _place(event)
            if event.key == "firewall":  # the simulator words this request itself
                fields = msgspec.to_builtins(msgspec.structs.replace(event, request=None))
        case ProgramEnded():
            fields = {"_tag": tag, "outcome": event.outcome}
        case _ if tag.startswith(CORE_PREFIX):
            return None
    return (record.producer, tag, series), {"event": fields}


def _divergence(
    sequence: int, was: Any, recorded: bytes | None, now: Any, replayed: bytes | None
) -> DivergenceError:
    old, new = (line.decode().strip() if line else None for line in (recorded, replayed))
    detail = f"{explain(was, now)} (an earlier version of MoltZap wrote this ledger)"
    return DivergenceError(sequence, detail, old, new)
