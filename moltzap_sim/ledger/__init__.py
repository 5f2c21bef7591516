"""A run's evidence: where it is kept, and what reading it gives. Only `__all__` is public."""

from .analysis import Usage
from .errors import (
    LedgerCatalogError,
    LedgerCountError,
    LedgerDefinitionError,
    LedgerDigestError,
    LedgerError,
    LedgerFormatError,
    LedgerIdentityError,
    LedgerIncompleteError,
    LedgerSchemaError,
    LedgerSequenceError,
    LedgerStorageError,
)
from .format import LedgerCompletion, LedgerManifest, LedgerRecord
from .reading import Ledger, read_ledger_manifest
from .rows import ledger_rows
from .storage import FolderStorage, LedgerRef, LedgerStorage, MemoryStorage

__all__ = [
    "FolderStorage",
    "Ledger",
    "LedgerCatalogError",
    "LedgerCompletion",
    "LedgerCountError",
    "LedgerDefinitionError",
    "LedgerDigestError",
    "LedgerError",
    "LedgerFormatError",
    "LedgerIdentityError",
    "LedgerIncompleteError",
    "LedgerManifest",
    "LedgerRecord",
    "LedgerRef",
    "LedgerSchemaError",
    "LedgerSequenceError",
    "LedgerStorage",
    "LedgerStorageError",
    "MemoryStorage",
    "Usage",
    "ledger_rows",
    "read_ledger_manifest",
]
