"""A Hypothesis state machine that drives a world and the model alike, and compares inboxes.

`python -m fuzz.machine [EXAMPLES]` runs it from a fresh random start.
"""

import itertools
import sys
from collections import Counter
from collections.abc import Callable

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_sim import Crash, Fault, Partition, PowerCut, Reset, World
from moltzap_sim.invariants import Invariants

from .cheating import Cheat
from .model import ROUNDS_IN_A_DAY, Item, Model, Operation

NAMES = ["alice", "bob", "carol", "dave"]
FORM = {"type": "object", "properties": {"day": {"type": "string", "enum": ["mon", "tue"]}}}
ROUND = 86_400 // ROUNDS_IN_A_DAY  # seconds: time to reconnect, and then for a deadline to pass

names = st.sampled_from(NAMES)
groups = st.lists(names, min_size=2, max_size=4, unique=True)  # the sender comes first
# Something that strikes a few steps into a call, is over in a second, and must change nothing.
mishaps = st.none() | st.builds(
    lambda kind, name, steps: kind(name, steps=steps, lasts=1),
    st.sampled_from([Crash, PowerCut, Reset]),
    st.sampled_from([*NAMES, "router"]),
    st.integers(0, 15),
).filter(lambda fault: fault.kind != "reset" or fault.agent != "router")


