"""Checks that every operation ends once, for all who are owed its end, as the log decides."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.addresses import parse_address
from moltzap_proto.posts.post import Role, post_id

from ..router_log import Entry
from ..world.happenings import Happening, Replaced
from .checker import Checker, Facts
from .oracle import Ending, Question, address

Terminal = proto.CollectiveResult | proto.OperationFailed


class Results(Checker):
    """Compares each result and each failure that a host sees with the oracle's."""

    hears = (proto.Call, proto.Notice, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._endings: dict[tuple[str, str], Terminal] = {}
        self._takes_refusals: set[str] = set()
        self._turned_away: set[bytes] = set()  # the posts that the router has rejected
        self._orphans: list[Entry] = []  # the closes whose requests are not in the log
        # What the log does not say of a gather: its `enough`, by requester and question.
        self._enough: defaultdict[tuple[str, str], list[int | None]] = defaultdict(list)
        self._asked: Counter[tuple[str, str]] = Counter()  # and how many it was to ask
        self._withdrawn: set[tuple[str, str]] = set()  # requester and id

    def on_happening(self, name: str, happening: Happening) -> None:
        if type(happening) is proto.Notice and happening.topic == "rejected":
            self._turned_away.add(post_id(happening.value))
        if type(happening) is Replaced:
            self._endings = {key: item for key, item in self._endings.items() if key[0] != name}
        if type(happening) is not proto.Call:
            return
        request: Any = happening.request
        if getattr(request, "failure_delivery", "") == "inbound":
            self._takes_refusals.add(name)
        if collective := getattr(getattr(request, "input", None), "collective", None):
            self._enough[name, str(request.input.text)].append(getattr(collective, "enough", None))
            self._asked[name, str(request.input.text)] = str(request.input.to).count(",") + 1
        if getattr(request, "wire_name", "") == "Withdraw" or getattr(request, "withdraw", False):
            self._withdrawn.add((name, request.operation_id))

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, Terminal) and (name, item.id) not in self._endings:
            self._endings[name, item.id] = item
            self._judge(name, item)

    def on_entry(self, entry: Entry) -> None:
        """An honest close is not early, and hides no answer that counts."""
        if entry.post.role is not Role.CLOSE or entry.author in self.facts.liars:
            return
        question = self.oracle.questions.get(entry.request) if entry.request else None
        if question and question.terms.op == "gather":
            return  # it has no say in the result, and `EarlyEndings` checks it
        if question is None:
            self._orphans.append(entry)  # the router tells of a rejection only after its commit
            return
        keys = self.oracle.revealed(entry)
        if keys is None:
            self.fail("honest-close", f"{entry} cannot be read")
            return
        if isinstance(keys, str):
            if (entry.author, question.id) not in self._withdrawn:
                self.fail("honest-close", f"{entry} withdraws what its host has not")
            return
        answers = self.oracle.to_reveal(question)
        early = entry.stamp <= question.terms.deadline_at
        if early and self.oracle.all_gather_ending(question) == "failed" and not question.too_far:
            self.fail("honest-close", f"{entry} closes before the deadline, with answers to come")
        for answer in answers:
            if not self.oracle.can_check(entry.author, answer):
                continue  # it may have had that record before it lost its store
            if not answer.forked and keys.get(answer.author) != answer.key_for(entry.author):
                self.fail("on-time-counts", f"{entry} leaves out {answer}")

    def at_end(self) -> None:
        """A result that was right when it came must be right in the light of the whole log."""
        for (name, _), item in self._endings.items():
            if name not in self.facts.liars:
                self._judge(name, item)
        for close in self._orphans:
            # It may have been in the outbox before its author heard that the request was rejected.
            if close.post.request not in self._turned_away:
                self.fail("honest-close", f"{close} closes no request")

    def at_rest(self) -> None:
        for name in self.facts.honest():
            for id, (question, *_) in self.oracle.operations.items():
                owed = self._is_owed(name, question) and not self._may_have_missed(name, question)
                if owed and (name, id) not in self._endings and not self._waits(name, question):
                    self.fail("one-terminal-item", f"{name} never saw the end of {question.entry}")
            left = self.facts.read_all(name, calls.ReadOpenRequests())
            for item in left:
                if (name, item.id) in self._endings:
                    self.fail("one-terminal-item", f"{item.id} has ended, but is open at {name}")
        for name, id in self._endings:
            if (
                id not in self.oracle.operations
                and id not in self.facts.rejected
                and (name, id) not in self.facts.interrupted
                and name not in self._takes_refusals | self.facts.liars
            ):
                self.fail("one-terminal-item", f"{name} saw the end of {id}, which never began")

    def _waits(self, name: str, question: Question) -> bool:
        """Whether its end is kept back by a change of keys, as it should be."""
        entry = question.entry
        if entry.cards[name] in self.log.revoked and self.facts.has_lost_profile(name):
            return True
        if entry.cards[entry.author] in self.log.revoked and name != entry.author:
            return self.oracle.all_gather_ending(question) == "open" or self.facts.holds(
                name, question.id
            )
        return self.facts.holds(name, question.id)

    def _is_owed(self, name: str, question: Question) -> bool:
        if name == question.entry.author:
            return True
        return question.terms.op == "all_gather" and bool(self.oracle.put_to(name, question.id))

    def _may_have_missed(self, name: str, question: Question) -> bool:
        """A restore can lose a request before a member has it, or a rebuilt store has it again."""
        lost = question.entry.is_lost or self.log.revived
        lost |= question.entry in self.oracle.missed[name]  # and so can a gap
        return lost and (name != question.entry.author or name in self.facts.rebuilt)

    def _judge(self, name: str, item: Terminal) -> None:
        questions = self.oracle.operations.get(item.id)
        if not questions:
            return  # its request may still be in the outbox, and `at_end` looks again
        question = questions[0]
        if not self._is_owed(name, question):
            self.fail("one-terminal-item", f"{name} is owed no end of {question.entry}")
        elif name == question.entry.author and item.id in self.facts.rejected:
            pass  # the log does not show why it ended, so `Rejections` judges it
        elif isinstance(item, proto.OperationFailed) and (name, item.id) in self.facts.interrupted:
            pass  # `Healing` or `Gaps` has made sure that it spans a break
        elif question.terms.op == "gather":
            self._judge_gather(name, item, questions)
        else:
            self._judge_all_gather(name, item, question)

    def _judge_all_gather(self, name: str, item: Terminal, question: Question) -> None:
        due = self.oracle.all_gather_ending(question)
        if isinstance(item, proto.OperationFailed) or isinstance(due, str):
            fits = isinstance(item, proto.OperationFailed) and due == "failed"
        else:
            fits = item.to == address(question.entry.members, name) and _fits(item, question, due)
        if not fits:
            self._differs("equal-results", name, item, due)

    def _judge_gather(self, name: str, item: Terminal, questions: list[Question]) -> None:
        asked, terms = len(parse_address(item.to, name)) - 1, self._enough[name, questions[0].text]
        endings = [self.oracle.gather_ending(questions, asked, each) for each in terms or [None]]
        due = endings[-1]
        if isinstance(item, proto.OperationFailed):
            # The log does not show a rebuild whom else it asked, or what came before it withdrew.
            undecided = (
                len(questions) < self._asked[name, questions[0].text]
                or (name, item.id) in self._withdrawn
                or any(each.entry in self.oracle.missed[name] for each in questions)
            )
            fits = any(question.too_far for question in questions)
            fits |= undecided and name in self.facts.rebuilt
        elif item.closed_by == "offline":
            held = {each.member[6:] for each in item.outcomes if each.outcome != proto.NoAnswer()}
            part = {member: due.outcomes[member] for member in held & due.outcomes.keys()}
            fits = bool(self.facts.faults) and _has_outcomes(item, name, part)
        elif item.closed_by == "withdrawn":
            fits = (name, item.id) in self._withdrawn and any(
                _stops_short(item, name, each) for each in endings
            )
        else:
            fits = any(_fits(item, questions[0], each) for each in endings)
        if not fits:
            self._differs("on-time-counts", name, item, due)

    def _differs(self, invariant: str, name: str, item: Terminal, due: object) -> None:
        self.fail(invariant, f"{name} got {item!r:.900}, but the log says {due!r:.600}")


