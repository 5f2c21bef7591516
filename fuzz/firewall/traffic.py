"""What Bob, his owner and his peers do in one run of the firewall's fuzzer."""

import itertools
from random import Random

from moltzap_proto import Collective, CollectiveResponse, Notice, SendInput, calls
from moltzap_sim import (
    Crash,
    FailedCommit,
    FailingDisk,
    Partition,
    PowerCut,
    SlowDisk,
    World,
)

from .liars import Smuggler
from .marks import KINDS, choose_policy
from .referee import Referee

FAULTS = (
    lambda lasts: Crash("bob", lasts=lasts),
    lambda lasts: PowerCut("bob", lasts=lasts),
    lambda lasts: Crash("router", lasts=lasts),
    lambda lasts: Partition(["bob"], lasts=lasts),
    lambda lasts: SlowDisk("bob", 0.05, lasts=lasts),
    lambda lasts: FailingDisk("bob", 0.2, lasts=lasts),
    lambda lasts: FailedCommit("bob", kept=lasts > 1, lasts=lasts),
)


class Traffic:
    """One seed's run against Bob's firewall."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.world = world = World(seed)
        self.referee = referee = Referee(world)
        self.numbers = itertools.count()
        self.peers = [f"peer-{number}" for number in range(random.choice([2, 2, 2, 3, 3, 12]))]
        self.ids = [None]  # of every operation, also those that Bob should not know of
        for name in self.peers:
            world.add_agent(name)
        world.add_agent("bob", policy=choose_policy(random, referee.on_rule, referee.on_provider))
        if random.random() < 0.4:
            referee.facts.liars.add(self.peers[-1])
            Smuggler(world, self.peers[-1], lambda: self.mark("peer", 0.8))
        world.observe(self.watch)

    def watch(self, name, happening):
        if type(happening) is Notice and happening.topic == "delivery":
            item = happening.value.item
            if item.kind == "collectiveRequest":
                self.ids.append(item.id)
                if self.random.random() < 0.85:
                    delay = self.random.choice([0, 0.3, 2])
                    self.world.schedule.after(delay, lambda: self.answer(name, item))

    def mark(self, name, share=0.35):
        kind = self.random.choice(KINDS) if self.random.random() < share else "PLAIN"
        return f"{'OWN' if name == 'bob' else 'PEER'}-{kind}-{next(self.numbers)}"

    def address(self, name):
        everyone = f"group:bob,{','.join(self.peers)}"
        direct = f"agent:{self.random.choice(self.peers[:3]) if name == 'bob' else 'bob'}"
        return self.random.choice([everyone, direct])

    def send(self, name, input):
        delivery = self.random.choice(["result", "inbound"])
        self.world.call(name, calls.Send(input, failure_delivery=delivery))

    def say(self, name):
        mark = self.mark(name)
        parts = [{"text": mark}, {"text": mark}, {"text": "see", "data": {"deep": [{mark: 1}]}}]
        parts.append({"text": "see", "metadata": {"topic": mark}})
        self.send(name, SendInput(self.address(name), **self.random.choice(parts)))

    def ask(self, name):
        to, place = self.address(name), self.random.choice([0, *range(5)])
        words = [self.mark(name) if n == place else f"word {n}" for n in range(5)]
        choice = {"type": "string", "enum": [words[2]], "title": words[3], "description": words[4]}
        fields = {"note": {"type": "string"}, words[1]: choice}
        form = {"type": "object", "properties": fields}
        op = self.random.choice(["gather", "all_gather"]) if to.startswith("group") else "gather"
        deadline = self.random.choice([1, 3, 30])
        self.send(name, SendInput(to, words[0], Collective(op, deadline, form)))

    def answer(self, name, request):
        response = CollectiveResponse("accept", {"note": self.mark(name)}, request.id)
        self.send(name, SendInput(request.to, collective_response=response))

    def pry(self, _):
        """Every read, and wrong answers whose refusals would describe a request."""
        id, address = self.random.choice(self.ids[-4:]), self.address("bob")
        for request in (
            calls.ReadInbox(),
            calls.ReadOpenRequests(),
            calls.ReadHistory(address),
            calls.ReadTranscript(address),
            calls.ReadConversations(),
            calls.ReadWaiting(address),
            calls.ReadNews(f"agent:{self.peers[1]}", [], 5, 50),
            calls.ReadStatus(),
            calls.ReadDecisions(),
            calls.Receive(timeout=1),
            *([calls.Result(id, timeout=1), calls.ReadProgress(id)] if id else []),
        ):
            self.world.call("bob", request)
        guess = dict.fromkeys(["word 1", "no such field"], 0)
        response = CollectiveResponse("accept", guess, self.random.choice([id, id, None]))
        self.send("bob", SendInput(address, None, None, response))

    def release(self, _):
        """The owner reads something that was withheld, and lets it through, perhaps twice."""
        if stopped := self.referee.stopped:
            id = self.random.choice(stopped)

            def let_through():
                for _ in range(self.random.choice([1, 2]) if not reading.error else 0):
                    self.world.call("bob", calls.Release(id))

            reading = self.world.call("bob", calls.ReadWithheld(id))
            reading.wake = lambda: self.world.schedule.after(0, let_through)

    def strike(self, _):
        self.world.inject(self.random.choice(FAULTS)(self.random.choice([0.1, 2, 6])))

    def play(self):
        random, crowded = self.random, len(self.peers) > 3
        moves = [self.say, self.ask, self.pry, self.release, self.strike]
        weights = [5, 3, 2, random.choice([0, 2]), random.choice([0, 1, 1])]
        if crowded:
            self.send("bob", SendInput(f"group:{','.join(self.peers)}", "hello"))
        for move in random.choices(moves, weights, k=12 if crowded else 36):
            move(random.choice(["bob", *self.peers[:3]]))
            self.world.run(random.choice([0, 0.002, 0.3, 1.2]))
        self.world.run(600)
        for _ in range(3):
            self.pry("bob")
        self.world.run(10)
        return self.referee.check_at_rest()
