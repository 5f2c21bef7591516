"""Letting names return to a restored store, and reopening registration when they have."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ..admin.registration import Reopen
from ..contract import Changes, Committed, Load, Loaded, Transact
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..link.messages import Refusal
from ..link.receipts import Claim
from ..schema.receipts import REGISTRATION_CLOSED
from .keys import spread_change
from .log import read
from .receipts import Reinstate
from .state import RouterState


def reinstate(router: RouterState, claims: Sequence[Claim]) -> Steps[list[Refusal]]:
    """Give these cards their names back, and give the refusals of those that cannot have them."""
    transaction = Reinstate(claims, router.clock.time())
    loaded: Loaded = yield Load(transaction.keys())
    changes, outcome = transaction.apply(dict(loaded.rows))
    if changes:  # Most claims change nothing, and a stranger's must not cost a write.
        committed: Committed = yield Transact(transaction, True)
        outcome = committed.result
    for name in outcome.returned:
        router.monitor.report("name-returned", f"{name} is registered again, by its receipt")
    for name in outcome.rekeyed:
        yield from spread_change(router, name)
    return outcome.refusals


class Reopening:
    """Serves the operator's `Reopen`."""

    @serves(Reopen)
    def reopen(self, request: Reopen, call: HostCall) -> Steps[bool]:
        committed: Committed = yield Transact(_Reopen(), True)
        return bool(committed.result)


class _Reopen(Struct, frozen=True):
    """Open registration. Gives whether it was closed."""

    def keys(self) -> Sequence[bytes]:
        return [REGISTRATION_CLOSED.prefix]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, bool]:
        if not read(found, REGISTRATION_CLOSED, b"", False):
            return {}, False
        return {REGISTRATION_CLOSED.prefix: REGISTRATION_CLOSED.encode(False)}, True
