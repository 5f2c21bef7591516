"""Checks on questions that end early, and on what a host is shown before the end."""

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.collectives import rules
from moltzap_proto.posts.post import Role
from moltzap_proto.values import Progress

from ..router_log import Entry
from .checker import Checker, Facts
from .oracle import Question


class EarlyEndings(Checker):
    """Checks that members are spared exactly the questions that their requesters have ended."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._results: dict[str, proto.CollectiveResult] = {}  # of gathers, by id
        self._holders: set[str] = set()  # the agents whose handlers hold on to their items

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, proto.CollectiveResult) and item.op == "gather":
            self._results[item.id] = item

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        error = reply.error
        if isinstance(call.request, calls.Receive) and call.request.holds:
            self._holders.add(name)
        elif isinstance(reply.value, Progress) and reply.value.closed_by is None:
            self._check_progress(name, reply.value)
        elif isinstance(error, proto.CollectiveError) and error.failure.kind == "request-expired":
            question = self.oracle.put_to(name, error.id or "")
            true = question and (
                question.entry.has_revoked_key or self.oracle.spared(name, question)
            )
            if error.failure.detail and not true:
                self.fail("spared", f"{name} was told of {error.id}, untruly: {error}")

    def on_entry(self, entry: Entry) -> None:
        question = self.oracle.questions.get(entry.request) if entry.request else None
        if question and entry.post.role is Role.ANSWER and entry.author not in self.facts.liars:
            spared = self.oracle.spared(entry.author, question)
            if spared and entry.post.seen.sequence >= spared[0].record.sequence:
                self.fail("spared", f"{entry} answers although its author had seen the close")

    def at_rest(self) -> None:
        for id, result in self._results.items():
            for question in self.oracle.operations.get(id, ()):
                self._check_told(question, result)
        for name in self.facts.honest():
            for delivery in self.facts.read_all(name, calls.ReadInbox()):
                if isinstance(delivery.item, proto.CollectiveRequest) and name not in self._holders:
                    self._check_wanted(name, delivery.item.id)

    def _check_progress(self, name: str, progress: Progress) -> None:
        """What a host is shown on the way must be in the log, and a blind answer is not shown."""
        counted = {
            f"agent:{answer.author}": (question, answer)
            for question in self.oracle.operations.get(progress.id, ())
            for answer in self.oracle.counted(question)
        }
        if not counted.keys() >= set(progress.replied):
            self.fail("true-progress", f"{name} got {progress}, but the log has {list(counted)}")
        elif progress.op == "all_gather" and progress.outcomes:
            self.fail("blind-answers", f"{name} was shown answers before the close: {progress}")
        else:
            for each in progress.outcomes:
                question, answer = counted[each.member]
                if each.outcome != self.oracle.as_requester_reads(question, answer):
                    self.fail(
                        "true-progress", f"{name} got {each}, which is not what {answer} says"
                    )

    def _check_told(self, question: Question, result: proto.CollectiveResult) -> None:
        """A gather's member gets a close if it was cut short, and otherwise none."""
        entry = question.entry
        # A close that had not left the outbox is lost with the store.
        if entry.author in self.facts.liars | self.facts.rebuilt or question.too_far:
            return
        if entry.restores < len(self.log.restores) or entry.has_revoked_key:
            return  # a close does not outlast a restore, or a key
        if any(each.members == entry.members for each in self.oracle.missed[entry.author]):
            return  # nor a gap that its author meets
        if rules.all_gather_id(entry.post.id) in self.facts.rejected:
            return  # the router has rejected the close that names this request
        (member,) = (name for name in entry.members if name != entry.author)
        silent = proto.MemberOutcome(f"agent:{member}", proto.NoAnswer()) in result.outcomes
        due = result.closed_by if silent and result.closed_by in ("enough", "withdrawn") else None
        spared = self.oracle.spared(member, question)
        if (spared and spared[1]) != due:
            self.fail("spared", f"{entry} ended as {result.closed_by}, but {member} got {spared}")

    def _check_wanted(self, name: str, id: str) -> None:
        question = self.oracle.put_to(name, id)
        if question and question.entry.restores < len(self.log.restores):
            return  # its close may have been lost
        if question and self.oracle.spared(name, question):
            answers = self.log.replies(question.entry, Role.ANSWER)
            # An answered request stays, even if its answer never reached the log.
            dropped = question.entry.has_revoked_key or "rejected-posts" in self.facts.faults
            if not (dropped or any(answer.author == name for answer in answers)):
                self.fail("spared", f"{question.entry} has ended, but is in the inbox of {name}")
