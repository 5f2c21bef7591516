"""Agents who post against a quota, at one router or two, and a model of what each must be told."""

from base64 import b64decode

import msgspec

from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import Commit, Load
from moltzap_proto.admin.agents import ListAgents
from moltzap_proto.link.messages import Challenge
from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.post import NO_HASH, Draft, Head, Role, parse_post, seal
from moltzap_proto.schema.router import CLOCK
from moltzap_sim import InvariantError

from .rig import Client, Rig

NAMES = ("alice", "bob", "carol")
MS_A_BYTE = 10  # of the trickle
SLACK = 5010  # milliseconds by which a post that was put off may come later than it could


def expect(what, found, due):
    if found != due:
        raise InvariantError("quota", f"{what} gave {found!r:.300}, not {due!r:.300}")


class Listener(Client):
    """A client that also knows the longest time for which the router has said nothing."""

    def __init__(self, rig):
        self.rig, self.heard_at, self.silence = rig, rig.now, 0
        super().__init__(rig)

    def take(self, data):
        self.silence, self.heard_at = max(self.silence, self.rig.now - self.heard_at), self.rig.now
        super().take(data)


class Quotas:
    """One seed's run. The model is the log, each agent's use, and what has got past the quota."""

    def __init__(self, random):
        self.random = random
        self.agents = {name: Identity(name, random.randbytes(32)) for name in NAMES}
        self.store = MemoryStore()
        self.quota = None
        self.rigs = [Rig(random, self.store, heartbeat=None)]
        self.log = {}  # each post that is in it, by its id
        self.use = dict.fromkeys(NAMES, 0)
        self.closed = set()  # the ids of the posts whose exemption is used up
        self.trickle_at = dict.fromkeys(NAMES, 0)

    def play(self):
        for name, agent in self.agents.items():
            client = Client(self.rigs[0])
            client.call("register", self.proof(client, name, 2) | {"card": agent.card.encoded})
        for _ in range(self.random.choice([0, 2])):
            self.visit()
        if self.log and self.random.random() < 0.7:
            self.write_as_the_first_release()
        self.quota, shared = self.random.choice([1000, 3000]), self.random.random() < 0.5
        options = {"heartbeat": None, "quota": self.quota, "shared": shared}
        options["post_rate"] = self.random.choice([float("inf"), 2])
        self.rigs = [Rig(self.random, self.store, **options) for _ in range(1 + shared)]
        for _ in range(8):
            self.visit()

    def write_as_the_first_release(self):
        """Its routers count nothing, and know only two fields of the clock's row."""
        ((key, row),) = self.store.execute(Load([CLOCK.prefix])).rows
        self.store.execute(Commit({key: msgspec.msgpack.encode(CLOCK.decode_plain(row)[:2])}, True))

    def proof(self, client, name, version):
        statement = msgspec.convert(client.challenge, Challenge).statement(name)
        return {"version": version, "proof": self.agents[name].sign(statement)}

    def visit(self):
        random = self.random
        rig, name, version = (
            random.choice(self.rigs),
            random.choice(NAMES),
            random.choice([1, 2, 2]),
        )
        rig.wait(max(each.now for each in self.rigs) - rig.now + random.choice([0, 1, 20]))
        client = Listener(rig)
        began = client.call("hello", self.proof(client, name, version) | {"name": name})["time"]
        posts = []
        for _ in range(random.randint(1, 6)):
            posts.append(self.some_post(name, [*self.log.values(), *posts]))
        result = client.call("append", {"posts": [post.encoded for post in posts]})
        expect("an append", type(result), dict)
        client.call("sync", {})
        stamps = {parse_post(b64decode(each["post"])).id: each["stamp"] for each in client.records}
        rejected = [(each["index"], each["reason"]) for each in result.get("rejected", ())]
        if version == 1:
            expect("an append in version 1", rejected, [])
            self.judge_trickle(posts, stamps, began)
            expect("the router's longest silence", client.silence < 10, True)
        else:
            due = [index for index, post in enumerate(posts) if not self.admits(post)]
            expect("an append", rejected, [(index, "quota-exceeded") for index in due])
        ours = [id for id, post in self.log.items() if name in post.wraps]
        expect(f"{name}'s feed", list(stamps), ours)
        client.hang_up()
        listed = random.choice(self.rigs).ask(ListAgents()).agents
        expect("the operator's list", {each.name: each.use for each in listed}, self.use)

    def admits(self, post):
        """Whether a post is in the log once it has been offered, other than by the trickle."""
        if post.id in self.log:
            return True
        if self.quota and self.use[post.author] + len(post.encoded) > self.quota:
            request = self.log.get(post.request)
            if not (
                post.role is Role.CLOSE
                and request
                and request.role is Role.MESSAGE
                and request.id not in self.closed
                and (request.author, request.conversation) == (post.author, post.conversation)
                and len(post.encoded) <= 512 + 100 * len(request.wraps)
            ):
                return False
            self.closed.add(request.id)
        self.record(post)
        return True

    def record(self, post):
        self.log[post.id] = post
        self.use[post.author] += len(post.encoded)

    def judge_trickle(self, posts, stamps, began):
        """Every post gets in. One that is over the quota waits until the last such is paid for."""
        for post in posts:
            if post.id in self.log:
                continue
            expect("a post in version 1", post.id in stamps, True)
            stamp, earliest = stamps[post.id], 0
            if not self.admits(post):
                earliest = self.trickle_at[post.author]
                self.trickle_at[post.author] = stamp + MS_A_BYTE * len(post.encoded)
                self.record(post)
            expect("a trickling post", earliest <= stamp <= max(earliest, began) + SLACK, True)
            began = stamp

    def some_post(self, name, earlier):
        """A message, a repeat, or a close or an answer that may have a right to be exempt."""
        random = self.random
        kind = random.choices(["message", "repeat", "close", "answer"], [4, 1, 6, 1])[0]
        own = [post for post in earlier if post.author == name]
        repeatable = [post for post in own if post.id in self.log]
        if kind == "repeat" and repeatable:
            return random.choice(repeatable)
        members = random.choice([NAMES, NAMES, NAMES, (name, NAMES[NAMES.index(name) - 1])])
        role, request, size = Role.MESSAGE, NO_HASH, random.choice([1, 300, 900])
        if kind in ("close", "answer") and earlier:
            role = Role.CLOSE if kind == "close" else Role.ANSWER
            request = random.choice(own[-3:] if own and random.random() < 0.8 else earlier).id
            size = random.choice([1, 1, 296, 297])  # the largest that is exempt among three
        cards = [self.agents[member].card for member in sorted(members)]
        draft = Draft(conversation_id(cards), Head(), cards, b"x" * size, role, request)
        return parse_post(seal(draft, self.agents[name], random.randbytes).encoded)