def _fits(item: proto.CollectiveResult, question: Question, due: Ending) -> bool:
    deadline = question.terms.deadline_at
    return (
        (item.op, item.question) == (question.terms.op, question.text)
        and (item.closed_by, item.close_post_id) == (due.closed_by, due.close_post_id)
        and (
            item.closed_at >= deadline if due.closed_at is None else item.closed_at == due.closed_at
        )
        and _has_outcomes(item, question.entry.author, due.outcomes)
    )


def _stops_short(item: proto.CollectiveResult, requester: str, due: Ending) -> bool:
    """Whether a withdrawn gather has the first replies, but none that would have ended it."""
    held = sum(each.outcome != proto.NoAnswer() for each in item.outcomes)
    first = dict(list(due.outcomes.items())[:held])
    unfinished = held < len(due.outcomes) or due.closed_by == "deadline"
    return unfinished and _has_outcomes(item, requester, first)


def _has_outcomes(
    item: proto.CollectiveResult,
    requester: str,
    outcomes: Mapping[str, proto.Outcome],
) -> bool:
    asked = [name for name in parse_address(item.to, requester) if name != requester]
    return [each.member for each in item.outcomes] == [f"agent:{name}" for name in asked] and all(
        each.outcome.kind == "withheld" or each.outcome == outcomes.get(name, proto.NoAnswer())
        for name, each in zip(asked, item.outcomes, strict=True)
    )
