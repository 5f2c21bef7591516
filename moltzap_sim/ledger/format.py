"""The shapes of a ledger's files."""

from typing import Any

from msgspec import Struct

VERSION = 1
MANIFEST = "manifest.json"
RECORDS = "records.ndjson"
CALLS = "calls.ndjson"  # paid calls that had ended before they could be recorded, if any
COMPLETION = "completion.json"


class LedgerManifest(Struct, frozen=True, rename="camel"):
    """What a run was. `created_at`, in ISO 8601, is the only real time in a ledger."""

    ledger_format_version: int
    definition_id: str
    run_id: str
    seed: int
    catalog_tags: list[str]
    created_at: str
    provenance: dict[str, Any]
    metadata: dict[str, Any]


class LedgerRecord(Struct, frozen=True, rename="camel", omit_defaults=True, kw_only=True):
    """One event, with its place. `observed_at` is virtual Unix milliseconds.

    `event` is an instance of its class, or a dict if the reader knows no class for its tag.
    """

    run_id: str
    event_id: str
    logical_sequence: int
    elapsed_nanos: int
    observed_at: int
    producer: str
    causation_id: str | None = None
    correlation_id: str | None = None
    event: Any


class Artifacts(Struct, frozen=True):
    """The digests that show a ledger to be unedited: each file's SHA-256, in hexadecimal."""

    manifest: str
    records: str


class LedgerCompletion(Struct, frozen=True, rename="camel"):
    """The mark of a whole ledger, which is written last."""

    ledger_format_version: int
    run_id: str
    record_count: int
    artifacts: Artifacts


def event_id(run_id: str, sequence: int) -> str:
    return f"{run_id}:{sequence}"
