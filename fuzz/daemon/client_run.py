"""A host that sends, asks and receives through a daemon, while things fail between the two."""

import itertools
from collections import Counter
from functools import partial

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_sim import Crash, Delay, Fragment, Reset
from moltzap_sim.router_log import RouterLog
from moltzap_sim.swarm import probes
from moltzap_sim.world.happenings import Crashed, Started

from .rig import OWNER_TOKEN, expect

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
FAULTS = (
    lambda **when: Reset("client", **when),
    lambda **when: Reset("client", **when),
    lambda **when: Crash("bob", **when),
    lambda **when: Crash("client", **when),
    lambda **when: Delay("client", 0.05, **when),
    lambda **when: Fragment("client", 300, **when),
)


class ClientRun:
    """One seed's traffic through the client, and what has come of it."""

    def __init__(self, world, random):
        self.world, self.random = world, random
        self.numbers = itertools.count()
        self.said = []  # by Alice to Bob
        self.sends = {}  # the client's calls, by their text
        self.abandoned = set()  # the texts of those that it has cancelled
        self.received = []  # by this run of the client's process
        self.ever_received = set()
        self.waiting = None
        self.attached = self.struck = self.daemon_crashed = False
        world.observe(self.watch)
        self.attach()

    def watch(self, name, happening):
        if name == "client" and type(happening) is Crashed:
            self.attached, self.received = False, []
        elif name == "client" and type(happening) is Started:
            self.world.schedule.after(0, self.attach)
        elif name == "bob" and type(happening) is Crashed:
            self.daemon_crashed = True

    def then(self, request, handle):
        call = self.world.call("client", request)
        call.wake = partial(self.world.schedule.after, 0, partial(handle, call))
        return call

    def attach(self):
        def attached(call):
            self.attached = not call.error
            if self.attached:
                self.listen()
            elif not isinstance(call.error, proto.ClosedError):
                self.world.schedule.after(1, self.attach)

        self.then(calls.Attach(), attached)

    def listen(self):
        if self.attached and (not self.waiting or self.waiting.done):
            self.waiting = self.then(calls.Receive("me"), self.take)

    def take(self, call):
        if call.error:  # the daemon may not yet have noticed that our last connection is gone
            self.world.schedule.after(1, self.listen)
            return
        item = call.value.item
        if isinstance(item, proto.Multicast) and self.attached:
            text = item.message.text
            expect(f"having {text} already", text in self.received, False)
            self.received.append(text)
            self.ever_received.add(text)
            if self.random.random() < 0.5:
                self.world.call("client", calls.Acknowledge(call.value.delivery_token))
        self.listen()

    def say(self):
        self.said.append(text := f"from alice {next(self.numbers)}")
        self.world.call("alice", calls.Send(proto.SendInput("agent:bob", text)))

    def send(self):
        text = f"from bob {next(self.numbers)}"
        self.sends[text] = self.world.call(
            "client", calls.Send(proto.SendInput("agent:carol", text))
        )

    def ask(self):
        text = f"question {next(self.numbers)}"
        input = proto.SendInput("agent:carol", text, proto.Collective("gather", 1, FORM))
        call = self.sends[text] = self.world.call("client", calls.Ask(input))

        def give_up():
            if not call.done:
                self.abandoned.add(text)
                self.world.cancel(call)

        if self.random.random() < 0.4:
            self.world.schedule.after(self.random.uniform(0.98, 1.03), give_up)

    def die_asking(self):
        """The result is on its way to a client that dies, so it must go back into the inbox."""
        self.ask()
        self.struck, now = True, self.world.now
        self.world.plan([Crash("client", at=now + self.random.uniform(1, 1.02), lasts=0.5)])

    def stop_waiting(self):
        """A cancelled wait must consume nothing."""
        self.say()
        self.world.run(self.random.uniform(0, 0.008))
        if self.waiting and not self.waiting.done:
            self.world.cancel(self.waiting)
            self.waiting = None
            self.world.schedule.after(self.random.choice([0, 0.1]), self.listen)

    def strike(self):
        self.struck = True
        when = {"steps": self.random.randrange(25), "lasts": self.random.choice([0.01, 0.5, 20])}
        self.world.plan([self.random.choice(FAULTS)(at=self.world.now, **when)])

    def play(self):
        world, random = self.world, self.random
        world.run(1)
        moves = [self.say, self.send, self.ask, self.stop_waiting, self.strike, self.die_asking]
        weights = [3, 3, 1, 2, random.choice([0, 1, 3]), random.choice([0, 0, 2])]
        for move in random.choices(moves, weights, k=20):
            if self.attached or move == self.say:
                move()
            world.run(random.choice([0, 0.002, 0.3]))
        world.run(150)
        expect("the messages received", self.ever_received, set(self.said))
        self.check_sends()
        self.compare_reads()
        return len(self.said)

    def check_sends(self):
        bodies = b"".join(entry.body or b"" for entry in RouterLog(self.world).entries)
        inbox = self.world.ask("bob", calls.ReadInbox())
        results = Counter(getattr(each.item, "question", "") for each in inbox)
        for text, call in self.sends.items():
            posts = bodies.count(f'"{text}"'.encode())
            in_doubt = isinstance(call.error, proto.ClosedError) or text in self.abandoned
            in_doubt |= getattr(call.error, "reason", "") == "outcome-unknown"
            expect(f"the end of {text}", call.done or in_doubt, True)
            due = min(posts, 1) if in_doubt else int(not call.error)
            expect(f"the posts of {text}, which ended with {call.error},", posts, due)
            if text in self.abandoned and not self.struck:
                expect(f"the inbox's results of the abandoned {text}", results[text], posts)
            orphaned = text.startswith("question") and isinstance(call.error, proto.ClosedError)
            if orphaned and not self.daemon_crashed:
                expect(f"the inbox's results of {text}, whose asker died,", results[text], posts)

    def compare_reads(self):
        world, random = self.world, self.random
        requests = [
            calls.ReadStatus(),
            calls.ReadInbox(limit=2),
            calls.ReadHistory("agent:alice", limit=3),
            calls.ReadTranscript("agent:carol"),
            calls.ReadConversations(),
            calls.ReadAgents(query="a"),
            calls.ReadNews("agent:alice", [(0, 1)], 2, 2),
            calls.Describe("group:alice,carol"),
            calls.Resolve("alice"),
            calls.Verify(),
            calls.CatchUp(timeout=5),
            calls.Release("chk_none", owner_token=OWNER_TOKEN),
            *(probes.a_blunder(random, "bob", "alice", "dlv_none")[0] for _ in range(3)),
        ]
        for request in random.sample(requests, 6):
            expect(repr(request)[:100], world.ask("client", request), world.ask("bob", request))
        for token in (None, "", OWNER_TOKEN[:-1], "the-token"):
            owners = random.choice([calls.Release, calls.ReadWithheld])
            _, words = world.ask("client", owners("chk_none", owner_token=token))
            expect(f"the owner token {token!r}", "unauthorized" in words, True)
