"""The invites that a router's operator has made with `moltzap admin invite`."""

from msgspec import Struct

from ..kernel.tables import Table


class Invite(Struct, frozen=True, array_like=True):
    """What a code allows. One that is `single_use` is deleted by the registration that uses it."""

    single_use: bool
    expires_at: int | None


INVITES = Table("invite", Invite)  # by the code's digest, so that a backup gives no code away
