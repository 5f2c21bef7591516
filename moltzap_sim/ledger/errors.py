"""One error for each way in which a ledger can be wrong."""

from ..errors import SimulatorError


class LedgerError(SimulatorError):
    """A ledger cannot be written, read or trusted."""


class LedgerStorageError(LedgerError):
    """The storage failed, or holds no such ledger."""


class LedgerFormatError(LedgerError):
    """The manifest or the completion is malformed, or of another format version."""


class LedgerIncompleteError(LedgerError):
    """The run never completed its ledger."""


class LedgerDefinitionError(LedgerError):
    """Another definition wrote the ledger."""


class LedgerCatalogError(LedgerError):
    """The definition's own events are not those that the ledger was written with."""


class LedgerDigestError(LedgerError):
    """A file has been edited since the run completed."""


class LedgerIdentityError(LedgerError):
    """A run id or an event id is not this ledger's."""


class LedgerSequenceError(LedgerError):
    """Records are out of order, repeated, or missing from the middle."""


class LedgerCountError(LedgerError):
    """The records are cut short, or there are more than the completion counts."""


class LedgerSchemaError(LedgerError):
    """A record or its event does not have the fields of its class."""
