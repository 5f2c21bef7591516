"""The visits that clients pay a router, each with the outcome that the protocol demands."""

import math
from base64 import b64decode

import msgspec
from wsproto import events

from moltzap_proto.limits import KIB
from moltzap_proto.link.dialect import CapabilityList
from moltzap_proto.link.messages import Challenge
from moltzap_proto.posts.identity import Identity, conversation_id
from moltzap_proto.posts.post import Draft, Head, seal
from moltzap_proto.posts.statement import Statement
from moltzap_sim import InvariantError

from .rig import Client, Rig

NAMES = ("alice", "bob", "carol", "dave", "erin", "frank")


def expect(what, found, due):
    if found != due:
        raise InvariantError("router-checks", f"{what} gave {found!r:.300}, not {due!r:.300}")


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


class Visits:
    """One seed's run. Its fields are the model: who is registered and online, and each feed."""

    def __init__(self, random):
        self.random = random
        self.options = {
            "invites": random.choice([None, ["open sesame"]]),
            "max_connections": random.choice([2, 100]),
            "handshake_timeout": random.choice([3, 10]),
            "registration_rate": random.choice([3, math.inf]),
            "post_rate": random.choice([10, math.inf]),
            "shared": random.random() < 0.3,
        }
        self.rig = Rig(random, **self.options)
        self.agents = {name: Identity(name, random.randbytes(32)) for name in NAMES}
        self.feeds = {}  # the posts of each registered agent's
        self.online = {}  # each connected agent's client, and its link version
        self.versions = {}  # of the statements that agents have published
        self.allowance, self.allowance_at = self.options["registration_rate"], 0
        self.refused = 0

    def play(self):
        for name in NAMES[:3]:
            self.register(name, None)
        visits = [self.registration, self.hello, self.append, self.stranger, self.publish]
        visits += [self.flood, self.silence, self.look_up, self.nonsense, self.pages, self.crowd]
        for visit in self.random.choices(visits, [3, 4, 8, 2, 1, 0.5, 0.5, 1, 1, 1, 0.1], k=25):
            visit()
            self.rig.wait(self.random.choice([0, 0, 1, 25]))
            for name, (client, _) in self.online.items():
                got = [b64decode(record["post"]) for record in client.records]
                expect(f"{name}'s connection", (client.open, got), (True, self.feeds[name]))
        return self.refused

    def demand(self, client, method, params, refusal, flaw):
        """A refusal must also end the connection, so that no later call can overtake it."""
        outcome = client.call(method, params)
        reason = outcome if not isinstance(outcome, dict) else None
        expect(f"{method} with {flaw}", (reason, client.open), (refusal, not refusal))
        self.refused += bool(refusal)
        return outcome

    def proof(self, client, agent, flaw=None):
        signer = Identity(agent.name, bytes(32)) if flaw == "another key" else agent
        if flaw == "another challenge":
            client = Client(self.rig)
        return signer.sign(msgspec.convert(client.challenge, Challenge).statement(agent.name))

    def registration(self):
        flaws = ["another key", "another challenge", "a bad card", "a bad version", "a taken name"]
        flaw = self.random.choice([None, None, None, "no invite", "a bad invite", *flaws])
        self.register(self.random.choice(NAMES[:3] if flaw == "a taken name" else NAMES), flaw)

    def register(self, name, flaw):
        client = Client(self.rig)
        agent = Identity(name, b"x" * 32) if flaw == "a taken name" else self.agents[name]
        params = {
            "version": 99 if flaw == "a bad version" else 1,
            "card": flip(agent.card.encoded, -1) if flaw == "a bad card" else agent.card.encoded,
            "proof": self.proof(client, agent, flaw),
            "invite": {"no invite": None, "a bad invite": "open"}.get(flaw, " open sesame\n"),
        }
        refusal = {
            "another key": "not-registered",
            "another challenge": "not-registered",
            "a bad card": "card-invalid",
            "a bad version": "version-mismatch",
        }.get(flaw)
        if not refusal and (name not in self.feeds or flaw == "a taken name"):
            refusal = self.admit(flaw) or ("name-taken" if name in self.feeds else None)
        self.demand(client, "register", params, refusal, flaw)
        client.hang_up()
        if not refusal:
            self.feeds.setdefault(name, [])

    def admit(self, flaw):
        """Only the invited use up the rate, of which a minute's worth can be saved."""
        if self.options["invites"] and flaw in ("no invite", "a bad invite"):
            return "invite-required" if flaw == "no invite" else "invite-invalid"
        if (rate := self.options["registration_rate"]) < math.inf:
            earned = (self.rig.now - self.allowance_at) * rate / 60
            self.allowance, self.allowance_at = min(rate, self.allowance + earned), self.rig.now
            if self.allowance < 1 - 1e-7:
                return "rate-limited"
            self.allowance -= 1
        return None

    def hello(self):
        flaws = ["another key", "another challenge", "a far position", "a bad hash", "a stale one"]
        self.connect(self.random.choice(NAMES), self.random.choice([None] * 4 + flaws))

    def connect(self, name, flaw=None):
        client, version = Client(self.rig), self.random.choice([1, 2])
        if flaw == "a stale one" and not self.connect(name):
            return None
        params = {"version": version, "name": name}
        params["proof"] = self.proof(client, self.agents[name], flaw)
        refusal = None
        if name not in self.feeds or flaw in ("another key", "another challenge"):
            refusal = "not-registered"
        elif flaw in ("a far position", "a bad hash"):
            position = len(self.feeds[name]) + 1 if flaw == "a far position" else 1
            params |= {"position": position, "hash": bytes(32)}
            refusal = "feed-mismatch"
        elif flaw == "a stale one":
            refusal = "stale-challenge"
        elif name not in self.online and len(self.online) >= self.options["max_connections"]:
            refusal = "router-full"
        self.demand(client, "hello", params, refusal, flaw)
        if refusal:
            return None
        if name in self.online:
            expect("an earlier connection", self.online[name][0].close_code, 4001)
        self.online[name] = client, version
        return client

    def someone_online(self):
        if not self.online:
            self.connect("alice")
        return self.random.choice(list(self.online))

    def post(self, author, members, readers=None, size=20):
        def cards(names):
            return [self.agents[name].card for name in sorted(set(names))]

        draft = Draft(
            conversation_id(cards(members)), Head(), cards(readers or members), b"x" * size
        )
        return seal(draft, self.agents[author], self.random.randbytes).encoded

    def append(self):
        random, name = self.random, self.someone_online()
        peer, third = random.sample([each for each in self.feeds if each != name], 2)
        good, unknown = self.post(name, [name, peer]), sorted(set(NAMES) - set(self.feeds))
        flawed = {
            "another's post": (self.post(peer, [name, peer]), "post-unverified"),
            "a bad signature": (flip(self.post(name, [name, peer]), 0), "post-unverified"),
            "a changed body": (flip(self.post(name, [name, peer]), -1), "post-unverified"),
            "half a post": (good[:150], "post-malformed"),
            "others' conversation": (self.post(name, [peer, third]), "membership-invalid"),
            "a stranger as a reader": (
                self.post(name, [name, peer], [name, peer, third]),
                "membership-invalid",
            ),
            "only one member": (self.post(name, [name]), "membership-invalid"),
        }
        if unknown:
            flawed["an unknown member"] = self.post(name, [name, unknown[0]]), "membership-invalid"
        if random.random() < 0.03:
            flawed = {
                "too many bytes": (self.post(name, [name, peer], size=512 * KIB), "post-malformed")
            }
        flaw = random.choice([None, None, "a repeat", *flawed])
        bad, reason = flawed.get(flaw, (good, None))
        client, version = self.online[name]
        posts = [bad, good] if flaw else [good]
        promised = client.call("sync", {})["time"]  # often in the very millisecond of the post
        if random.random() < 0.3:
            self.connect(third)  # the promise must outlast another's transaction
        result = self.demand(
            client, "append", {"posts": posts}, reason if version == 1 else None, flaw
        )
        if reason and version == 1:
            del self.online[name]
            return
        rejected = [(each["index"], each["reason"]) for each in result.get("rejected", ())]
        expect(f"append with {flaw}", rejected, [(0, reason)] if reason else [])
        expect("a stamp after a sync", client.records[-1]["stamp"] > promised, True)
        for member in (name, peer):
            self.feeds[member].append(good)

    def flood(self):
        """The post rate holds on average, and a new connection clears no debt."""
        name, rate = self.someone_online(), self.options["post_rate"]
        peer = next(each for each in self.feeds if each != name)
        self.rig.wait(20)
        began, size = self.rig.now, self.random.choice([20, 8 * KIB])
        for _ in range(3):
            posts = [self.post(name, [name, peer], size=size) for _ in range(10)]
            self.demand(self.connect(name), "append", {"posts": posts}, None, "a flood")
            for member in (name, peer):
                self.feeds[member] += posts
        each = 1 + size // (4 * KIB)  # units for a post. A second's worth is free, and one is owed.
        least, most = (29 * each - rate - 1) / rate, (30 * each + 3) / rate + 0.01
        took = self.rig.now - began
        if not (rate == math.inf or least <= took) or took > most:
            raise InvariantError("router-checks", f"{30 * each} units at {rate} took {took:.2f} s")

    def publish(self):
        name = self.someone_online()
        client, version = self.online[name]
        router, number = client.challenge["routerId"], self.random.randint(1, 9)
        flaw = self.random.choice([None, None, "another author", "another router"])
        author = Identity(name, bytes(32)) if flaw == "another author" else self.agents[name]
        router = "rtr_" + "A" * 22 if flaw == "another router" else router
        statement = Statement.sign(author, router, "capabilities", number, CapabilityList(()))
        refusal = "unknown-method" if version == 1 else flaw and "statement-invalid"
        self.demand(client, "publish", {"statement": statement}, refusal, flaw)
        if refusal:
            del self.online[name]
            return
        self.versions[name] = max(number, self.versions.get(name, 0))
        held = client.call("capabilities", {"names": [name]})["statements"]
        expect("capabilities", [each["version"] for each in held], [self.versions[name]])

    def look_up(self):
        client, _ = self.online[self.someone_online()]
        names, after = self.random.sample(NAMES, 3), self.random.choice(["", *NAMES])
        cards = [b64decode(card) for card in client.call("lookup", {"names": names})["cards"]]
        expect("lookup", cards, [self.agents[n].card.encoded for n in names if n in self.feeds])
        listed = client.call("agents", {"after": after})["names"]
        expect("agents", listed, [name for name in sorted(self.feeds) if name > after])

    def silence(self):
        """An agent that answers no ping is given 30 s, and then its place is free."""
        client, _ = self.online.pop(self.someone_online())
        self.rig.wait(300)  # in link version 1 it is also given time to read its feed slowly
        client.call("sync", {})
        client.mute = True
        self.rig.wait(29.9)
        expect("a short silence", client.open, True)
        self.rig.wait(0.2)
        expect("a long silence", client.open, False)

    def nonsense(self):
        """A call that makes no sense ends even an agent's connection."""
        client, _ = self.online.pop(self.someone_online())
        method, params, refusal = self.random.choice(
            [
                ("append", {"posts": "a"}, "invalid-params"),
                ("lookup", {"names": ["alice"] * 257}, "invalid-params"),
                ("hello", {}, "unknown-method"),
            ]
        )
        self.demand(client, method, params, refusal, "nonsense")

    def pages(self):
        expect("/healthz", self.rig.get("/healthz"), (200, "ok\n"))
        lines = self.rig.get("/metrics")[1].splitlines()
        shown = dict(line.removeprefix("moltzap_").split() for line in lines if line[0] != "#")
        due = {
            "agents_connected": len(self.online),
            "registrations_total": len(self.feeds),
            "records_total": sum(map(len, self.feeds.values())) // 2,
            "store_up": 1,
        }
        expect("/metrics", {name: float(shown[name]) for name in due}, due)

    def crowd(self):
        """The oldest stranger makes room for a newcomer, and no agent does."""
        self.rig.wait(20)  # until earlier strangers have left
        room = self.options["max_connections"] + 256 - len(self.online)
        strangers = [Client(self.rig) for _ in range(room + 1)]
        expect("a crowd", [each.open for each in strangers], [False] + [True] * room)
        for stranger in strangers[1:]:
            stranger.hang_up()

    def stranger(self):
        """Whoever has not proved a key gets little of the router's time, and none of its data."""
        client, timeout = Client(self.rig), self.options["handshake_timeout"]
        match self.random.choice(["call", "size", "binary", "frames", "time", "origin", "path"]):
            case "call":
                method = self.random.choice(["append", "sync", "lookup", "agents", "publish"])
                self.demand(
                    client, method, {"posts": [], "names": []}, "unknown-method", "no hello"
                )
            case "size":
                client.send(events.TextMessage(" " * (4 * KIB + 1)))
                expect("a large message", client.close_code, 1009)
            case "binary":
                client.send(events.BytesMessage(b"{}"))
                expect("a binary message", client.close_code, 1003)
            case "frames":
                for _ in range(33):
                    client.send(events.Ping())
                expect("many frames", client.close_code, 1008)
            case "time":
                self.rig.wait(timeout - 0.1)
                expect("a short wait", client.open, True)
                self.rig.wait(0.2)
                expect("a long wait", client.close_code, 1008)
            case "origin":
                page = Client(self.rig, headers=[(b"origin", b"https://example.org")])
                expect("a web page's dial", (page.status, page.challenge), (403, None))
            case "path":
                expect("another path", Client(self.rig, "/elsewhere").status, 404)
