"""Makes one table of all the ledgers under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import structs

from . import analysis
from .analysis import Row
from .errors import LedgerStorageError
from .events import ProgramEnded, RuntimeEnded
from .format import MANIFEST
from .reading import Ledger, open_ledger

Table: TypeAlias = Literal["runs", "messages", "calls", "events"]

_OF_RECORDS = {"messages": analysis.transcript, "calls": analysis.calls, "events": analysis.events}


def ledger_rows(directory: str | os.PathLike[str], table: Table = "runs") -> list[Row]:
    """Flat rows over every ledger under `directory`, which all have the same columns.

    A run that was repeated or resumed has several ledgers with one id. Only its latest counts, and
    a finished one before any other, so that `run_id` is a key to join on.
    """
    if table != "runs" and table not in _OF_RECORDS:
        raise ValueError(f"a table is runs, messages, calls or events, not {table!r}")
    rows = [
        row for ledger, outcome in _latest(Path(directory)) for row in _rows(ledger, outcome, table)
    ]
    blank = dict.fromkeys(name for row in rows for name in row)
    return [blank | row for row in rows]


def _latest(directory: Path) -> list[tuple[Ledger, str]]:
    runs: dict[str, list[tuple[Ledger, str]]] = {}
    for path in sorted(directory.rglob(MANIFEST)):
        ledger = open_ledger(path, partial=True)
        ends = [end.outcome for end in ledger.events(ProgramEnded)] if ledger.completion else []
        runs.setdefault(ledger.manifest.run_id + _conditions(ledger), []).append(
            (ledger, ends[0] if ends else "killed")
        )
    if not runs:
        raise LedgerStorageError(f"there is no ledger under {directory}")
    return [max(attempts, key=_rank) for attempts in runs.values()]


def _conditions(ledger: Ledger) -> str:
    """The first release gave one id to all runs of a seed, so there each ledger is a run."""
    return str(ledger.ref) if ledger.from_earlier_version else ""


def _rank(attempt: tuple[Ledger, str]) -> tuple[bool, str]:
    return attempt[1] in ("succeeded", "failed"), attempt[0].manifest.created_at


def _rows(ledger: Ledger, outcome: str, table: Table) -> Iterator[Row]:
    manifest = ledger.manifest
    run = {
        "run_id": _conditions(ledger) or manifest.run_id,
        "ledger": str(ledger.ref),
        "definition": manifest.definition_id,
        "seed": manifest.seed,
        "run_outcome": outcome,
        **analysis.columns("metadata", manifest.metadata),
        **analysis.columns("provenance", manifest.provenance),
    }
    if table != "runs":
        yield from (run | row for row in _OF_RECORDS[table](ledger.records))
        return
    refusals = [row["refusal"] for row in analysis.transcript(ledger.records)]
    yield run | {
        "seconds": max((record.elapsed_nanos for record in ledger.records), default=0) / 1e9,
        "posts": refusals.count(None),
        "refused": len(refusals) - refusals.count(None),
        "runtime_failures": sum(end.outcome == "failed" for end in ledger.events(RuntimeEnded)),
        **structs.asdict(ledger.usage()),
    }
