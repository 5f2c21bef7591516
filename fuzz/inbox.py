"""The inbox's calls in any order, against a model: `python -m fuzz inbox`.

Workers, an app or a plain listener receive, acknowledge, retry, park, hand back and die. The model
is a list of items, which says exactly which one each wait must get, and at which attempt. In some
seeds the calls go through a daemon, over a link that breaks, which must change nothing.
"""

from dataclasses import dataclass
from random import Random

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.errors import WaitTimeoutError
from moltzap_sim import InvariantError, Reset
from moltzap_sim.swarm.limits import choose_limits, shrunken

from .daemon.rig import DaemonWorld

ADDRESSES = ["agent:bob", "group:bob,carol"]
REUNION = 1.5  # seconds for which a restarted endpoint keeps running items for their workers
MARGIN = 0.1  # the model does not say what happens this close to the time when an item is due


def expect(what, found, due):
    if found != due:
        raise InvariantError("true-offers", f"{what} gave {found!r:.300}, not {due!r:.300}")


@dataclass(eq=False)
class Item:
    """What the model knows of one message."""

    token: str
    lane: tuple[str, str]
    attempt: int = 1
    due: float = 0
    holder: str | None = None  # or the plain listener who has been offered it
    running: bool = False
    suspect: bool = False
    alone: bool = False
    following: list["Item"] | None = None


