"""Invites that live in the store, so that every router knows of them at once.

The codes of an invite file are another matter: `Admission` holds those, and they never run out.
"""

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from msgspec import Struct

from ..admin.base import AdminError
from ..admin.invites import MakeInvite, NewInvite, WithdrawInvite
from ..contract import Changes, Committed, Entropy, Transact
from ..durations import parse_duration
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..link.messages import Refusal
from ..posts.hashing import digest, format_id
from ..schema.invites import INVITES, Invite
from .clock import StampClock


def invite_key(code: str) -> bytes:
    return INVITES.prefix + digest(code.strip().encode())


class ShownInvite(Struct, frozen=True):
    """A code that someone has shown at `time`. If it is good, its row is under `key`."""

    key: bytes
    time: int

    def refusal(self, found: Mapping[bytes, bytes]) -> Refusal | None:
        """Why the code admits nobody, if it does not."""
        if self.key not in found:
            detail = (
                "this router has no such invite code, or it has been used; check it with its "
                "operator"
            )
            return Refusal("invite-invalid", detail)
        expires_at = INVITES.decode(found[self.key]).expires_at
        if expires_at is not None and self.time >= expires_at:
            detail = "this invite code has expired; get a new one from the router's operator"
            return Refusal("invite-invalid", detail)
        return None

    def spend(self, found: Mapping[bytes, bytes], changes: MutableMapping[bytes, Any]) -> None:
        if INVITES.decode(found[self.key]).single_use:
            changes[self.key] = None


class Invites:
    """Serves the operator's calls about invites. They are `needless` at a router open to all."""

    def __init__(self, clock: StampClock, entropy: Entropy, syncs: bool, needless: bool) -> None:
        self._clock = clock
        self._entropy = entropy
        self._syncs = syncs
        self._needless = needless

    @serves(MakeInvite)
    def make(self, request: MakeInvite, call: HostCall) -> Steps[NewInvite]:
        expires_at = None
        if request.expires is not None:
            lifetime = parse_duration("--expires", request.expires)
            expires_at = self._clock.time() + round(lifetime * 1000)
        elif not request.single_use:
            raise AdminError("invalid", "a reusable invite must expire; add --expires, such as 7d")
        code = format_id("inv", self._entropy(16))
        row = INVITES.encode(Invite(request.single_use, expires_at))
        yield Transact(_Replace(invite_key(code), row), self._syncs)
        return NewInvite(code, request.single_use, expires_at, self._needless)

    @serves(WithdrawInvite)
    def withdraw(self, request: WithdrawInvite, call: HostCall) -> Steps[None]:
        committed: Committed = yield Transact(_Replace(invite_key(request.code), None), self._syncs)
        if not committed.result:
            detail = (
                "the store has no such invite; it may have been used or withdrawn, or be a line "
                "of the invite file"
            )
            raise AdminError("unknown-invite", detail)


class _Replace(Struct, frozen=True):
    """Write or delete one row. Gives whether there was one before."""

    key: bytes
    row: bytes | None

    def keys(self) -> Sequence[bytes]:
        return [self.key]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool]:
        return {self.key: self.row}, self.key in found
