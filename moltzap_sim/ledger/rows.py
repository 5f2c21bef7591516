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
_OUTCOMES = ("killed", "interrupted", "failed", "succeeded")  # from the worst attempt to the best


def ledger_rows(directory: str | os.PathLike[str], table: Table = "runs") -> list[Row]:
    """Flat rows over every ledger under `directory`, which all have the same columns.

    A run that was resumed, or repeated to the same records, counts once. `run_id` is a key to join
    on: sound runs that share an id, though their records differ, have their ledger's path instead.
    """
    if table != "runs" and table not in _OF_RECORDS:
        raise ValueError(f"a table is runs, messages, calls or events, not {table!r}")
    rows = [row for id, ledger in _runs(Path(directory)) for row in _rows(id, ledger, table)]
    blank = dict.fromkeys(name for row in rows for name in row)
    return [blank | row for row in rows]


def _runs(directory: Path) -> Iterator[tuple[str, Ledger]]:
    """The ledgers that count, each with its key."""
    runs: dict[str, list[Ledger]] = {}
    for path in sorted(directory.rglob(MANIFEST)):
        ledger = open_ledger(path, partial=True)
        # The first release gave one id to all runs of a seed, so there each ledger is a run.
        id = str(ledger.ref) if ledger.from_earlier_version else ledger.manifest.run_id
        runs.setdefault(id, []).append(ledger)
    if not runs:
        raise LedgerStorageError(f"there is no ledger under {directory}")
    for id, attempts in runs.items():
        chosen = _choose(attempts) if len(attempts) > 1 else attempts
        yield from ((id if len(chosen) == 1 else str(ledger.ref), ledger) for ledger in chosen)


def _choose(attempts: list[Ledger]) -> list[Ledger]:
    """Every different run that met no trouble, or else the latest of those that got furthest.

    Sound runs differ if a model has, or a condition that no id can see. Each of them is a result.
    """
    attempts.sort(key=lambda each: (_OUTCOMES.index(_outcome(each)), each.manifest.created_at))
    sound = {
        ledger.completion.artifacts.records: ledger
        for ledger in attempts
        if ledger.completion
        and _outcome(ledger) == "succeeded"
        and not (_runtime_failures(ledger) or ledger.usage().failed_calls)
    }
    return list(sound.values()) or attempts[-1:]


def _outcome(ledger: Ledger) -> str:
    ends = ledger.events(ProgramEnded) if ledger.completion else ()
    return next((end.outcome for end in ends), "killed")


def _runtime_failures(ledger: Ledger) -> int:
    return sum(end.outcome == "failed" for end in ledger.events(RuntimeEnded))


def _rows(id: str, ledger: Ledger, table: Table) -> Iterator[Row]:
    manifest = ledger.manifest
    run = {
        "run_id": id,
        "ledger": str(ledger.ref),
        "definition": manifest.definition_id,
        "seed": manifest.seed,
        "run_outcome": _outcome(ledger),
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
        "runtime_failures": _runtime_failures(ledger),
        **structs.asdict(ledger.usage()),
    }
