"""How a running router notices that its store has gone back to an earlier state.

That happens when a database fails over to a standby that lagged, or is restored while routers run.
Feed positions are then given out a second time, so an agent who stayed connected would skip the new
records at those positions without a word.

So each of a router's transactions adds one to a count in the store, and the router remembers it. A
store whose count is lower has lost a transaction that it had committed. The count is this router's
own, because other routers that share the store could bring a common one back up before we looked.
`moltzap admin restore` deletes the counts, so that it is noticed however recent its backup is.
"""

from collections.abc import Mapping

from msgspec import Struct

from ..errors import StoreError
from ..schema.router import TALLIES

WENT_BACK = "went-back"


def went_back() -> StoreError:
    detail = (
        "the store has gone back to an earlier state, as after a restore or a failover, and has "
        "lost what was confirmed since. Agents are made to connect again, and they heal if the "
        "store is marked as restored, or else stop with feed-mismatch; see docs/backups.md"
    )
    return StoreError(WENT_BACK, detail)


class Tally(Struct, frozen=True):
    """One router's place in `TALLIES`, and the count that it last saw committed there."""

    slot: bytes = b""
    count: int = 0

    @property
    def key(self) -> bytes:
        return TALLIES.prefix + self.slot

    def next(self, found: Mapping[bytes, bytes], changes: dict[bytes, bytes]) -> "Tally":
        """Count one more transaction, or raise. A higher count is a commit that seemed to fail."""
        key = self.key
        stored = TALLIES.decode(found[key]) if key in found else 0
        if stored < self.count:
            raise went_back()
        changes[key] = TALLIES.encode(stored + 1)
        return Tally(self.slot, stored + 1)