class Run:
    """One seed's calls on Bob's inbox, each made in the world and in the model alike."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.world = DaemonWorld(seed)
        self.caller = random.choice(["bob", "bob", "client"])
        self.kind = random.choice(["workers", "workers", "app", "plain"])
        several = self.kind == "workers" and self.caller == "bob"
        self.listeners = ["one", "two"][: 1 + several]
        self.limit = None if self.kind == "plain" else random.randint(1, 3)
        self.attempts = None if self.kind == "plain" else random.choice([None, 1, 2, 4])
        self.items, self.parked, self.order = [], [], []
        self.reunion_ends = None  # until the first wait since the endpoint started
        self.world.ask("client", calls.Attach())

    def call(self, request):
        return self.world.ask(self.caller, request)

    def held(self, listener=None):
        return [item for item in self.items if item.holder and listener in (None, item.holder)]

    def say(self):
        sender, to = self.random.choice(["alice", "carol"]), self.random.choice(ADDRESSES)
        self.world.ask(sender, calls.Send(proto.SendInput(to, "Hello")))
        self.world.run(0.01)
        token = self.read(calls.ReadInbox)[-1].delivery_token
        self.add(Item(token, (sender, ADDRESSES[0] if sender == "carol" else to)))

    def add(self, item):
        self.items.append(item)
        self.order.append(item)

    def receive(self, listener=None, holding=None):
        listener, world = listener or self.random.choice(self.listeners), self.world
        if self.reunion_ends is None:
            self.reunion_ends = world.now + REUNION * (self.kind == "workers")
        times = [item.due for item in self.items] + [self.reunion_ends] * (self.kind == "workers")
        while any(abs(time - world.now) < MARGIN for time in times):
            world.run(MARGIN)
        item, workers = self.choose(listener), self.kind == "workers"
        got = self.call(
            calls.Receive(listener, workers, self.limit, self.attempts, holding or {}, timeout=0.02)
        )
        found = (got.delivery_token, got.attempt) if isinstance(got, proto.Delivery) else got[0]
        expect("a wait", found, (item.token, item.attempt) if item else WaitTimeoutError)
        if item:
            item.holder, item.running = listener, bool(self.attempts)

    def choose(self, listener):
        """The oldest item whose conversation does not wait for another."""
        mine, now = self.held(listener), self.world.now
        if self.limit and (len(mine) >= self.limit or any(item.alone for item in mine)):
            return None
        waiting = {item.lane for item in self.held() if self.limit}
        for item in list(self.items):
            if item.holder or item.lane in waiting:
                continue
            if item.due > now or (item.running and now < self.reunion_ends):
                waiting.add(item.lane)
            elif item.running and item.alone and item.attempt >= self.attempts:
                self.set_aside(item)
            else:
                if item.running:
                    item.attempt, item.running, item.suspect = item.attempt + 1, False, True
                alone = item.suspect and item.attempt >= min(3, self.attempts)
                item.alone = alone and not mine
                return None if alone and mine else item
        return None

    def set_aside(self, item):
        self.items.remove(item)
        self.parked = sorted([*self.parked, item], key=self.order.index)

    def acknowledge(self):
        some = self.random.choice([self.held(), self.held(), self.items, self.parked])
        if chosen := self.random.sample(some, min(len(some), self.random.choice([1, 1, 2]))):
            first, *rest = (item.token for item in chosen)
            expect("acknowledging", self.call(calls.Acknowledge(first, rest)), None)
            self.items = [item for item in self.items if item not in chosen]
            self.parked = [item for item in self.parked if item not in chosen]

    def retry(self):
        for item in self.held()[:1]:
            after = self.random.choice([0, 1, 4])
            for _ in range(self.random.choice([1, 2])):  # a repeat does nothing
                self.call(calls.Retry(item.token, after, item.attempt))
            item.attempt, item.due = item.attempt + 1, after and self.world.now + after
            item.holder, item.running, item.suspect, item.alone = None, False, False, False
            self.may_lose_power()

    def park(self):
        for item in self.held()[-1:]:
            self.call(calls.Park(item.token, "It fails."))
            self.set_aside(item)
            self.may_lose_power()

    def unpark(self):
        for item in self.random.choice([self.parked, self.parked, self.items])[:1]:
            expect("unparking", self.call(calls.Unpark(item.token)), item in self.parked)
            if item in self.parked:
                self.parked.remove(item)
                self.add(Item(item.token, item.lane))
                self.may_lose_power()

    def hand_back(self):
        """Only an item's own holder can."""
        for item in self.held()[:1] if self.limit and self.caller == "bob" else ():
            self.call(calls.HandBack(item.token, listener := self.random.choice(self.listeners)))
            if listener == item.holder:
                item.holder, item.running, item.alone = None, False, False

    def take_following(self):
        for item in self.held()[:1]:
            if item.following is None:
                later = self.items[self.items.index(item) + 1 :]
                item.following = [each for each in later if each.lane == item.lane]
            found = [each.delivery_token for each in self.call(calls.TakeFollowing(item.token))]
            expect("what follows", found, [e.token for e in item.following if e in self.items])

    def leave(self):
        listener = self.random.choice(self.listeners)
        died = self.random.random() < 0.7
        self.receive(listener)  # so that a client whose link broke has said what it holds
        self.call(calls.StopListening(listener, died))
        for item in self.held(listener):
            item.holder = None
            if not died:
                item.running = item.alone = False
        if not self.held() and len(self.listeners) == 1:
            self.reunion_ends = 0
        elif self.reunion_ends:  # whether that goes on depends on who else is listening
            self.world.run(REUNION + MARGIN)

    def may_lose_power(self):
        if self.caller == "bob" and self.random.random() < 0.3:
            self.strike(power=True)

    def strike(self, power=False):
        """After a restart, a receiver may come back and say what it still holds."""
        if self.caller == "client":
            self.world.inject(Reset("client"))
            self.world.run(0.1)
            return
        self.world.host("bob").crash(power=power)
        self.world.restart("bob")
        self.world.run(0.1)
        self.reunion_ends, back = None, self.limit and self.random.choice([None, *self.listeners])
        for item in self.held():
            item.holder = back if item.holder == back else None
        if back:
            self.receive(back, {item.token: item.attempt for item in self.held()})

    def wait(self):
        self.world.run(self.random.choice([0.7, 2]))

    def read(self, kind, cursor=None):
        page = self.world.ask("bob", kind(cursor=cursor))
        return page.items + (self.read(kind, page.next_cursor) if page.next_cursor else [])

    def compare(self):
        for kind, items in (calls.ReadInbox, self.items), (calls.ReadParked, self.parked):
            found = [(each.delivery_token, each.attempt) for each in self.read(kind)]
            expect(kind.__name__, found, [(item.token, item.attempt) for item in items])
        status = self.world.ask("bob", calls.ReadStatus())
        expect("the status", (status.unread, status.parked), (len(self.items), len(self.parked)))

    def play(self):
        moves = [self.say, self.receive, self.acknowledge, self.retry, self.park, self.unpark]
        moves += [self.hand_back, self.take_following, self.leave, self.strike, self.wait]
        weights = [3, 8, *(self.random.choice([0.3, 1, 2]) for _ in moves[2:])]
        for move in [self.say] * 3 + self.random.choices(moves, weights, k=70):
            move()
            self.compare()
        return len(self.order)


def run_seed(seed):
    """Gives how many items have entered the inbox."""
    with shrunken(choose_limits(Random(f"{seed}/limits"))):
        return Run(seed).play()
