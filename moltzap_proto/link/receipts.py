"""The link's messages about registration receipts, with which names come back after a restore."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from ..limits import MAX_MEMBERS
from ..values import Value

RegistrationReceipt: TypeAlias = Annotated[bytes, Meta(max_length=64)]  # only the router reads it


class Registered(Value, frozen=True):
    """The result of `register`. In link version 1 it is empty."""

    receipt: RegistrationReceipt | None = None


class Claim(Value, frozen=True):
    """A card, and the receipt which shows that it was once registered."""

    card: Annotated[bytes, Meta(max_length=256)]
    receipt: RegistrationReceipt


class Claims(Value, frozen=True):
    """The result of `receipts`, and the parameters of `reinstate`."""

    claims: Annotated[list[Claim], Meta(max_length=MAX_MEMBERS)]
