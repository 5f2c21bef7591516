"""A world with a few agents, and the words in which stories are told."""

from functools import cached_property

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_sim import InvariantError, Invariants, Partition, World

NAMES = ("alice", "bob", "carol")
GROUP = "group:alice,bob,carol"
FORM = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}


def reason_of(error):
    return getattr(getattr(error, "failure", None), "kind", None) or getattr(
        error, "reason", type(error).__name__
    )


class Scene:
    """One telling of a story. Its settings must be made before the world is first used."""

    def __init__(self, title, random):
        self.random = random
        self.options = {}  # for the `World`
        self.policies = {}
        self.judged = False  # whether the world gets `invariants`
        self.reports = []  # who has reported which kind of problem
        self._title = title

    @cached_property
    def world(self):
        world = World(self.random.getrandbits(32), **self.options)
        world.observe(self._watch)
        self.invariants = Invariants(world) if self.judged else None
        for name in NAMES:
            world.add_agent(name, policy=self.policies.get(name))
        world.run(1)
        return world

    def expect(self, what, found, due):
        if found != due:
            detail = f"in {self._title}, {what} was {found!r:.300}, not {due!r:.300}"
            raise InvariantError("at-the-edge", detail)

    def expect_between(self, what, found, least, most):
        self.expect(f"{what}, due from {least} to {most},", found, min(max(found, least), most))

    def finish(self, call, seconds=200):
        """Give a call's value, or the reason of its error."""
        self.world.run(seconds, until=lambda: call.done)
        self.expect(f"the end of {call.request!r:.100}", call.done, True)
        return reason_of(call.error) if call.error else call.value

    def do(self, name, request):
        return self.finish(self.world.call(name, request))

    def refusal(self, name, request):
        """Give the reason for which a call fails, or None if it succeeds."""
        call = self.world.call(name, request)
        self.finish(call)
        return call.error and reason_of(call.error)

    def say(self, name, to, text, key=None, **rest):
        return self.do(name, calls.Send(proto.SendInput(to, text, **rest), key))

    def ask(self, name, to, op="gather", deadline=100, enough=None, form=FORM):
        """Give the operation's id, once its members have had time to hear of it."""
        sent = self.say(name, to, "When?", collective=proto.Collective(op, deadline, form, enough))
        self.run(0.1)
        return getattr(sent, "operation_id", sent)

    def answer(self, name, to, id, day="mon"):
        """Give the reason for which the answer is refused, or None."""
        response = proto.CollectiveResponse("accept", {"day": day}, id)
        return self.refusal(name, calls.Send(proto.SendInput(to, collective_response=response)))

    def meet(self):
        """Let everyone learn everyone's card, and empty the inboxes again."""
        self.say("alice", GROUP, "Hello")
        self.run(0.1)
        for name in NAMES:
            for delivery in self.read(name, calls.ReadInbox):
                self.do(name, calls.Acknowledge(delivery.delivery_token))

    def read(self, name, kind, *arguments, **named):
        """Give the entries of every page."""
        page = self.do(name, kind(*arguments, **named))
        entries = list(page.items)
        while page.next_cursor and len(entries) < 1000:
            page = self.do(name, kind(*arguments, **named, cursor=page.next_cursor))
            entries += page.items
        return entries

    def items(self, name, kind):
        return [e.item for e in self.read(name, calls.ReadInbox) if isinstance(e.item, kind)]

    def texts(self, name):
        self.run(0.1)
        return [item.message.text for item in self.items(name, proto.Multicast)]

    def endings(self, name):
        """Give how each operation in the inbox was closed, or `failed`."""
        items = self.items(name, proto.CollectiveResult | proto.OperationFailed)
        return [getattr(item, "closed_by", "failed") for item in items]

    def status(self, name):
        return self.do(name, calls.ReadStatus())

    def problems(self, name):
        return {problem.kind for problem in self.status(name).problems}

    def run(self, seconds):
        self.world.run(seconds)

    def run_to(self, time):
        self.world.run(time - self.world.now)

    def seconds_until(self, condition, most):
        began = self.world.now
        self.world.run(most, until=condition)
        return self.world.now - began

    def cut_off(self, name):
        """Give the function that mends the link."""
        mend = self.world.inject(Partition([name]))
        self.run(0.5)
        return mend

    def restart(self, name, power=False):
        self.world.host(name).crash(power=power)
        self.world.restart(name)

    def may_restart(self, name, power=False):
        """What a story demands next must hold whether or not the agent still remembers it."""
        if self.random.random() < 0.5:
            self.restart(name, power)
            self.run(0.1)

    def _watch(self, name, happening):
        if type(happening) is proto.Report:
            self.reports.append((name, happening.problem.kind))
