"""Writes a new ledger while its run goes on."""

import hashlib
from collections.abc import Iterator

import msgspec

from .format import (
    CALLS,
    COMPLETION,
    MANIFEST,
    RECORDS,
    VERSION,
    Artifacts,
    LedgerCompletion,
    LedgerManifest,
)
from .reading import read_lines
from .storage import LedgerRef, LedgerStorage, storing

_BUFFER = 256 * 1024


class LedgerWriter:
    """Buffers a run's records into a storage, and completes the ledger with their digest."""

    def __init__(self, storage: LedgerStorage, manifest: LedgerManifest) -> None:
        self._run_id = manifest.run_id
        self._manifest = _document(manifest)
        self._digest = hashlib.sha256()
        self._buffer = bytearray()
        self._count = 0
        with storing("create the ledger"):
            self.ref = LedgerRef(storage, storage.create(manifest.run_id))
            storage.append(self.ref.name, RECORDS, b"")  # so that a killed run has both files
            storage.append(self.ref.name, MANIFEST, self._manifest)

    def write(self, line: bytes) -> None:
        self._buffer += line
        self._count += 1
        if len(self._buffer) >= _BUFFER:
            self.flush()

    def flush(self) -> None:
        data, self._buffer = bytes(self._buffer), bytearray()
        self._digest.update(data)
        with storing(f"write the ledger {self.ref}"):
            self.ref.storage.append(self.ref.name, RECORDS, data)

    def set_aside(self, line: bytes) -> None:
        with storing(f"write the ledger {self.ref}"):
            self.ref.storage.append(self.ref.name, CALLS, line)

    def lines(self) -> Iterator[bytes]:
        self.flush()
        return read_lines(self.ref)

    def complete(self) -> LedgerCompletion:
        self.flush()
        digests = Artifacts(hashlib.sha256(self._manifest).hexdigest(), self._digest.hexdigest())
        completion = LedgerCompletion(VERSION, self._run_id, self._count, digests)
        with storing(f"complete the ledger {self.ref}"):
            self.ref.storage.seal(self.ref.name, COMPLETION, _document(completion))
        return completion


def _document(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
