"""Deleting old posts, if the operator has asked for that.

One task goes through every feed now and then, and trims what is old enough. It works in small
transactions, between which the router serves its agents. `trimming` has the rules for what may go,
and `deletion_clock` the guard against a wrong clock.
"""

import math
from collections.abc import Callable, Sequence
from itertools import islice

from msgspec import Struct

from ..admin.retention import ResumeDeletion
from ..contract import Committed, Load, Loaded, Scan, Transact
from ..durations import format_duration, parse_duration
from ..errors import ServiceConfigError, StoreError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import END, damaged
from ..limits import MAX_PAGE
from ..posts.identity import Card
from ..posts.record import Record
from ..schema.router import FEEDS, MEMBERS, POSITIONS, RECORDS, FeedEntry, feed_key
from ..schema.trimming import DeletionClock, Jump, floor_key, floor_of
from .deletion_clock import ConfirmTime, NoteTime, cutoff
from .monitor import Monitor
from .trimming import Cutoffs, NoteProgress, Progress, Reader, Trim

_LONGEST_PAUSE = 3600.0  # seconds between two rounds
_WAITING_PAUSE = 60.0
_ROUNDS_A_PERIOD = 20
_GATHER_FOR = 1.0  # seconds, so that many agents' progress shares one transaction
_AT_ONCE = 256  # feeds, or entries of one
_MEMBERS_AT_ONCE = 2048


class Periods(Struct, frozen=True):
    """For how many seconds a post is kept once all have taken it, and at most. None is for ever."""

    retain: float | None
    expire: float | None

    @classmethod
    def parse(cls, retain: str | float | None, expire: str | float | None) -> "Periods":
        longest = None if expire is None else parse_duration("expire", expire)
        shortest = longest if retain is None else parse_duration("retain", retain)
        if shortest and longest and shortest > longest:
            raise ServiceConfigError(
                f"retain ({format_duration(shortest)}) must not be longer than expire "
                f"({format_duration(longest)}), after which every post is deleted"
            )
        return cls(shortest, longest)


