"""The programs that a swarm's agents run: they send, listen, answer, and make mistakes."""

from collections.abc import Generator
from functools import partial
from typing import Any, TypeAlias

from msgspec import structs

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.limits import KIB

from ..world.happenings import Happening, Started
from ..world.host import PendingCall
from ..world.world import World
from . import probes
from .scenario import DAY, LOAD_AT, NAP, NIGHT, SLOW_CLOCK, STALL, Scenario, moments

# Yields seconds to sleep, a call to wait for, or None to wait until the endpoint starts again.
Program: TypeAlias = Generator[float | PendingCall | None, None, Any]

FORM: dict[str, Any] = {
    "type": "object",
    "properties": {"answer": {"type": "string"}, "count": {"type": "integer", "minimum": 0}},
    "required": ["answer"],
}
NESTED_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {
        "answer": {"type": "string"},
        "lines": {"type": "array", "items": {"properties": {"count": {"type": "integer"}}}},
    },
    "required": ["answer"],
}
_BURST = 8
_LOADS = {  # how many messages, and of what size
    "flood": (1100, 0),  # more than a dedup window holds, and several windows of unconfirmed posts
    "bulky": (22, 200 * KIB),  # more than any buffer may hold
    "narrow": (4, 250 * KIB),  # each takes longer on a slow link than any timeout
}


