"""Making and withdrawing the codes with which new agents register."""

from ..values.base import Value
from .base import AdminCall


class NewInvite(Value, frozen=True):
    """A code, which the router does not keep and cannot show again."""

    code: str
    single_use: bool
    expires_at: int | None  # in Unix milliseconds
    needless: bool  # whether the router is known to let anyone register


class MakeInvite(AdminCall[NewInvite], frozen=True):
    """Make a code. `expires` is a time such as `7d`, which one that is not single-use must have."""

    single_use: bool = True
    expires: str | None = None


class WithdrawInvite(AdminCall[None], frozen=True):
    """Make a code from `MakeInvite` void. The agents who have used it stay."""

    code: str
