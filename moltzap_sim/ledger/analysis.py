"""Turns a ledger's records into flat rows: dicts of plain values, for pandas or DuckDB."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from moltzap_proto import render_content

from .events import ExternalCalled, FirewallDecided, ModelCalled, PostSent
from .format import LedgerRecord

Row: TypeAlias = dict[str, Any]


class Usage(Struct):
    """What a run's outside calls have cost, as the run's `token_budget` counts it."""

    calls: int = 0
    failed_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


def transcript(records: Iterable[LedgerRecord]) -> Iterator[Row]:
    """What was said, and what the senders' own firewalls kept them from saying."""
    said: tuple[object, ...]
    ids: tuple[object, ...]
    for record in records:
        match event := record.event:
            case PostSent() if event.role != "close":
                said = event.sender, event.to, event.role, render_content(event.content), None
                ids = event.post_id, event.operation_id
            case FirewallDecided(direction="outgoing", refusal=str()):
                role = "request" if event.kind == "question" else event.kind
                said = event.agent, event.address, role, event.text, event.refusal
                ids = None, None
            case _:
                continue
        names = "sender", "to", "role", "text", "refusal", "post_id", "operation_id"
        yield _place(record) | dict(zip(names, (*said, *ids), strict=True))


def calls(records: Iterable[LedgerRecord]) -> Iterator[Row]:
    """Each outside call, with its tokens if it was to a model."""
    for record, following in pairwise(chain(records, [None])):
        if record and isinstance(call := record.event, ExternalCalled):
            # The model loop's own account comes next, with an estimate if the server gave no count.
            model = following.event if following else None
            if not (isinstance(model, ModelCalled) and model.agent == call.agent):
                model = ModelCalled("", "", *tokens_of(call.result))
            yield _place(record) | {
                "agent": call.agent,
                "key": call.key,
                "outcome": call.outcome,
                "error": call.error,
                "model": model.model or None,
                "finish_reason": model.finish_reason,
                "prompt_tokens": model.prompt_tokens,
                "completion_tokens": model.completion_tokens,
                "estimated": model.estimated,
            }


def usage(records: Iterable[LedgerRecord], agent: str | None = None) -> Usage:
    total = Usage()
    for call in calls(records):
        if agent is None or call["agent"] == "agent:" + agent.removeprefix("agent:"):
            total.calls += 1
            total.failed_calls += call["outcome"] == "failed"
            total.prompt_tokens += call["prompt_tokens"]
            total.completion_tokens += call["completion_tokens"]
    return total


def events(records: Iterable[LedgerRecord]) -> Iterator[Row]:
    """Every record, with each field of its event as a column."""
    for record in records:
        fields = dict(msgspec.to_builtins(record.event))
        head = {"producer": record.producer, "tag": fields.pop("_tag")}
        yield _place(record) | head | columns("event", fields)


def columns(prefix: str, fields: dict[str, Any]) -> Row:
    """A column for each field. What is nested becomes JSON text."""
    return {
        f"{prefix}_{name}": json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict | list | tuple)
        else value
        for name, value in fields.items()
    }


def _place(record: LedgerRecord) -> Row:
    return {"sequence": record.logical_sequence, "seconds": record.elapsed_nanos / 1e9}


def tokens_of(result: Any) -> tuple[int, int]:
    """Reads the usage of a chat reply, or of the HTTP response that carried or streamed one."""
    if not isinstance(result, dict):
        return 0, 0
    prompt = completion = 0
    for reply in _replies(result):
        inner = reply.get("response") or reply.get("message")  # where some streams put it
        used = reply.get("usage") or (inner.get("usage") if isinstance(inner, dict) else None)
        if isinstance(used, dict):  # a stream's counts are running totals
            prompt = max(prompt, _count(used, "prompt_tokens", "input_tokens"))
            completion = max(completion, _count(used, "completion_tokens", "output_tokens"))
    return prompt, completion


def _replies(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield result
    if isinstance(result.get("json"), dict):
        yield result["json"]
    for line in str(result.get("text", "")).split("\n"):
        if line.startswith("data:") and '"usage"' in line:
            try:
                yield msgspec.json.decode(line[5:], type=dict[str, Any])
            except msgspec.DecodeError:
                continue


def _count(used: dict[str, Any], *names: str) -> int:
    return next((used[name] for name in names if type(used.get(name)) is int), 0)
