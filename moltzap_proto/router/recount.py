"""Adding up the records that a router of the first release stored without counting them.

It reads every record, so it is done only when someone needs the result, a page at a time between
the router's other work. Any router may carry it on, also after a crash. `use` says when it is due.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ..admin.agents import CountUse
from ..contract import Changes, Load, Loaded, Scan, Transact
from ..errors import StoreError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import END
from ..limits import MAX_PAGE
from ..posts.post import parse_post
from ..schema.router import CLOCK, RECORDS, RECOUNT, Recount
from .monitor import Monitor
from .use import UseCounts, read_clock

_ROWS_AT_ONCE = 256
_PAGES_A_CALL = 64


class Recounter:
    """Finishes a recount: in the background for a quota, or when the operator asks."""

    def __init__(self, kernel: Kernel, monitor: Monitor) -> None:
        self._kernel = kernel
        self._monitor = monitor
        self._running = False

    def start(self) -> None:
        if not self._running:
            self._running = True
            self._kernel.spawn(self._run())

    @serves(CountUse)
    def count_use(self, request: CountUse, call: HostCall) -> Steps[float]:
        recount = yield from self._count(_PAGES_A_CALL)
        # Post ids are hashes, so the last one shows how far the work has come.
        return 1.0 if recount.done else int.from_bytes(recount.last[:6]) / 2**48

    def _run(self) -> Steps[None]:
        try:
            while not (yield from self._count(_PAGES_A_CALL)).done:
                pass
        except StoreError as error:  # the next post starts it again
            self._monitor.report("store-failed", str(error))
        self._running = False

    def _count(self, pages: int) -> Steps[Recount]:
        loaded: Loaded = yield Load(UseCounts.keys([]))
        recount: Recount = UseCounts(dict(loaded.rows)).recount
        if not recount.done:
            # Once its time is in the store, no record can come that is stamped earlier.
            recount = (yield Transact(_Begin(), False)).result
        while pages and not recount.done:
            start = RECORDS.prefix + recount.last + b"\0"
            loaded = yield Scan(start, RECORDS.prefix + END, _ROWS_AT_ONCE, MAX_PAGE)
            authors = {key: parse_post(RECORDS.decode(row).post).author for key, row in loaded.rows}
            recount = (yield Transact(_CountPage(recount, authors), False)).result
            pages -= 1
            yield from self._kernel.sleep(0)
        return recount


class _Begin(Struct, frozen=True):
    """Fix the time from which posts are counted as they come. Gives how far the recount is."""

    def keys(self) -> Sequence[bytes]:
        return UseCounts.keys([])

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Recount]:
        return {CLOCK.prefix: CLOCK.encode(read_clock(found))}, UseCounts(found).recount


class _CountPage(Struct, frozen=True):
    """Count the records that follow `after`, unless another router has. No record means the end.

    They are read again here, because some may have been deleted since they were found.
    """

    after: Recount
    authors: dict[bytes, str]  # by each record's key, in order

    def keys(self) -> Sequence[bytes]:
        return [*UseCounts.keys(dict.fromkeys(self.authors.values())), *self.authors]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Recount]:
        use = UseCounts(found)
        if use.recount != self.after:
            return _Begin().apply(found)
        last = b""
        for key, author in self.authors.items():
            last = key.removeprefix(RECORDS.prefix)
            if key in found and (record := RECORDS.decode(found[key])).stamp < use.since:
                use.add(author, len(record.post))
        recount = Recount(use.since, last, done=not self.authors)
        changes = {RECOUNT.prefix: RECOUNT.encode(recount)}
        use.write(changes)
        return changes, recount
