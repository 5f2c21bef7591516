"""Checks that a router deletes only what it may, and that no gap is unseen or taken for silence."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import moltzap_proto as proto
from moltzap_proto.addresses import parse_address
from moltzap_proto.collectives.all_gather import UNCHECKED
from moltzap_proto.endpoint.breaks import MISSED
from moltzap_proto.limits import DAY
from moltzap_proto.posts.post import post_id
from moltzap_proto.router.log import read
from moltzap_proto.schema import router as router_schema
from moltzap_proto.schema.endpoint import BOOKMARK, ENDINGS, OPERATIONS, RECORDS, Bookmark
from moltzap_proto.schema.forgetting import TRACES
from moltzap_proto.schema.healing import ERAS
from moltzap_proto.schema.trimming import floor_of

from ..router_log import Entry, floors_in, rows_of
from ..world.faults import ClockJump, ClockSkew, Deletion
from ..world.happenings import Crashed, FaultBegan, Happening, Replaced, Stored
from .checker import Checker, Facts

Changes: TypeAlias = Mapping[bytes, bytes | None]


def _position(facts: Facts, name: str) -> int:
    return read(facts.world.host(name).disk.rows, BOOKMARK, b"", Bookmark()).position


class Deletions(Checker):
    """Judges each entry that a router trims from a feed, and each record that it deletes."""

    hears = (Stored, Replaced, FaultBegan)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._policy: Deletion | None = None
        self._floors: Counter[str] = Counter()
        self._synced: Counter[str] = Counter()  # the furthest position that each has synced
        self._jumped = False  # by so much that deletion must wait for the operator

    def on_happening(self, name: str, happening: Happening) -> None:
        world = self.facts.world
        match happening:
            case FaultBegan(fault=Deletion() as policy):
                self._policy = policy
            case FaultBegan(fault=ClockJump(target, seconds) | ClockSkew(target, seconds)):
                self._jumped |= world.host(target) in world.routers and seconds > DAY
            case Replaced() if name == world.router.name:
                rows = world.router.disk.rows
                self._floors = Counter({n: floor_of(n, rows).position for n in world.agents})
            case Stored(_, sync) if name in world.secrets:
                if sync or world._durability == "process":
                    self._synced[name] = max(self._synced[name], _position(self.facts, name))
            case Stored(changes) if self._policy:
                self._check_trimmed(self._policy, changes)

    def at_rest(self) -> None:
        """The store has exactly the records, and the entries, that some feed still lists."""
        if not self._policy:
            return
        rows = self.facts.world.router.disk.rows
        floors = {name: floor_of(name, rows).position for name in self.log.feeds}
        listed = {e.record.hash for n, feed in self.log.feeds.items() for e in feed[floors[n] :]}
        stored = {record.hash for record in rows_of(router_schema.RECORDS, rows)}
        if listed - stored:
            self.fail("kept-until-taken", "the router has deleted a record that a feed lists")
        entries = sum(len(feed) - max(floors[n] - 1, 0) for n, feed in self.log.feeds.items())
        if stored - listed or len(list(rows_of(router_schema.FEEDS, rows))) != entries:
            self.fail("deleted-whole", "the router keeps a record or an entry that it has trimmed")

    def _check_trimmed(self, policy: Deletion, changes: Changes) -> None:
        for name, floor in floors_in(changes).items():
            for position in range(self._floors[name] + 1, floor + 1):
                self._check_entry(policy, name, position)
            self._floors[name] = floor

    def _check_entry(self, policy: Deletion, name: str, position: int) -> None:
        entry = self.log.feeds[name][position - 1]
        age = (self.log.time() - entry.stamp) / 1000
        taken = position <= self._synced[name] or name in self.facts.liars
        taken |= self.log.identity(name).card in self.log.revoked  # it will never take it
        expires = policy.expire and name not in self.facts.world.first_release
        if self._jumped:
            self.fail("deletion-waits", f"{entry} was deleted after a jump of the clock")
        elif age < (policy.retain or policy.expire or 0) and not self.facts.wall_clocks_wrong:
            self.fail("kept-until-old", f"{entry} was trimmed for {name} after {age:.1f} s")
        elif not taken and not (
            expires and (age >= (policy.expire or 0) or self.facts.wall_clocks_wrong)
        ):
            self.fail("kept-until-taken", f"{entry} was trimmed before {name} had it for good")


class Gaps(Checker):
    """Finds out which records each agent has missed, and what it gives up because of that.

    The other checkers then demand all that is left, and no more.
    """

    hears = (Crashed, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._held: defaultdict[str, set[bytes]] = defaultdict(set)  # the hashes of its records
        self._floors: Counter[str] = Counter()  # the highest so far

    def on_happening(self, name: str, happening: Happening) -> None:
        missed = self.oracle.missed[name]
        match happening:
            case Stored(changes) if name in self.facts.world.secrets:
                self._held[name].update(record.hash for record in rows_of(RECORDS, changes))
                self._held[name].update(trace.hash for trace in rows_of(TRACES, changes))
                newly = [entry for entry in self._skipped(name, changes) if entry not in missed]
                missed.update(newly)
                self._judge_failures(name, changes, newly)
            case Stored(changes):
                for each, floor in floors_in(changes).items():
                    self._floors[each] = max(self._floors[each], floor)
            case Replaced():
                self._held.pop(name, None)
                missed.clear()
            case Crashed(lost=lost) if lost and name in self.facts.world.secrets:
                for entry in self.log.feeds.get(name, [])[_position(self.facts, name) :]:
                    self._held[name].discard(entry.record.hash)
                    missed.discard(entry)

    def _skipped(self, name: str, changes: Changes) -> Iterator[Entry]:
        """The records that an agent has gone past without taking them."""
        # A backup that an earlier restore had passed over can hold records that it never had.
        possible = "deletion" in self.facts.faults or self.log.revived
        if not (possible and any(key.startswith(ERAS.prefix) for key in changes)):
            return
        feed = self.log.feeds.get(name, [])[: _position(self.facts, name)]
        for position, entry in enumerate(feed, 1):
            if entry.record.hash not in self._held[name]:
                if position > self._floors[name] and not self.log.restores:
                    self.fail("exactly-once", f"{name} has skipped {entry}, which is not deleted")
                yield entry

    def _judge_failures(self, name: str, changes: Changes, newly: list[Entry]) -> None:
        """An operation may fail at a gap in one of its own conversations, and at no other."""
        for item in (ending.item for ending in rows_of(ENDINGS, changes)):
            if not isinstance(item, proto.OperationFailed) or item.error not in (MISSED, UNCHECKED):
                continue
            self.facts.interrupted.add((name, item.id))
            members = parse_address(item.to, name)
            places = {members, *(tuple(sorted((name, other))) for other in members)}
            if item.error == UNCHECKED:
                # A requester gives no key for such an answer, unless it did so on a former store.
                asked = any(q.entry.author == name for q in self.oracle.operations.get(item.id, ()))
                justified = bool(self.facts.liars and self.oracle.missed[name])
                justified &= not asked or name in self.facts.rebuilt
            else:  # a firewall may hold the ending back, and a restore may change the log
                late = self.facts.world.policies[name] or self.log.restores
                justified = bool(late) or any(entry.members in places for entry in newly)
            if not justified:
                self.fail("equal-results", f"{name} gave up {item.id} for no gap of its own")


class GapsAreSeen(Checker):
    """Checks that an agent reports each gap that it passes, and lets no operation go on over it.

    It judges by the agent's own disk, since a lying router may have made the gap up.
    """

    distrusts_router = True
    hears = (proto.Report, Crashed, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._reports: Counter[str] = Counter()  # less the commits that have had a gap
        self._posts: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)  # where each is

    def on_happening(self, name: str, happening: Happening) -> None:
        if name not in self.facts.world.secrets:
            return
        match happening:
            case proto.Report(problem) if problem.kind in ("records-missed", "router-restored"):
                self._reports[name] += 1
            case Replaced() | Crashed():
                self._posts.pop(name, None)
            case Stored(changes):
                if gapped := set(self._gapped(changes)):
                    self._check_gap(name, gapped)
                for record in rows_of(RECORDS, changes):
                    self._posts[name].setdefault(post_id(record.post), record.conversation)

    def _gapped(self, changes: Changes) -> Iterator[bytes]:
        for key, row in changes.items():
            if row and key.startswith(ERAS.prefix):
                eras = ERAS.decode(row)
                if eras and eras[-1].ended.sequence == eras[-1].held < eras[-1].after.sequence:
                    yield key.removeprefix(ERAS.prefix)

    def _check_gap(self, name: str, gapped: set[bytes]) -> None:
        self._reports[name] -= 1
        if self._reports[name] < 0:
            self.fail("gap-is-told", f"{name} has passed a gap without a word")
        for operation in rows_of(OPERATIONS, self.facts.world.host(name).disk.rows):
            if any(self._posts[name].get(post) in gapped for post in operation.posts):
                self.fail("gap-is-not-silence", f"{operation.id} goes on over a gap at {name}")
