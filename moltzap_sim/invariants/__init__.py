"""The protocol's promises, checked on any run of a world."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Concatenate, ParamSpec

from moltzap_proto import (
    Call,
    Cancel,
    CollectiveResult,
    Delivery,
    InboundItem,
    Notice,
    Page,
    Reply,
    calls,
)

from ..dishonest import DishonestMember, DishonestRouter, FalseGaps, FalseMarks, StolenKey
from ..router_log import Entry
from ..world.faults import Reissue, Revoke, SecondProcess
from ..world.happenings import Crashed, FaultBegan, Happening, Replaced, Started
from ..world.world import SECOND, World
from .checker import Checker, Facts, InvariantError
from .delivery import Authenticity, Inboxes
from .directory import Directory
from .durability import Durability
from .early_endings import EarlyEndings
from .feeds import Feeds
from .forgetting import Forgetting, stands_in
from .gaps import Deletions, Gaps, GapsAreSeen
from .healing import Healing, Marks
from .health import Health
from .histories import Forks, Histories
from .keys import JoinedHistories, Pins, Revocation
from .memory import Memory
from .oracle import DAY
from .privacy import Privacy
from .progress import Progress, Timing
from .reads import LiveReads, Reads
from .refusals import Refusals
from .rejections import Rejections
from .results import Results
from .sending import Sending
from .versions import Versions
from .wiretap import Said, Wiretap

__all__ = ["InvariantError", "Invariants"]

P = ParamSpec("P")

CHECKERS: list[type[Checker]] = [
    Gaps,
    GapsAreSeen,
    Deletions,
    Healing,
    Marks,
    Forgetting,
    Rejections,
    Sending,
    Directory,
    Authenticity,
    Inboxes,
    Histories,
    Forks,
    Results,
    EarlyEndings,
    Privacy,
    Memory,
    Durability,
    Feeds,
    Progress,
    Timing,
    Health,
    LiveReads,
    Reads,
    Refusals,
    Versions,
    Revocation,
    Pins,
    JoinedHistories,
]
_RECOVERY = 120  # seconds: a silent connection noticed, the longest backoff, and time to spare


class Invariants:
    """Checks the protocol's promises on one world, which it must watch from before its first post.

    It only looks, so the run stays the same.
    """

    def __init__(self, world: World) -> None:
        self.facts = facts = Facts(world, self._on_entry)
        if facts.log.entries:
            raise ValueError("Invariants must watch a world from before its first post")
        self._employ(checker(facts) for checker in CHECKERS)
        self._calls: dict[tuple[str, int], Call] = {}
        self._cancelled: set[tuple[str, int]] = set()
        self._tapped: set[str] = set()
        self._restores = 0
        for name in world.agents:
            self._tap(name)
        world.observe(self._observe)

    def check(self) -> None:
        """Raise `InvariantError` for the first promise that has been broken so far."""
        for checker in self._checkers:
            checker.at_end()
        self._raise_first()

    def settle(self) -> None:
        """Run on until every planned fault and every deadline has passed, and the log is quiet."""
        facts, world = self.facts, self.facts.world
        world.run(until=lambda: facts.violations or not world.faults_due)
        waited = -1
        while waited < len(facts.log.entries) and not facts.violations:
            waited = len(facts.log.entries)
            world.run(self._longest_wait() + _RECOVERY, until=lambda: facts.violations)

    def check_at_rest(self) -> None:
        """After `settle`, also demand that nothing is missing. Every fault must have healed."""
        self.check()
        if not self.facts.router_lies:
            self._check_alive()
            for checker in self._checkers:
                checker.at_rest()
                self._raise_first()
        for checker in self._checkers:
            checker.when_quiet()
        self.check()

    def _employ(self, checkers: Iterable[Checker]) -> None:
        """From now on use these checkers, and tell each only of what it has a use for."""
        self._checkers = list(checkers)
        self._hearing = {
            kind: [each.on_happening for each in self._checkers if kind in each.hears]
            for kind in Checker.hears
        }
        self._on_entries = self._overrides_of(Checker.on_entry)
        self._on_messages = self._overrides_of(Checker.on_message)
        self._on_replies = self._overrides_of(Checker.on_reply)
        self._on_items = self._overrides_of(Checker.on_item)

    def _overrides_of(
        self, hook: Callable[Concatenate[Checker, P], None]
    ) -> list[Callable[P, None]]:
        methods = [getattr(checker, hook.__name__) for checker in self._checkers]
        return [method for method in methods if method.__func__ is not hook]

    def _raise_first(self) -> None:
        if self.facts.violations:
            raise self.facts.violations[0]

    def _longest_wait(self) -> float:
        """Seconds until the last operation in the log has to have ended."""
        facts, waits = self.facts, [0]
        now = facts.log.time()
        for entry, question in facts.oracle.questions.items():
            due = question.terms.deadline_at
            unclosed = entry.author in facts.liars or question.id in facts.rejected
            unclosed |= bool(facts.oracle.missed[entry.author])  # it may have given up at a gap
            if unclosed and question.terms.op == "all_gather":
                due += DAY
            if not question.too_far:
                # An agent may not have heard that the router's clock has leapt ahead.
                waits.append(due - (min(now, entry.stamp) if facts.clocks_wrong else now))
        return max(waits) / 1000

    def _check_alive(self) -> None:
        for name in self.facts.honest():
            host = self.facts.world.host(name)
            if not host.up:
                cause = host.stopped.error if host.stopped else "it was not restarted"
                raise InvariantError("converges", f"{name} is not running: {cause}")
            status = self.facts.ask(name, calls.ReadStatus())
            if status.pending or not status.connected:
                raise InvariantError("converges", f"after all has healed, {name} has {status}")

    def _on_entry(self, entry: Entry) -> None:
        self.facts.oracle.add(entry)
        for on_entry in self._on_entries:
            on_entry(entry)

    def _tap(self, name: str) -> None:
        if name in self.facts.world.secrets and name not in self._tapped:
            self._tapped.add(name)
            Wiretap(self.facts.world.link(name), partial(self._on_message, name))

    def _on_message(self, name: str, said: Said) -> None:
        self.facts.conditions.traffic[name] += said.size
        if name not in self.facts.liars:
            for on_message in self._on_messages:
                on_message(name, said)

    def _observe(self, name: str, happening: Happening) -> None:
        self.facts.conditions.observe(name, happening)
        if name in self.facts.liars or name.endswith(SECOND):
            return
        call = self._note(name, happening)
        for on_happening in self._hearing[type(happening)]:
            on_happening(name, happening)
        if type(happening) is Reply and call:
            for on_reply in self._on_replies:
                on_reply(name, call, happening)
        for item in _items(happening):
            if stands_in(item) and self.facts.may_forget[name]:
                continue
            for on_item in self._on_items:
                on_item(name, item)
        if call and (name, call.id) in self._cancelled:
            self._observe(name, Cancel(call.id))  # a paused machine only now hears of it

    def _note(self, name: str, happening: Happening) -> Call | None:
        """Gives the call that a reply ends."""
        facts = self.facts
        match happening:
            case Reply():
                return self._calls.pop((name, happening.call), None)
            case Call():
                self._calls[name, happening.id] = happening
            case Cancel() if (name, happening.id) in self._calls:
                self._cancelled.add((name, happening.id))
            case FaultBegan(fault=fault):
                facts.faults.add(fault.kind)
                # Two processes with one identity contradict each other, as a liar might.
                if isinstance(fault, DishonestMember | SecondProcess):
                    facts.liars.add(facts.world.host(fault.agent).name)
                elif isinstance(fault, DishonestRouter | FalseGaps | FalseMarks):
                    self._distrust_router()
                elif isinstance(fault, StolenKey):  # which likewise makes two of one identity
                    name = facts.world.host(fault.agent).name
                    facts.robbed |= {name} - facts.liars
                    facts.liars.add(name)
                elif isinstance(fault, Revoke | Reissue):
                    facts.oracle.keys_change = True
                    self._employ(each for each in self._checkers if not each.needs_one_key)
            case Replaced() if len(facts.log.restores) > self._restores:
                self._restores += 1
                self._employ(each for each in self._checkers if not each.needs_one_log)
            case Replaced() if name == facts.world.router.name:
                self._distrust_router()
            case Replaced():
                facts.rebuilt.add(name)
            case Started():
                self._tap(name)
            case Crashed(lost=lost) if lost and facts.world._durability == "process":
                self._employ([])  # this durability promises nothing after a power cut
        return None

    def _distrust_router(self) -> None:
        self.facts.router_lies = True
        self._employ(each for each in self._checkers if each.distrusts_router)


def _items(happening: Happening) -> Iterator[InboundItem]:
    if type(happening) is Reply or (type(happening) is Notice and happening.topic == "delivery"):
        for value in happening.value if isinstance(happening.value, Page) else [happening.value]:
            if isinstance(value, Delivery):
                yield value.item
            elif isinstance(value, CollectiveResult):
                yield value
