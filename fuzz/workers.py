"""Apps as workers, across failures: `python -m fuzz.workers [SEEDS]`.

Two peers write to an agent whose app runs as several workers. Its handlers are slow, raise, ask
their sender, or kill their worker, while workers, the endpoint and the router fail at random.
A conversation must stay in order and with one handler, a retry must wait its time, every sound
message must get one reply, and exactly the others must end up parked.
"""

import asyncio
import logging
import sys
from collections import defaultdict
from random import Random

from moltzap_drivers import AgentApp, HarnessEndpoint
from moltzap_proto import calls
from moltzap_sim import (
    Crash,
    InvariantError,
    Partition,
    PowerCut,
    Simulator,
    SlowDisk,
    handler_runtime,
)

society = Simulator.define("moltzap-fuzz.workers/v1")
FORM = {"type": "object", "properties": {}}
ATTEMPTS = 12  # more than the faults of a run can use up
BACKOFF = 0.25
ADDRESSES = ["agent:host", "group:host,idle"]
KINDS = ["sound"] * 5 + ["flaky", "asking", "broken", "deadly"]
FAULTS = (
    lambda **when: Crash("host", **when),
    lambda **when: PowerCut("host", **when),
    lambda **when: Crash("router", **when),
    lambda **when: Partition(["host"], **when),
    lambda **when: SlowDisk("host", 0.05, **when),
)


class Host:
    """The runtime that keeps the workers going. What it records outlives its crashes."""

    def __init__(self, random, power_cuts):
        self.random = random
        self.power_cuts = power_cuts  # after one, an acknowledged item may return
        self.workers = random.randint(1, 3)
        self.limit = random.randint(1, 3)
        self.violations = []  # an app would take an exception for its handler's failure
        self.latest = defaultdict(int)  # the highest message that was begun, by address
        self.not_before = {}  # when an attempt may begin, by token and attempt
        self.parked = []  # as found at the latest start
        self.tries = defaultdict(int)  # by text, since the endpoint's own count may be wrong
        self.handled = 0
        self.lives = 0

    async def run(self, context):
        self.endpoint, self.running, self.alive = context.endpoint, {}, {}
        context.ready()
        self.parked = sorted(each.item.message.text for each in await self.endpoint.parked())
        await asyncio.gather(*(self.keep_up() for _ in range(self.workers)))

    async def keep_up(self):
        while True:
            self.lives += 1
            name = f"worker-{self.lives}"
            serving = self.alive[name] = asyncio.ensure_future(self.serve(name))
            await asyncio.wait([serving])
            if not serving.cancelled():
                return serving.result()
            await self.endpoint._call(calls.StopListening(f"{name}/app", died=True))

    def kill(self, name):
        self.alive.pop(name).cancel()

    async def serve(self, name):
        async def call(request):  # a dead worker says nothing more
            if name not in self.alive:
                raise asyncio.CancelledError
            began, reply = now(), await self.endpoint._call(request)
            if isinstance(request, calls.Retry):
                self.not_before[request.token, request.attempt + 1] = began + request.after
            return reply

        app = AgentApp(concurrency=self.limit, attempts=ATTEMPTS, backoff=BACKOFF)
        app.on_request(nothing_more)

        @app.on_message
        async def handle(message):
            running = self.running
            self.begin(name, message, app.delivery)
            try:
                return await self.work(app, name, message)
            finally:
                running.pop(message.address, None)

        await app.serve(HarnessEndpoint(call, "host", listener=name, worker=True))

    def begin(self, name, message, delivery):
        address, number = message.address, int(message.text.split()[1])
        self.expect(address not in self.running, "held-once", f"{address} has two handlers")
        self.running[address] = name
        within = list(self.running.values()).count(name) <= self.limit
        self.expect(within, "within-limit", f"{name} runs more than {self.limit} handlers")
        in_order = self.power_cuts or number >= self.latest[address]
        self.expect(in_order, "handled-in-order", f"{message.text} came late at {address}")
        self.latest[address] = number
        due = self.not_before.get((delivery.token, delivery.attempt), 0)
        self.expect(now() >= due - 0.1, "retry-waits", f"{message.text} came before {due}")
        self.handled += 1

    async def work(self, app, name, message):
        kind, attempt = message.text.split()[0], app.delivery.attempt
        await asyncio.sleep(self.random.choice([0, 0.1, 2]))
        self.tries[message.text] += 1
        if self.tries[message.text] > 3 * ATTEMPTS:
            self.expect(False, "parked", f"{message.text} is still being tried")
            return None
        if kind == "deadly":
            self.kill(name)
            await asyncio.sleep(60)
        if kind == "broken" or (kind == "flaky" and attempt < 3):
            raise ValueError(message.text)
        if kind == "asking":
            key = f"ask:{message.post_id}"
            result = await app.endpoint.gather(
                message.sender, "Well?", FORM, deadline=20_000, idempotency_key=key
            )
            self.expect(result.answers(), "requests-pass", f"{message.text} got no answer")
        return f"{message.text} {self.random.random()}"

    def expect(self, holds, invariant, detail):
        if not holds:
            self.violations.append(InvariantError(invariant, detail))


