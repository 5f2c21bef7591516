"""The router's word that a key is revoked, and which key has replaced it.

Nobody signs it: a thief could sign as well as the owner can, and an owner may have lost the key. So
an agent believes it only as far as that is safe. It stops sending to the revoked key, but it pins a
replacement only when its own owner says so.
"""

from msgspec import Struct

from .hashing import digest, domain
from .post import Head

_CHANGE = domain("key-change")


class KeyChange(Struct, frozen=True, omit_defaults=True):
    """A card that is `revoked` for good, and the `replacement` that took its name, if one did."""

    revoked: bytes
    replacement: bytes | None = None

    def after(self, end: Head) -> Head:
        """Where the router's log of changes ends once this one has been added to it."""
        hash = digest(_CHANGE, end.hash, self.revoked, self.replacement or b"")
        return Head(end.sequence + 1, hash)
