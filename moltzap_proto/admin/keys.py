"""The operator's calls that take a key back, and that let an owner claim its name for a new one."""

from ..values.base import Value
from .base import AdminCall


class Revoked(Value, frozen=True):
    """The key that is revoked, and whether it was so `already`."""

    name: str
    fingerprint: str
    already: bool


class Revoke(AdminCall[Revoked], frozen=True):
    """End a name's present key for good, and void any reissue code for the name."""

    name: str


class Reissued(Value, frozen=True):
    """A code for the name's owner, which works once.

    `outdated` are the agents of the first release who share a conversation with the name. They
    cannot trust a new key. `revoked` says whether the present key has been ended already.
    """

    name: str
    code: str
    expires_at: int  # in Unix milliseconds
    revoked: bool
    outdated: list[str]


class Reissue(AdminCall[Reissued], frozen=True):
    """Make a code that claims a name for a new key. It replaces any earlier code."""

    name: str