async def nothing_more(request):
    return {}


def now():
    return asyncio.get_running_loop().time()


class Peer:
    """A runtime that writes to the host. To answer a question, it first asks the host back."""

    def __init__(self, sent):
        self.sent = sent
        self.replies = []

    async def run(self, context):
        app, endpoint, random = AgentApp(), context.endpoint, context.random

        @app.on_request
        async def ask_back(request):
            result = await endpoint.gather("agent:host", "And you?", FORM, deadline=20_000)
            return {} if result.answers() else None

        @app.on_message
        async def note(message):
            self.replies.append(message.text.rpartition(" ")[0])

        async def talk():
            for _ in range(6):
                await asyncio.sleep(random.choice([0, 0.05, 1, 3]))
                self.sent.append(f"{random.choice(KINDS)} {len(self.sent)}")
                await endpoint.multicast(random.choice(ADDRESSES), self.sent[-1])

        context.ready()
        await asyncio.gather(talk(), app.serve(endpoint))


def run_seed(seed):
    """Gives how many times a handler ran."""
    random, sent = Random(seed), []

    def when():
        at, steps = random.uniform(0.5, 12), random.randrange(12)
        return {"at": at, "steps": steps, "lasts": random.choice([0.01, 1, 3])}

    async def program(run):
        for _ in range(random.randrange(4)):
            await asyncio.sleep(random.uniform(0, 5))
            if host.alive:
                host.kill(random.choice(list(host.alive)))
        await asyncio.sleep(30_000)
        run.faults.restart("host")  # so that an item which was never acknowledged comes again
        await asyncio.sleep(60)

    faults = [random.choice(FAULTS)(**when()) for _ in range(random.randrange(4))]
    host = Host(random, any(fault.kind == "power-cut" for fault in faults))
    alice, carol = Peer(sent), Peer(sent)
    roster = society.agents(host=host, alice=alice, carol=carol, idle=handler_runtime(_ignore))
    logging.disable(logging.WARNING)  # every retry would be logged
    try:
        society.run(roster, program, seed=seed, faults=faults).raise_for_failure()
    finally:
        logging.disable(logging.NOTSET)
    bad = sorted(text for text in sent if text.startswith(("broken", "deadly")))
    replies, sound = sorted(alice.replies + carol.replies), sorted(set(sent) - set(bad))
    host.expect(replies == sound, "replied-once", f"the replies to {sound} were {replies}")
    host.expect(host.parked == bad, "parked", f"{host.parked} are parked, and {bad} should be")
    if host.violations:
        raise host.violations[0]
    return host.handled


def _ignore(message):
    return None


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"{seeds:,} seeds passed: {sum(map(run_seed, range(seeds))):,} handlers ran")
