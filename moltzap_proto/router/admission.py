"""Who may register, and how much of the router anyone may use."""

import math
from collections.abc import Iterable

from msgspec import Struct, structs

from ..contract import Load, Loaded
from ..errors import ServiceConfigError
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Steps
from ..link.dialect import Dialect
from ..link.messages import Refusal
from ..posts.hashing import digest
from .invites import ShownInvite, invite_key
from .token_bucket import TokenBucket

_BURST_SECONDS = 1  # a burst is served at full speed, and so is felt by everyone


class Limits(Struct, frozen=True):
    """The limits that an operator sets. Infinity means none, except for the timeout."""

    max_connections: int
    handshake_timeout: float
    registration_rate: float  # a minute
    post_rate: float  # a second, for each agent

    def __post_init__(self) -> None:
        for name, value in structs.asdict(self).items():
            if not value > 0:
                words = name.replace("_", " ")
                raise ServiceConfigError(f"the limit on {words} must be above 0, not {value}")
        if math.isinf(self.handshake_timeout):
            raise ServiceConfigError("the handshake timeout must be a number of seconds")


def from_version(dialect: Dialect, least: int) -> Dialect:
    """The same dialect, without the link versions below `least`."""
    if least not in dialect.versions:
        known = " or ".join(map(str, dialect.versions))
        raise ServiceConfigError(f"the lowest link version must be {known}, not {least!r:.40}")
    return structs.replace(dialect, versions=tuple(v for v in dialect.versions if v >= least))


class Admission:
    """Checks invite codes and the registration rate, and keeps each agent's post rate."""

    def __init__(self, limits: Limits, invites: Iterable[str] | None) -> None:
        if isinstance(invites, str):
            raise TypeError("invites must be a collection of codes, not one string")
        self.limits = limits
        # Comparing digests gives a guesser nothing to time.
        self._invites = None if invites is None else {digest(code.encode()) for code in invites}
        self._registrations = TokenBucket(limits.registration_rate / 60, 60)
        self._allowances: BoundedMap[str, TokenBucket] = BoundedMap(65_536)

    def admit_name(self, invite: str | None, now: float, time: int) -> Steps[ShownInvite | None]:
        """Refuse a new name unless it is invited and within the rate.

        The invite is checked first, so that the uninvited cannot use up the rate. One that is
        in the store is given back, for the transaction that registers to check again and spend.
        """
        shown = None
        if self._invites is not None:
            if not invite:
                detail = "this router needs an invite code; get one from its operator"
                raise Refusal("invite-required", detail)
            if digest(invite.strip().encode()) not in self._invites:
                shown = ShownInvite(invite_key(invite), time)
                loaded: Loaded = yield Load([shown.key])
                if refusal := shown.refusal(dict(loaded.rows)):
                    raise refusal
        if not self._registrations.take(now):
            rate = self.limits.registration_rate
            detail = f"this router registers at most {rate:g} names a minute; try again later"
            raise Refusal("rate-limited", detail)
        return shown

    def allowance(self, name: str) -> TokenBucket | None:
        """An agent's post rate. It outlasts a connection, so that reconnecting clears no debt."""
        if math.isinf(self.limits.post_rate):
            return None
        allowance = self._allowances.get(name) or TokenBucket(self.limits.post_rate, _BURST_SECONDS)
        self._allowances.put(name, allowance)
        return allowance