class Society(RuleBasedStateMachine):
    """The steps that Hypothesis may take, each made in the world and in the model alike."""

    checks_invariants = True

    def __init__(self) -> None:
        super().__init__()
        self.world, self.model = World(), Model(NAMES)
        self.checkers = Invariants(self.world)
        self.numbers = itertools.count(1)
        self.questions: dict[str, str] = {}  # by operation id
        self.acknowledged: dict[str, list[Item]] = {name: [] for name in NAMES}
        self.power_was_cut: set[str] = set()
        self.reconnect: dict[str, Callable[[], None]] = {}
        for name in NAMES:
            self.world.add_agent(name)
        self.multicast(NAMES, None)  # so that everyone knows everyone's card

    @rule(group=groups, mishap=mishaps)
    def multicast(self, group: list[str], mishap: Fault | None) -> None:
        sender, *to = group
        if self.model.agents[sender].running:
            text = f"message {next(self.numbers)}"
            self._send(sender, proto.SendInput(f"group:{','.join(to)}", text), mishap)
            self.model.multicast(sender, to, text)
            self._end_round()

    @rule(
        group=groups,
        share=st.booleans(),
        rounds=st.integers(0, 6),
        enough=st.sampled_from([None, 1, 2]),
        mishap=mishaps,
    )
    def ask(
        self, group: list[str], share: bool, rounds: int, enough: int | None, mishap: Fault | None
    ) -> None:
        requester, *to = group
        if self.model.agents[requester].running:
            op = "all_gather" if share and len(to) > 1 else "gather"
            text = f"question {next(self.numbers)}"
            enough = enough and min(enough, len(to))
            if op == "all_gather" and (mishap or not self.model.agents[requester].linked):
                enough = None  # it needs the router, to learn what the members understand
            terms = proto.Collective(op, rounds * ROUND + ROUND // 2, FORM, enough)
            sent = self._send(
                requester, proto.SendInput(f"group:{','.join(to)}", text, terms), mishap
            )
            self.questions[sent.operation_id] = text
            self.model.ask(requester, op, to, text, rounds, enough)
            self._end_round()

    @precondition(lambda self: self._answerable())
    @rule(
        pick=st.integers(0, 5),
        day=st.sampled_from(["mon", "tue", "declined", "someday"]),
        mishap=mishaps,
    )
    def answer(self, pick: int, day: str, mishap: Fault | None) -> None:
        """`pick` counts back from the newest request that some member has been shown."""
        answerable = self._answerable()
        member, operation = answerable[pick % len(answerable)]
        id = self._id(operation)
        response = proto.CollectiveResponse("accept", {"day": day}, id)
        if day == "declined":
            response = proto.CollectiveResponse("decline", id=id)
        to = f"group:{','.join(sorted(operation.members_with(member)))}"
        refusal = None
        try:
            self._send(member, proto.SendInput(to, collective_response=response), mishap)
        except proto.CollectiveError as error:
            refusal = error.failure.kind
        assert refusal == self.model.answer(member, operation, day, valid=day != "someday")
        self._end_round()

    @precondition(lambda self: self._withdrawable())
    @rule(pick=st.integers(0, 3), mishap=mishaps)
    def withdraw(self, pick: int, mishap: Fault | None) -> None:
        operations = self._withdrawable()
        operation = operations[pick % len(operations)]
        self._call_despite(mishap, operation.requester, calls.Withdraw(self._id(operation)))
        self.model.withdraw(operation)
        self._end_round()

    @precondition(lambda self: self._answerable())
    @rule(pick=st.integers(0, 5), how=st.sampled_from(["answer", "usurp", "close", "withdraw"]))
    def cheat(self, pick: int, how: str) -> None:
        """A member answers outside the form or withdraws for another, or a requester closes
        too soon or withdraws behind its endpoint's back.
        """
        answerable = self._answerable()
        member, operation = answerable[pick % len(answerable)]
        name = member if how in ("answer", "usurp") else operation.requester
        still_open = self.model.round <= operation.last_round and not operation.closing
        if not (self.model.agents[name].online and still_open):
            return
        questions = self.checkers.facts.oracle.operations[self._id(operation)]
        request = next(each.entry for each in questions if member in each.entry.members)
        if how == "answer":
            Cheat(self.world, name).answer_badly(request)
            self.model.answer_badly(name, operation)
        elif operation.op == "all_gather":
            Cheat(self.world, name).close(request, b'{"keys":{}}' if how == "close" else b"{}")
            if how == "close":
                self.model.close_too_soon(operation)
            elif how == "withdraw":
                self.model.withdraw(operation)
        self._end_round()

    @rule(name=names, pick=st.integers(0, 3))
    def acknowledge(self, name: str, pick: int) -> None:
        if self.model.agents[name].running and (inbox := self._inbox(name)):
            item, token = inbox[pick % len(inbox)]
            self._call(name, calls.Acknowledge(token))
            self.model.agents[name].inbox.remove(item)
            self.acknowledged[name].append(item)
            self._end_round()

    @rule(name=names)
    def crash_or_restart(self, name: str) -> None:
        agent = self.model.agents[name]
        if agent.running:
            self.world.inject(Crash(name))
        else:
            self.world.restart(name)
        agent.running = not agent.running
        self._end_round()

    @rule(name=names)
    def cut_or_mend_link(self, name: str) -> None:
        agent = self.model.agents[name]
        if agent.linked:
            self.reconnect[name] = self.world.inject(Partition([name]))
        else:
            self.reconnect.pop(name)()
        agent.linked = not agent.linked
        self._end_round()

    @precondition(lambda self: not self.reconnect)  # a day of dialling would be slow
    @rule()
    def wait_more_than_a_day(self) -> None:
        self._end_round(ROUNDS_IN_A_DAY + 10)

    @rule()
    def heal_and_converge(self) -> None:
        """One at a time, as the model cannot say who would reach the router first."""
        for name, agent in self.model.agents.items():
            if not agent.linked:
                self.cut_or_mend_link(name)
            if not agent.running:
                self.crash_or_restart(name)
        self._end_round(10)
        assert not any(agent.awaited for agent in self.model.agents.values())
        if self.checks_invariants:
            self.checkers.check_at_rest()

    def _answerable(self) -> list:
        agents = self.model.agents.items()
        shown = [(name, each) for name, agent in agents if agent.running for each in agent.shown]
        return sorted(shown, key=lambda pair: (pair[0] in pair[1].said, -pair[1].last_round))

    def _withdrawable(self) -> list[Operation]:
        return [
            operation
            for name, agent in self.model.agents.items()
            for operation in agent.awaited
            if agent.running and operation.requester == name
        ]

    def _id(self, operation: Operation) -> str:
        return next(id for id, text in self.questions.items() if text == operation.text)

    def _call(self, name: str, request: object):
        return self.world.wait(self.world.call(name, request), ROUND / 4)

    def _send(self, name: str, input: proto.SendInput, mishap: Fault | None) -> proto.SendResult:
        return self._call_despite(mishap, name, calls.Send(input, f"key {next(self.numbers)}"))

    def _call_despite(self, mishap: Fault | None, name: str, request: object):
        if mishap:
            (victim,) = mishap.targets
            if victim == "router" or self.model.agents[victim].online:
                self.world.plan([mishap])
                self.power_was_cut.update([victim] * isinstance(mishap, PowerCut))
        try:
            return self._call(name, request)
        except proto.ClosedError:
            self.world.run(2)
            return self._call(name, request)

    def _end_round(self, rounds: int = 1) -> None:
        self.model.end_round(rounds)
        self.world.run(self.model.round * ROUND - self.world.now)
        for name, agent in self.model.agents.items():
            if name in self.power_was_cut:
                self._forgive_power_cut(name)
            if agent.running:
                found = [item for item, _ in self._inbox(name)]
                assert Counter(found) == Counter(agent.inbox), f"{name}: {found} != {agent.inbox}"
                assert _by_conversation(found) == _by_conversation(agent.inbox), name
        if self.checks_invariants:
            self.checkers.check()

    def _forgive_power_cut(self, name: str) -> None:
        """Acknowledged items may return, and requests that have since expired need not."""
        self.power_was_cut.remove(name)
        agent, found = self.model.agents[name], dict(self._inbox(name))
        for item in self.acknowledged[name]:
            if item in found:
                self._call(name, calls.Acknowledge(found[item]))
        for operation in agent.shown:
            item = operation.request(name)
            if (
                self.model.round > operation.last_round + 1
                and item in agent.inbox
                and item not in found
            ):
                agent.inbox.remove(item)

    def _inbox(self, name: str) -> list[tuple[Item, str]]:
        page = self._call(name, calls.ReadInbox())
        return [(self._in_brief(name, each.item), each.delivery_token) for each in page]

    def _in_brief(self, name: str, item: proto.InboundItem) -> Item:
        def members(address: str) -> frozenset[str]:
            return frozenset([name, *address.partition(":")[2].split(",")])

        match item:
            case proto.Multicast(message):
                return Item(
                    "message", proto.render_content(message.content), members(message.address)
                )
            case proto.CollectiveRequest():
                return Item("request", item.question, members(item.to))
            case proto.CollectiveResult():
                outcomes = tuple((each.member[6:], _word(each.outcome)) for each in item.outcomes)
                return Item("result", item.question, outcomes=outcomes, closed_by=item.closed_by)
        return Item("failure", self.questions[item.id])


def _word(outcome: proto.Outcome) -> str:
    return outcome.content["day"] if isinstance(outcome, proto.Answered) else outcome.kind


def _by_conversation(items: list[Item]) -> list[Item]:
    """Order is promised within a conversation, and not between them."""
    return sorted((item for item in items if item.members), key=lambda item: sorted(item.members))


def explore(examples: int, machine: type[Society] = Society, **options: object) -> None:
    usual = settings(
        max_examples=examples,
        stateful_step_count=25,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=settings(usual, **options))


if __name__ == "__main__":
    examples = int(sys.argv[1]) if sys.argv[1:] else 1000
    explore(examples)
    print(f"{examples:,} runs of the state machine agree with the model")
