"""Checks that there is one history, that every member holds it, and that a fork is reported."""

from collections import Counter, defaultdict

from msgspec import structs

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.posts.post import NO_HASH, Head, post_id
from moltzap_proto.posts.record import Record, next_head
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import RECORDS
from moltzap_proto.schema.forgetting import TRACES
from moltzap_proto.schema.healing import ERA_SHIFT, ERAS, Era

from ..router_log import Entry, rows_of
from ..world.happenings import Happening, Replaced, Stored
from .checker import Checker, Facts
from .oracle import address


class Histories(Checker):
    """Checks that the router keeps one log, and that each agent's history is that log."""

    needs_one_log = True
    needs_one_key = True
    hears = (Stored,)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._stamp = 0

    def on_entry(self, entry: Entry) -> None:
        # A router that has deleted a post no longer knows it when a liar sends it again.
        anew = "deletion" in self.facts.faults and entry.author in self.facts.liars
        if self.log.by_id[entry.post.id] is not entry and not anew:
            self.fail("one-log", f"{entry} holds the same post as {self.log.by_id[entry.post.id]}")
        if entry.record.sequence != len(self.log.conversations[entry.record.conversation]):
            self.fail("one-log", f"{entry} does not continue its conversation")
        if entry.stamp < self._stamp:
            self.fail("time-goes-on", f"{entry} is stamped {self._stamp - entry.stamp} ms back")
        if entry.forked and entry.author not in self.facts.liars:
            self.fail("equal-histories", f"{entry} has seen a history that the log does not hold")
        self._stamp = entry.stamp

    def on_happening(self, name: str, happening: Happening) -> None:
        if type(happening) is Stored and name in self.facts.world.secrets:
            for record in rows_of(RECORDS, happening.changes):
                logged = self.log.conversations.get(record.conversation, ())
                if record.sequence > len(logged) or logged[record.sequence - 1].record != record:
                    self.fail("equal-histories", f"{name} holds a record that the router does not")

    def at_rest(self) -> None:
        facts, oracle = self.facts, self.oracle
        for name in facts.honest():
            joined = [each for each in self.log.conversations.values() if name in each[0].members]
            for entries in joined:
                at = address(entries[0].members, name)
                held = list(facts.read_all(name, calls.ReadHistory(at)))
                kept = facts.remembered(name, entries, held)
                due = [oracle.message(name, each) for each in kept if oracle.admits(name, each)]
                if [structs.replace(message, operation_id=None) for message in held] != due:
                    self.fail("equal-histories", f"{name}'s history of {at} is not the log's")
            found = facts.ask(name, calls.Verify())
            forks = any(entry.forked for entries in joined for entry in entries)
            problems = [
                each for each in found.problems if not (forks and each.kind == "history-fork")
            ]
            most = sum(map(len, joined)) - len(oracle.missed[name])
            if problems or not most - len(facts.may_forget[name]) <= found.records <= most:
                self.fail("equal-histories", f"{name} verifies its history as {found}")


class Forks(Checker):
    """Checks that an agent reports, and does not show, a post that contradicts its history.

    It judges by what each agent has stored, since a lying router shows each its own history.
    """

    distrusts_router = True
    hears = (proto.Report, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._hashes: dict[tuple[str, bytes, int], bytes] = {}
        self._stamps: dict[tuple[str, bytes, int], int] = {}
        self._certified: dict[tuple[str, str], int] = {}  # where each post first stood
        self._forked: defaultdict[str, set[str]] = defaultdict(set)
        self._reports: Counter[str] = Counter()
        self._unchecked: Counter[str] = Counter()  # such reports, less the posts that need one

    def on_happening(self, name: str, happening: Happening) -> None:
        if type(happening) is proto.Report and happening.problem.kind == "history-fork":
            self._reports[name] += 1
        if type(happening) is proto.Report and happening.problem.kind == "seen-unchecked":
            self._unchecked[name] += 1
        if type(happening) is Replaced and "deletion" in self.facts.faults:
            self._forked.pop(name, None)  # the new store may lack the records that showed them
            self._certified = {key: at for key, at in self._certified.items() if key[0] != name}
        if type(happening) is not Stored or name not in self.facts.world.secrets:
            return
        for key, row in happening.changes.items():
            if row and key.startswith(TRACES.prefix):  # its record may never have reached the disk
                trace, place = TRACES.decode(row), int.from_bytes(key[-8:])
                self._hashes.setdefault((name, key[len(TRACES.prefix) : -8], place), trace.hash)
        for key, row in happening.changes.items():
            if not (row and key.startswith(RECORDS.prefix)):
                continue
            record, place = RECORDS.decode(row), int.from_bytes(key[-8:])
            conversation, sequence = record.conversation, record.sequence
            eras = read(self.facts.world.host(name).disk.rows, ERAS, conversation, [])
            eras = eras[: place >> ERA_SHIFT]
            self._check_chain(name, record, place, eras)
            self._hashes[name, conversation, place] = record.hash
            entry = self.log.by_id.get(post_id(record.post))
            if not entry or (entry.record.post, entry.record.conversation) != (
                record.post,
                conversation,
            ):
                continue  # a forgery
            if self._certified.setdefault((name, entry.post.formatted_id), place) != place:
                continue  # a replay
            seen = entry.post.seen
            held = self._hash_at(name, conversation, seen.sequence, eras)
            if seen.sequence < sequence and held in (seen.hash, None):
                self._certified.setdefault((name, entry.message_id), place)
                self._unchecked[name] -= held is None
                if self._unchecked[name] < 0:
                    self.fail("gap-is-told", f"{name} could not check {entry}, and did not say so")
            else:
                self._forked[name].add(entry.post.formatted_id)
                if len(self._forked[name]) > self._reports[name]:
                    self.fail("fork-reported", f"{entry} contradicts {name}, who reported nothing")

    def _hash_at(
        self, name: str, conversation: bytes, sequence: int, eras: list[Era]
    ) -> bytes | None:
        """The hash at a point of the chain that these eras lead to, or None if it is in a gap."""
        if not sequence:
            return NO_HASH
        if eras and sequence == eras[-1].after.sequence:
            return eras[-1].after.hash
        if eras and sequence <= eras[-1].held:
            return self._hash_at(name, conversation, sequence, eras[:-1])
        if eras and sequence < eras[-1].after.sequence:
            return None
        return self._hashes.get((name, conversation, len(eras) << ERA_SHIFT | sequence), b"")

    def _check_chain(self, name: str, record: Record, at: int, eras: list[Era]) -> None:
        place = name, record.conversation, at - 1
        previous = Head(record.sequence - 1, self._hashes.get(place, NO_HASH))
        if eras and eras[-1].after.sequence == previous.sequence:
            previous = eras[-1].after
        fits = next_head(previous, record.stamp, post_id(record.post)).hash == record.hash
        if not fits or record.stamp < self._stamps.get(place, 0):
            self.fail("chain-holds", f"{name} has stored a record that breaks its chain")
        self._stamps[name, record.conversation, at] = record.stamp

    def _was_resent(self, id: str) -> bool:
        return any(id == each.message_id != each.post.formatted_id for each in self.log.entries)

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        shown = getattr(item.message if isinstance(item, proto.Multicast) else item, "post_id", "")
        if shown in self._forked[name] and not self._was_resent(shown):
            self.fail("fork-reported", f"{name} was shown {shown}, which contradicts its history")