class Retention:
    """Learns how far each agent has come, and deletes what the `periods` allow."""

    def __init__(
        self,
        kernel: Kernel,
        monitor: Monitor,
        time: Callable[[], int],
        periods: Periods,
        serves_version_1: bool,
    ) -> None:
        self.active = periods.retain is not None
        self.waiting = False  # for the operator, after a jump of the clock
        self._kernel = kernel
        self._monitor = monitor
        self._time = time
        self._periods = periods
        self._serves_version_1 = serves_version_1
        self._pause = max(1, min(_LONGEST_PAUSE, (periods.retain or math.inf) / _ROUNDS_A_PERIOD))
        self._progress: dict[str, Progress] = {}  # what is not yet stored, by name
        self._round_at = -math.inf
        self._jump: Jump | None = None  # the one that the log has been told of

    def note(self, name: str, progress: Progress) -> None:
        """An agent says how far it has come. If a crash loses that, it says so again."""
        if self.active:
            earlier = self._progress.get(name)
            if progress.durable or not earlier or progress.position < earlier.position:
                self._progress[name] = progress
                self._kernel.wake(self)

    def hurry(self) -> None:
        """Begin a round now, since the clock has leapt or the operator has spoken of that."""
        self._round_at = -math.inf
        self._kernel.wake(self)

    @serves(ResumeDeletion)
    def resume(self, request: ResumeDeletion, call: HostCall) -> Steps[float | None]:
        committed: Committed = yield Transact(ConfirmTime(self._time(), request.wrong_clock), True)
        self.hurry()
        return committed.result.length / 1000 if committed.result else None

    def run(self, last_used: int) -> Steps[None]:
        """`last_used` is the latest time that the store had seen when the router started."""
        kernel = self._kernel
        while True:
            try:
                yield from self._store_progress()
                if kernel.now >= self._round_at:
                    self._round_at = kernel.now + self._pause
                    yield from self._round(last_used)
            except StoreError as error:
                self._monitor.report("store-failed", f"old posts cannot be deleted: {error}")
            yield from kernel.sleep(_GATHER_FOR)
            yield from kernel.until(self._has_work, self, self._round_at)

    def _has_work(self) -> bool:
        return bool(self._progress) or self._kernel.now >= self._round_at

    def _store_progress(self) -> Steps[None]:
        while some := dict(islice(self._progress.items(), _AT_ONCE)):
            yield Transact(NoteProgress(some, self._time()), False)
            for name in some:
                del self._progress[name]

    def _round(self, last_used: int) -> Steps[None]:
        committed: Committed = yield Transact(NoteTime(self._time(), last_used), False)
        clock: DeletionClock = committed.result
        self._tell_of(clock.unconfirmed)
        if clock.unconfirmed:  # the operator may speak to another router, and we would not hear
            self._round_at = min(self._round_at, self._kernel.now + _WAITING_PAUSE)
            return
        taken, expired = cutoff(clock, self._periods.retain), cutoff(clock, self._periods.expire)
        cutoffs = Cutoffs(taken, expired, self._serves_version_1)
        start, stop = POSITIONS.prefix, POSITIONS.prefix + END
        while rows := (yield Scan(start, stop, _AT_ONCE, MAX_PAGE)).rows:
            for key, end in rows:
                name = key.removeprefix(POSITIONS.prefix).decode()
                try:
                    yield from self._trim_feed(name, POSITIONS.decode(end), cutoffs)
                except StoreError as error:
                    if error.reason != "damaged":
                        raise
                    self._monitor.report("store-failed", f"{name}'s feed is not trimmed: {error}")
            start = rows[-1][0] + b"\0"

    def _tell_of(self, jump: Jump | None) -> None:
        if jump and jump != self._jump:
            detail = (
                f"the time has jumped {format_duration(jump.length / 1000)} ahead since the store "
                "was last used, so nothing is deleted; check this computer's clock, and then run "
                "moltzap admin resume-deletion"
            )
            self._monitor.report("deletion-waits", detail)
        self._jump, self.waiting = jump, bool(jump)

    def _trim_feed(self, name: str, end: int, cutoffs: Cutoffs) -> Steps[None]:
        while True:
            yield from self._kernel.sleep(0)
            yield from self._store_progress()
            loaded: Loaded = yield Load(Reader.keys(name))
            reader = Reader.of(name, dict(loaded.rows))
            after = reader.floor.position
            if after >= end or not reader.can_spare(after + 1, 0, cutoffs):
                return
            # Most often even the oldest entry must stay, and there is no need to read a page.
            oldest = yield from _read_entries(name, after, 1)
            if not (oldest and reader.can_spare(after + 1, oldest[0][1].stamp, cutoffs)):
                return
            page = yield from _read_entries(name, after, _AT_ONCE)
            entries, members = yield from _with_members(page or oldest)
            trim = Trim(name, after, entries, members, cutoffs)
            trimmed, deleted = (yield Transact(trim, False)).result
            self._monitor.totals["records_deleted_total"] += deleted
            if trimmed < len(entries):
                return


_Entries = Sequence[tuple[FeedEntry, Record]]


def _read_entries(name: str, after: int, limit: int) -> Steps[_Entries]:
    """A page of the entries after a floor, with their records. It is empty if the floor moved."""
    start, stop = feed_key(name, after + 1), feed_key(name, after + 1 + limit)
    index: Loaded = yield Scan(start, stop, limit, MAX_PAGE)
    entries: list[FeedEntry] = []
    size = 0
    for position, (key, data) in enumerate(index.rows, after + 1):
        if key != feed_key(name, position) or size > MAX_PAGE:
            break
        entries.append(FEEDS.decode(data))
        size += entries[-1].size
    keys = [RECORDS.prefix + entry.post_id for entry in entries]
    found = dict((yield Load([floor_key(name), *keys])).rows)
    if floor_of(name, found).position != after:
        return []
    if not keys or not all(key in found for key in keys):
        raise damaged("a record is missing")
    return [(entry, RECORDS.decode(found[key])) for entry, key in zip(entries, keys, strict=True)]


def _with_members(entries: _Entries) -> Steps[tuple[_Entries, dict[bytes, list[str]]]]:
    """As many of the entries as one transaction can take, and their conversations' members."""
    members: dict[bytes, list[str]] = {}
    for count, (_, record) in enumerate(entries):
        if record.conversation not in members:
            if sum(map(len, members.values())) >= _MEMBERS_AT_ONCE:
                return entries[:count], members
            loaded: Loaded = yield Load([MEMBERS.prefix + record.conversation])
            if not loaded.rows:
                raise damaged("a conversation's members are missing")
            cards = MEMBERS.decode(loaded.rows[0][1])
            members[record.conversation] = [Card.stored(card).name for card in cards]
    return entries, members
