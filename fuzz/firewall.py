"""Marked text against the firewall: `python -m fuzz.firewall [SEEDS]`.

Peers plant a mark in messages, questions, form titles, field names, options and answers. Bob's
policy withholds it. Whatever Bob asks, and however he crashes, nothing that his endpoint gives
him may hold the mark, and nothing else may go missing. Bob also tries to send a mark of his own,
which must leave no post.
"""

import itertools
import sys
from random import Random

from moltzap_proto import (
    Candidate,
    Collective,
    CollectiveResponse,
    Finding,
    Judgment,
    Multicast,
    Notice,
    Policy,
    Reply,
    Report,
    SendInput,
    TextRule,
    calls,
)
from moltzap_sim import Crash, FailingDisk, InvariantError, Partition, PowerCut, SlowDisk, World

THEIRS, OURS = "PEER-MARK", "OWN-MARK"
PEERS = ("alice", "carol")
GROUP = "group:alice,bob,carol"
FAULTS = (
    lambda lasts: Crash("bob", lasts=lasts),
    lambda lasts: PowerCut("bob", lasts=lasts),
    lambda lasts: Crash("router", lasts=lasts),
    lambda lasts: Partition(["bob"], lasts=lasts),
    lambda lasts: SlowDisk("bob", 0.05, lasts=lasts),
    lambda lasts: FailingDisk("bob", 0.2, lasts=lasts),
)


def marked(candidate: Candidate) -> bool:
    return (THEIRS if candidate.direction == "incoming" else OURS) in candidate.text


def by_code(candidate):
    return Finding("block", "Marked.") if marked(candidate) else None


def by_provider(candidate, rules):
    choice = "violates" if marked(candidate) else "complies"
    return {rule.id: Judgment(choice, 1) for rule in rules}


POLICIES = (
    Policy(incoming=[by_code], outgoing=[by_code]),
    Policy(text_rules=[TextRule("marks", "safety", "No marks.")], provider=by_provider),
)


class Run:
    """One seed's run against Bob's firewall."""

    def __init__(self, seed):
        self.seed, self.random, self.world = seed, Random(seed), World(seed)
        self.numbers = itertools.count()
        self.clean = []  # sends of unmarked messages to Bob
        self.ids = [None]  # of every operation, also those that Bob should not know of
        self.requests = {name: [] for name in ("bob", *PEERS)}
        for name in PEERS:
            self.world.add_agent(name)
        self.world.add_agent("bob", policy=self.random.choice(POLICIES))
        self.world.observe(self.watch)

    def watch(self, name, happening):
        if type(happening) is Notice and happening.topic == "delivery":
            item = happening.value.item
            if item.kind == "collectiveRequest":
                self.requests[name].append(item)
                self.ids.append(item.id)
        if name == "bob" and type(happening) in (Reply, Notice, Report):
            posted = getattr(happening, "topic", None) == "posted"
            said = repr(happening) + str(getattr(happening, "error", ""))
            if THEIRS in said or (posted and OURS in said):
                raise InvariantError("withheld", f"seed {self.seed}: {said[:500]}")

    def text(self, name):
        mark = OURS if name == "bob" else THEIRS
        return f"{mark if self.random.random() < 0.25 else 'plain'} {next(self.numbers)}"

    def address(self, name):
        return self.random.choice([GROUP, "agent:alice" if name == "bob" else "agent:bob"])

    def send(self, name, input):
        delivery = self.random.choice(["result", "inbound"])
        return self.world.call(name, calls.Send(input, failure_delivery=delivery))

    def say(self, name):
        text = self.text(name)
        call = self.send(name, SendInput(self.address(name), text))
        if name != "bob" and THEIRS not in text:
            self.clean.append((text, call))

    def ask(self, name):
        to, place = self.address(name), self.random.randrange(5)
        words = [self.text(name) if n == place else f"word {n}" for n in range(5)]
        choice = {"type": "string", "enum": [words[2]], "title": words[3], "description": words[4]}
        form = {"type": "object", "properties": {"note": {"type": "string"}, words[1]: choice}}
        op = self.random.choice(["gather", "all_gather"]) if to == GROUP else "gather"
        deadline = self.random.choice([1, 3, 30])
        self.send(name, SendInput(to, words[0], Collective(op, deadline, form)))

    def answer(self, name):
        if self.requests[name]:
            request = self.requests[name].pop()
            field, choice = list(request.requested_schema["properties"].items())[-1]
            content = {"note": self.text(name), field: choice["enum"][0]}
            response = CollectiveResponse("accept", content, request.id)
            self.send(name, SendInput(request.to, collective_response=response))

    def pry(self, _):
        """Every read, and wrong answers whose refusals would describe a request."""
        id, address = self.random.choice(self.ids[-4:]), self.address("bob")
        for request in (
            calls.ReadInbox(),
            calls.ReadOpenRequests(),
            calls.ReadHistory(address),
            calls.ReadConversations(),
            calls.ReadWaiting(address),
            calls.ReadNews("agent:carol", [], 5, 50),
            calls.ReadStatus(),
            calls.ReadDecisions(),
            calls.Receive(timeout=1),
            *([calls.Result(id, timeout=1)] if id else []),
        ):
            self.world.call("bob", request)
        guess = dict.fromkeys(["word 1", "no such field"], 0)
        self.send("bob", SendInput(address, None, None, CollectiveResponse("accept", guess, id)))

    def strike(self, _):
        self.world.inject(self.random.choice(FAULTS)(self.random.choice([0.1, 2, 6])))

    def play(self, steps=50):
        """Gives how many texts were withheld from Bob, and how many of his sends were refused."""
        world, moves = self.world, [self.say, self.ask, self.answer, self.pry, self.strike]
        for move in self.random.choices(moves, [3, 3, 5, 2, 1], k=steps):
            move(self.random.choice(["bob", *PEERS]))
            world.run(self.random.choice([0, 0.002, 0.3, 1.2]))
        world.run(600)
        for _ in range(4):
            self.pry("bob")
        inbox = [delivery.item for delivery in world.wait(world.call("bob", calls.ReadInbox()))]
        got = [item.message.content[0].text for item in inbox if isinstance(item, Multicast)]
        if sorted(got) != sorted(text for text, call in self.clean if not call.error):
            raise InvariantError(
                "admitted", f"seed {self.seed}: Bob's messages are not the unmarked"
            )
        stopped = [d for d in world.wait(world.call("bob", calls.ReadDecisions())) if d.refusal]
        withheld = sum(decision.direction == "incoming" for decision in stopped)
        return withheld, len(stopped) - withheld


def run_seed(seed):
    return Run(seed).play()


def run(seeds):
    withheld, refused = map(sum, zip(*map(run_seed, seeds), strict=True))
    return withheld, refused


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("{} seeds passed: {} texts withheld, {} sends refused".format(seeds, *run(range(seeds))))
