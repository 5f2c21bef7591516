"""Opens a ledger: it makes every check first, and then streams in constant memory."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from . import analysis, errors
from .catalog import EventCatalog, EventCodec, tag_of
from .events import CORE_PREFIX, ExternalCalled, ThreadAwaited
from .format import (
    CALLS,
    COMPLETION,
    MANIFEST,
    RECORDS,
    VERSION,
    LedgerCompletion,
    LedgerManifest,
    LedgerRecord,
    event_id,
)
from .storage import LedgerLike, LedgerRef, as_ref, storing

T = TypeVar("T")

_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Versioned(Struct, rename="camel"):
    """A manifest, read only as far as its format version."""

    ledger_format_version: int


class _Line(LedgerRecord, frozen=True, kw_only=True):
    """A record whose event has not been decoded yet."""

    event: Raw


_read_line = msgspec.json.Decoder(_Line).decode


class Stream(Generic[T]):
    """A ledger's records or events, read lazily. Each loop reads them again from the start."""

    def __init__(self, start: Callable[[], Iterator[T]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[T]:
        return self._start()


class Ledger:
    """A ledger that has passed every check: its `manifest`, `completion` and `records`.

    That of a killed run has no `completion`, and ends with its last whole record.
    """

    _limit: int | None = None

    def __init__(
        self,
        ref: LedgerRef,
        manifest: LedgerManifest,
        completion: LedgerCompletion | None,
        codec: EventCodec,
        limit: int | None = None,
    ) -> None:
        self.ref = ref
        self.manifest = manifest
        self.completion = completion
        self._codec = codec
        self._limit = limit  # a run that is still going adds records, which have not been checked

    @property
    def records(self) -> Stream[LedgerRecord]:
        """Every record, in order."""
        return Stream(lambda: (read_record(line, self._codec) for line in self._lines()))

    def events(self, kind: type[T]) -> Stream[T]:
        """The events of exactly this class, in order."""
        self._codec.check_class(kind)
        return Stream(lambda: read_events(self._lines(), kind, self._codec))

    def transcript(self) -> list[analysis.Row]:
        """A flat row for each message, request and answer, and for each send that was refused."""
        return list(analysis.transcript(self.records))

    def usage(self, agent: str | None = None) -> analysis.Usage:
        """The outside calls and the tokens of the whole run, or of one agent."""
        return analysis.usage(self.records, agent)

    @property
    def from_earlier_version(self) -> bool:
        """Whether the first release wrote it, which is known by an event that it lacked."""
        return tag_of(ThreadAwaited) not in self.manifest.catalog_tags

    def _lines(self) -> Iterator[bytes]:
        return itertools.islice(read_lines(self.ref), self._limit)


def read_paid_calls(ledger: Ledger) -> Iterator[ExternalCalled]:
    """The calls that succeeded, also those that ended too late to be recorded. Some come twice."""
    ref = ledger.ref
    with (
        storing(f"read the ledger {ref}"),
        suppress(FileNotFoundError),
        ref.storage.open(ref.name, CALLS) as file,
    ):
        try:
            whole = (line for line in file if line.endswith(b"\n"))
            yield from (msgspec.json.decode(line, type=ExternalCalled) for line in whole)
        except _MALFORMED as error:
            raise errors.LedgerSchemaError(f"{ref}: {CALLS} is malformed: {error}") from None
    yield from (call for call in ledger.events(ExternalCalled) if call.outcome == "succeeded")


def read_lines(ref: LedgerRef) -> Iterator[bytes]:
    with storing(f"read the ledger {ref}"), ref.storage.open(ref.name, RECORDS) as file:
        yield from file


def read_record(line: bytes, codec: EventCodec) -> LedgerRecord:
    fields = structs.asdict(_read_line(line))
    fields["event"] = codec.decode(fields["event"])[1]
    return LedgerRecord(**fields)


def read_events(lines: Iterator[bytes], kind: type[T], codec: EventCodec) -> Iterator[T]:
    tag = codec.check_class(kind).partition("/")[0].encode()
    for line in lines:
        if tag in line and type(event := codec.decode(_read_line(line).event)[1]) is kind:
            yield event


def read_ledger_manifest(ledger: LedgerLike) -> LedgerManifest:
    """Read the manifest and nothing else, also of a run that never completed."""
    return _read_manifest(as_ref(ledger))[0]


def open_ledger(
    ledger: LedgerLike, definition: tuple[str, EventCatalog] | None = None, *, partial: bool = False
) -> Ledger:
    """Without a definition's id and catalog, its own events are not checked and stay dicts."""
    ref = as_ref(ledger)
    manifest, digest = _read_manifest(ref)
    absent = errors.LedgerIncompleteError(
        f"{ref} has no {COMPLETION}: its run never completed. Open it with partial=True"
    )
    completion = None
    with suppress(*[errors.LedgerIncompleteError] if partial else []):
        completion, _ = _read_document(ref, COMPLETION, LedgerCompletion, absent)
    if completion and completion.run_id != manifest.run_id:
        raise errors.LedgerIdentityError(
            f"{ref}: {MANIFEST} is of {manifest.run_id!r}, {COMPLETION} of {completion.run_id!r}"
        )
    if completion and digest != completion.artifacts.manifest:
        raise _edited(ref, MANIFEST)
    if definition:
        _check_definition(ref, manifest, *definition)
    codec = EventCodec(definition[1].classes if definition else ())
    count = _check_records(ref, manifest, completion, codec)
    return Ledger(ref, manifest, completion, codec, count)


def _read_manifest(ref: LedgerRef) -> tuple[LedgerManifest, str]:
    absent = errors.LedgerStorageError(f"{ref} is not a ledger: it has no {MANIFEST}")
    return _read_document(ref, MANIFEST, LedgerManifest, absent)


def _read_document(ref: LedgerRef, name: str, shape: type[T], absent: Exception) -> tuple[T, str]:
    with storing(f"read the ledger {ref}"):
        try:
            with ref.storage.open(ref.name, name) as file:
                data = file.read()
        except FileNotFoundError:
            raise absent from None
    try:
        text = data.decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).ledger_format_version
        if version != VERSION:
            raise errors.LedgerFormatError(
                f"{ref} has format version {version}, and this MoltZap reads version {VERSION}"
            )
        return msgspec.json.decode(text, type=shape), hashlib.sha256(data).hexdigest()
    except _MALFORMED as error:
        raise errors.LedgerFormatError(f"{ref}: {name} is malformed: {error}") from None


def _check_definition(
    ref: LedgerRef, manifest: LedgerManifest, id: str, catalog: EventCatalog
) -> None:
    if manifest.definition_id != id:
        raise errors.LedgerDefinitionError(
            f"{ref} was written by the definition {manifest.definition_id!r}, not by {id!r}"
        )
    own = [tag for tag in manifest.catalog_tags if not tag.startswith(CORE_PREFIX)]
    if own != catalog.tags:
        raise errors.LedgerCatalogError(
            f"{ref} was written with the events {own}, but {id} now has {catalog.tags}"
        )


def _check_records(
    ref: LedgerRef, manifest: LedgerManifest, completion: LedgerCompletion | None, codec: EventCodec
) -> int:
    """Counts them. Any damage changes the digest, so the more telling errors come before it."""
    digest, count, tags = hashlib.sha256(), 0, set(manifest.catalog_tags)
    flaw: errors.LedgerError | None = None
    for line in read_lines(ref):
        digest.update(line)
        where = f"{ref}: line {count + 1} of {RECORDS}"
        if not line.endswith(b"\n"):
            if completion:  # a killed run may well stop in the middle of a line
                flaw = flaw or errors.LedgerSchemaError(f"{where} is cut short")
            break
        try:
            record = _read_line(line)
            if record.logical_sequence != count:
                raise errors.LedgerSequenceError(
                    f"{where} holds record {record.logical_sequence}, where {count} belongs"
                )
            flaw = flaw or _flaw(record, manifest.run_id, tags, codec, where)
        except _MALFORMED as error:
            flaw = flaw or errors.LedgerSchemaError(f"{where} is malformed: {error}")
        count += 1
    if completion and count != completion.record_count:
        how = "is cut short" if count < completion.record_count else "is too long"
        raise errors.LedgerCountError(
            f"{ref}: {RECORDS} {how}, with {count} whole records of {completion.record_count}"
        )
    if completion and digest.hexdigest() != completion.artifacts.records:
        raise _edited(ref, RECORDS)
    if flaw:
        raise flaw
    return count


def _flaw(
    record: _Line, run_id: str, tags: set[str], codec: EventCodec, where: str
) -> errors.LedgerError | None:
    ids: Any = record.run_id, record.event_id
    if ids != (run_id, event_id(run_id, record.logical_sequence)):
        return errors.LedgerIdentityError(f"{where} has the ids {ids}, in the run {run_id!r}")
    tag, _ = codec.decode(record.event)
    if tag not in tags:
        return errors.LedgerSchemaError(f"{where} has the tag {tag!r}, which the manifest lacks")
    return None


def _edited(ref: LedgerRef, name: str) -> errors.LedgerDigestError:
    return errors.LedgerDigestError(f"{ref}: {name} has been edited since its run completed")
