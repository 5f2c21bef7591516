"""What a router and an endpoint store so that names can be claimed again after a restore.

`router.receipts` says what a registration receipt is. These tables are a stored format, like those
in `schema.router` and `schema.endpoint`.
"""

from msgspec import Struct

from ..kernel.tables import Table

# At a router.

SECRET_SIZE = 32
RECEIPT_SECRET = Table("receipt-secret", bytes)  # one row, which never changes
# Whether only receipts claim names. There is no row until the store is first restored.
REGISTRATION_CLOSED = Table("registration-closed", bool)
KEYS_LOST = Table("keys-lost", int)  # how many of a name's earlier keys a restore lost, by name
# The names whose key the operator has revoked or reissued since a restore last lost revocations.
# That is later than any key that the restore lost, so no receipt replaces theirs.
KEYS_SETTLED = Table("keys-settled", bool)

# At an endpoint.


class HeldReceipt(Struct, frozen=True, array_like=True):
    """A registration receipt, and the card that it is for."""

    card: bytes
    receipt: bytes


RECEIPTS = Table("receipt", HeldReceipt)  # our own and our peers', by name
WANTED_RECEIPTS = Table("receipt-wanted", bool)  # those that we have yet to ask for, by name
