"""What a society of agents does, in the fewest words. It imports nothing of MoltZap.

Time goes in rounds. In a round something happens, everything that can travel arrives, and then
the round's deadlines pass. There are no bytes, disks, retries or clocks to get wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

ROUNDS_IN_A_DAY = 720
NOT_FITTING = ("declined", "invalid")


@dataclass(frozen=True)
class Item:
    """A `message` or a `request` in the conversation of `members`, a `result`, or a `failure`."""

    kind: str
    text: str
    members: frozenset[str] = frozenset()
    outcomes: tuple[tuple[str, str], ...] = ()
    closed_by: str = ""


@dataclass(eq=False)
class Operation:
    """One gather or all_gather, with the answers that have been given and counted."""

    op: str
    text: str
    requester: str
    asked: list[str]
    last_round: int
    enough: int | None = None
    said: dict[str, str] = field(default_factory=dict)  # by members, on time or not
    counted: dict[str, str] = field(default_factory=dict)  # as far as the requester has heard
    closing: bool = False
    over_for: set[str] = field(default_factory=set)  # the members who know that it has ended

    def members_with(self, member: str) -> frozenset[str]:
        return frozenset([self.requester, *([member] if self.op == "gather" else self.asked)])

    def request(self, member: str) -> Item:
        return Item("request", self.text, self.members_with(member))

    def result(self, closed_by: str) -> Item:
        outcomes = tuple((name, self.counted.get(name, "no-answer")) for name in sorted(self.asked))
        return Item("result", self.text, outcomes=outcomes, closed_by=closed_by)


@dataclass
class Agent:
    """One agent: whether it runs and can reach the router, and what waits in its queues."""

    running: bool = True
    linked: bool = True
    inbox: list[Item] = field(default_factory=list)
    outbox: list[Callable[[], None]] = field(default_factory=list)
    feed: list[Callable[[], None]] = field(default_factory=list)
    shown: list[Operation] = field(default_factory=list)
    awaited: list[Operation] = field(default_factory=list)

    @property
    def online(self) -> bool:
        return self.running and self.linked


class Model:
    """The whole society, which predicts what each inbox holds after each round."""

    def __init__(self, names: list[str]) -> None:
        self.agents = {name: Agent() for name in names}
        self.round = 0

    def multicast(self, sender: str, to: list[str], text: str) -> None:
        item = Item("message", text, frozenset([sender, *to]))
        self._post(sender, to, lambda name: self.agents[name].inbox.append(item))

    def ask(
        self, requester: str, op: str, to: list[str], text: str, rounds: int, enough: int | None
    ) -> None:
        operation = Operation(op, text, requester, to, self.round + rounds, enough)
        self.agents[requester].awaited.append(operation)
        self._post(requester, to, partial(self._take_request, operation))

    def answer(self, member: str, operation: Operation, answer: str, valid: bool) -> str | None:
        """Gives the reason for a refusal, if there is one."""
        if member in operation.said:
            return None if operation.said[member] == answer else "request-answered"
        if self.round > operation.last_round or member in operation.over_for:
            return "request-expired"
        if not valid:
            return "answer-invalid"
        operation.said[member] = answer
        self._post_answer(member, operation, answer)
        return None

    def answer_badly(self, member: str, operation: Operation) -> None:
        """A cheat answers behind its endpoint's back.

        The endpoint meets the answer in the log, as a store from a backup would. Unless it has
        answered already, it takes that answer for its own, and no longer offers the request.
        """
        if member not in operation.said:
            operation.said[member] = "invalid"
            inbox = self.agents[member].inbox
            inbox[:] = [item for item in inbox if item != operation.request(member)]
        self._post_answer(member, operation, "invalid")

    def _post_answer(self, member: str, operation: Operation, answer: str) -> None:
        """Only a member's first answer counts."""

        def reach_router() -> None:
            if self.round <= operation.last_round:
                self.agents[operation.requester].feed.append(count)

        def count() -> None:
            operation.counted.setdefault(member, answer)
            fitting = [each for each in operation.counted.values() if each not in NOT_FITTING]
            if len(fitting) == operation.enough:
                self._conclude(operation, "enough")
            elif len(operation.counted) == len(operation.asked):
                self._conclude(operation, "settled")

        self.agents[member].outbox.append(reach_router)

    def withdraw(self, operation: Operation) -> None:
        self._conclude(operation, "withdrawn")

    def close_too_soon(self, operation: Operation) -> None:
        """A cheating requester closes an all_gather that has neither all answers nor enough."""
        self._conclude(operation, "failure")

    def end_round(self, rounds: int = 1) -> None:
        self._deliver()
        for _ in range(rounds):
            self.round += 1
            for name, agent in self.agents.items():
                for operation in list(agent.awaited):
                    if agent.running and self.round > operation.last_round:
                        self._pass_deadline(name, operation)
            self._deliver()

    def _pass_deadline(self, name: str, operation: Operation) -> None:
        online = self.agents[name].online
        if operation.op == "gather":
            self._conclude(operation, "deadline" if online else "offline")
        elif online and self._too_late_to_close(operation):
            self._end(name, operation, Item("failure", operation.text))
        elif online and name == operation.requester:
            self._conclude(operation, "deadline")

    def _conclude(self, operation: Operation, closed_by: str) -> None:
        if operation.closing:
            return
        operation.closing = True
        if (operation.op, closed_by) == ("all_gather", "withdrawn"):
            operation.counted.clear()
        result = operation.result(closed_by)

        def close() -> None:
            fails = closed_by == "failure" or self._too_late_to_close(operation)
            item = Item("failure", operation.text) if fails else result
            for name in (operation.requester, *operation.asked):
                self.agents[name].feed.append(partial(self._end, name, operation, item))

        if operation.op == "gather":
            self._end(operation.requester, operation, result)
            silent = [name for name in operation.asked if name not in operation.counted]
            self._post(operation.requester, silent, partial(self._spare, operation, closed_by))
        else:
            self.agents[operation.requester].outbox.append(close)

    def _spare(self, operation: Operation, closed_by: str, name: str) -> None:
        inbox = self.agents[name].inbox
        if closed_by in ("enough", "withdrawn") and name not in operation.said:
            operation.over_for.add(name)
            inbox[:] = [item for item in inbox if item != operation.request(name)]

    def _too_late_to_close(self, operation: Operation) -> bool:
        return self.round > operation.last_round + ROUNDS_IN_A_DAY

    def _take_request(self, operation: Operation, name: str) -> None:
        agent = self.agents[name]
        if operation.op == "all_gather":
            agent.awaited.append(operation)
        if self.round <= operation.last_round:
            agent.shown.append(operation)
            agent.inbox.append(operation.request(name))

    def _end(self, name: str, operation: Operation, item: Item) -> None:
        if operation in self.agents[name].awaited:
            self.agents[name].awaited.remove(operation)
            self.agents[name].inbox.append(item)
            operation.over_for.add(name)
            self._spare(operation, item.closed_by, name)

    def _post(self, sender: str, to: list[str], arrive: Callable[[str], None]) -> None:
        def reach_router() -> None:
            for name in to:
                self.agents[name].feed.append(partial(arrive, name))

        self.agents[sender].outbox.append(reach_router)

    def _deliver(self) -> None:
        online = [agent for agent in self.agents.values() if agent.online]
        while queues := [queue for each in online for queue in (each.outbox, each.feed) if queue]:
            queues[0].pop(0)()