class HostProgram:
    """One agent's host. It outlives its endpoint, as the client of a daemon does."""

    def __init__(self, world: World, scenario: Scenario, name: str) -> None:
        self._world = world
        self._scenario = scenario
        self._name = name
        self._random = world.random_for(f"host/{name}")
        self._others = [other for other in scenario.names if other != name]
        self._parked: list[Program] = []
        self._count = 0
        self._token = "dlv_none-yet"  # the latest that it has got
        self.running = 0  # programs that mean to send something yet
        world._observe_only(self._observe, Started)
        self._resume(self._listen())
        for fault in scenario.faults:
            if name in fault.targets and getattr(fault, "seconds", 0) == SLOW_CLOCK:
                self._spawn(self._send_across(fault.at + 0.01, (fault.lasts or 0) + 60))
            elif name in fault.targets and fault.kind == "lost-store":
                self._spawn(self._send_across(fault.at - 0.02, (fault.lasts or 0) + 0.025))

    def plan_send(self) -> None:
        self._spawn(self._originate(self._a_moment()))

    def plan_probe(self) -> None:
        self._spawn(self._probe(self._a_moment() + self._random.choice([0, 0.002, 0.01, 50])))

    def plan_bursts(self) -> None:
        """Messages so close together that some are in every queue when a fault strikes."""
        for moment in [0, *moments(self._scenario.seconds)]:
            for number in range(_BURST):
                input = proto.SendInput(f"agent:{self._others[0]}", self._text())
                self._spawn(self._send(calls.Send(input), after=moment + number * 0.0007))

    def plan_load(self) -> None:
        """Many or large messages to the second agent."""
        count, size = _LOADS[self._scenario.load]
        for _ in range(count):
            input = proto.SendInput(f"agent:{self._others[0]}", self._text().ljust(size, "."))
            self._spawn(self._send(calls.Send(input), after=LOAD_AT))

    def plan_question_behind_load(self) -> None:
        """A question whose answers queue behind the load, and whose deadline comes first."""
        everyone = f"group:{','.join(self._others)}"
        self._spawn(self._send(calls.Send(proto.SendInput(everyone, self._text())), after=0))
        collective = proto.Collective("gather", STALL - 3, FORM)
        question = proto.SendInput(everyone, self._text(), collective)
        self._spawn(self._send(calls.Send(question), after=LOAD_AT + 0.5))

    def _a_moment(self) -> float:
        seconds, random = self._scenario.seconds, self._random
        sleeps = [each for each in self._scenario.faults if each.lasts in (NAP, NIGHT)]
        waking = [each.at + (each.lasts or 0) + 0.1 for each in sleeps]
        return random.choice([0, *moments(seconds), random.uniform(0, seconds), *waking * 3])

    def _probe(self, at: float) -> Program:
        yield at
        peer = self._random.choice(self._others)
        if self._random.random() < 0.6:
            yield from self._call(probes.a_read(self._random, peer))
        else:
            request, refusal = probes.a_blunder(self._random, self._name, peer, self._token)
            probes.check_outcome((yield from self._call(request)), refusal)

    def _originate(self, at: float) -> Program:
        random, scenario = self._random, self._scenario
        kind = random.choice(scenario.kinds)
        everyone = len(self._others)
        names = random.sample(self._others, random.choice([1, min(2, everyone), everyone]))
        if mistaken := self._does("mistake", 0.3):
            names = [*names, random.choice(["nobody", "No Name", names[0]])]
        collective = None
        if kind == "gather" or (kind == "all_gather" and len(names) > 1):
            op: Any = kind
            enough = random.randint(1, len(names)) if self._does("enough", 1.5) else None
            form = NESTED_FORM if self._count % 5 == 4 else FORM
            collective = proto.Collective(op, random.choice(scenario.deadlines), form, enough)
        input = proto.SendInput(f"group:{','.join(names)}", self._text(), collective)
        input = input if mistaken else self._with_attachments(input, names)
        key = None if self._does("no-key") else f"key {self._count}"
        if collective and self._does("watch"):
            yield from self._watch(calls.StartAsking(input, key), after=at)
            return
        request: calls.Send | calls.Ask = self._as_send(input, key)
        if collective and random.random() < 0.4:
            request = calls.Ask(input, key)
        call = yield from self._send(request, after=at)
        if not mistaken:
            probes.check_outcome(call, None)
        if key and self._does("repeat"):
            later = [6 * DAY] if scenario.idles_freely else []  # a key is kept for 7
            yield from self._send(request, after=random.choice([0, 3, *later]))
        if key and self._does("mistake"):
            # A refusal that came as an item has used no key.
            plain = getattr(request, "failure_delivery", "") == "result"
            sure = plain and call.done and not call.error and not scenario.may_forget_keys
            other = probes.vary(random, input, self._text(), self._others) if sure else None
            changed = calls.Send(other or structs.replace(input, text=self._text()), key)
            again = yield from self._send(changed)
            if other:
                probes.check_outcome(again, "idempotency-conflict")

    def _send_across(self, at: float, seconds: float) -> Program:
        """Use one key on both sides of a fault that might make the endpoint forget it."""
        to = f"agent:{self._others[0]}"
        self._spawn(self._send(calls.Send(proto.SendInput(to, self._text()))))  # to learn its card
        request = calls.Send(proto.SendInput(to, self._text()), f"key {self._count}")
        self._spawn(self._send(request, after=at + seconds))
        yield from self._send(request, after=at)

    def _watch(self, request: calls.StartAsking, after: float) -> Program:
        """What a `gathering` block does, for either kind of question."""
        yield after
        started = yield from self._call(request)
        if not started.done or started.error:
            return
        seen: list[str] = []
        for _ in range(self._random.randint(0, 3)):
            call = yield from self._call(calls.ReadProgress(started.value, seen, timeout=5))
            seen = call.value.replied if call.done and not call.error else seen
        stop = calls.StopAsking(started.value, withdraw=True, acknowledge=self._does("peek"))
        yield from self._call(stop, may_cancel=False)

    def _withdraw(self, id: str) -> Program:
        """At any moment: at once, amid the answers, or after the end. A repeat does nothing."""
        yield self._random.choice([0, self._random.uniform(0, 0.02), 0.5, 3])
        for _ in range(self._random.choice([1, 2])):
            yield from self._call(calls.Withdraw(id))

    def _listen(self) -> Program:
        listener = 0
        while True:
            call = yield from self._call(calls.Receive(str(listener)))
            if isinstance(call.error, proto.ListenError):
                yield from self._call(calls.StopListening(str(listener - 1)), may_cancel=False)
            elif call.error:
                yield None
            elif call.done:
                self._spawn(self._handle(call.value))
                if self._scenario.load == "light" and self._does("relisten", 0.4):
                    listener += 1

    def _handle(self, delivery: proto.Delivery) -> Program:
        item, random = delivery.item, self._random
        if isinstance(item, proto.Multicast) and item.message.data:
            to, post_id = item.message.address, item.message.post_id
            reply = proto.SendInput(to, self._text(), reply_to=post_id)
            self._spawn(self._send(calls.Send(reply)))
        if self._scenario.load == "light" and self._does("peek"):
            self._spawn(self._probe(random.choice([0, 0.00005, 0.001])))
        if isinstance(item, proto.CollectiveRequest) and not self._does("ignore"):
            self._spawn(self._answer(item))
        yield random.choice([0, 0, 0.01, 1])
        if not self._does("keep"):
            yield from self._call(calls.Acknowledge(delivery.delivery_token))

    def _answer(self, item: proto.CollectiveRequest) -> Program:
        random, clock = self._random, self._world.router.clock
        if self._does("dawdle"):
            due = clock.when(item.deadline_at / 1000 - clock.epoch) - self._world.now
            due = min(due, max(self._scenario.deadlines))  # whatever a wrong clock says
            yield due - random.choice([-0.5, random.uniform(0, 0.004), 0.05])
        id = None if self._does("no-id") else item.id
        contents: list[dict[str, Any] | None] = [None, {"answer": self._text()}]
        if "count" in item.requested_schema["properties"]:
            contents.append({"answer": self._text() * random.choice([1, 50]), "count": "3"})
        elif "lines" in item.requested_schema["properties"]:
            contents.append({"answer": self._text(), "lines": [{"count": "3"}, {}]})
        tries = [random.choice(contents)]
        if self._does("mistake"):
            tries = [{"count": -1}, *tries, {"answer": "on second thoughts"}]
            id = id if random.random() < 0.8 else "col_unheard-of"
        if self._does("mistake") and len(self._others) > 1:  # at an address where nobody asked
            to = next(f"agent:{name}" for name in self._others if f"agent:{name}" != item.to)
            astray = proto.SendInput(
                to, None, None, proto.CollectiveResponse("decline", id=item.id)
            )
            probes.check_outcome((yield from self._call(calls.Send(astray))), "request-none")
        if self._does("repeat"):
            tries.append(tries[-1])
        for content in tries:
            response = proto.CollectiveResponse("accept" if content else "decline", content, id)
            input = proto.SendInput(item.to, collective_response=response)
            yield from self._send(self._as_send(input, None))

    def _send(self, request: calls.Send | calls.Ask, after: float = 0) -> Program:
        """Repeat a send whose outcome is in doubt, if it has a key, as the errors advise."""
        yield after
        for _ in range(3):
            call = yield from self._call(request)
            id = getattr(call.value, "operation_id", None) if call.done else None
            if id and request.input.collective and self._does("withdraw"):
                self._spawn(self._withdraw(id))
            reason = getattr(call.error, "reason", "")
            if isinstance(call.error, proto.SendError) and reason == "outcome-unknown":
                request = structs.replace(request, idempotency_key=call.error.idempotency_key)
            in_doubt = not call.done or isinstance(call.error, proto.ClosedError)
            if in_doubt or reason == "outcome-unknown":
                if not request.idempotency_key:
                    break
            elif reason not in ("persistence-failed", "network-unavailable"):
                break
            yield self._random.choice([0.3, 15])
        return call

    def _call(
        self, request: object, may_cancel: bool = True
    ) -> Generator[PendingCall, None, PendingCall]:
        """Gives the call, which is not `done` if the host gave up on it."""
        world = self._world
        call = world.call(self._name, request)
        if not (may_cancel and self._does("cancel", 0.3)):
            yield call
            return call
        # The host looks only when its timer fires, so the cancel may come after the reply.
        seen = PendingCall(call.name, call.id, request)

        def give_up() -> None:
            if not isinstance(call.error, proto.ClosedError):
                world.cancel(call)
            assert seen.wake
            seen.wake()

        world.schedule.after(self._random.choice([0, 0.0005, 0.003, 0.02, 1]), give_up)
        yield seen
        return seen

    def _as_send(self, input: proto.SendInput, key: str | None) -> calls.Send:
        return calls.Send(input, key, "inbound" if self._does("inbound") else "result")

    def _does(self, habit: str, share: float = 1) -> bool:
        return self._random.random() < self._scenario.habits[habit] * share

    def _with_attachments(self, input: proto.SendInput, names: list[str]) -> proto.SendInput:
        """Every other send has a list as its address, and metadata. If it can, it has data too."""
        if self._count % 2:
            return input
        to = [f"agent:{name}" for name in names]
        input = structs.replace(input, to=to, metadata={"trace": str(input.text)})
        return input if input.collective else structs.replace(input, data={"lines": [input.text]})

    def _text(self) -> str:
        self._count += 1
        return f"{self._name}'s secret number {self._count}"

    def _spawn(self, program: Program) -> None:
        def counted() -> Program:
            yield from program
            self.running -= 1

        self.running += 1
        self._resume(counted())

    def _resume(self, program: Program) -> None:
        schedule, go_on = self._world.schedule, partial(self._resume, program)
        match next(program, False):
            case False:
                pass
            case None:
                self._parked.append(program)
            case PendingCall(done=False) as call:
                call.wake = partial(schedule.after, 0, go_on)
            case PendingCall():
                schedule.after(0, go_on)
            case seconds:
                schedule.after(seconds, go_on)

    def _observe(self, name: str, happening: Happening) -> None:
        if type(happening) is Started and name == self._name:
            while self._parked:
                self._world.schedule.after(0, partial(self._resume, self._parked.pop()))
