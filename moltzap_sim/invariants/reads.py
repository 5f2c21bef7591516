"""Checks that each read gives what the log says, however it is paged and whenever it is made."""

from collections import defaultdict
from typing import Any

from msgspec import Struct, structs

import moltzap_proto as proto
from moltzap_proto import calls, codec
from moltzap_proto.addresses import parse_address
from moltzap_proto.limits import MAX_PAGE
from moltzap_proto.posts.hashing import format_id
from moltzap_proto.posts.post import Role
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import BOOKMARK, OUTBOX, Bookmark

from ..router_log import Entry
from ..world.happenings import Crashed, Happening, Replaced
from .checker import Checker, Facts
from .oracle import address

_SLACK = 10_000  # milliseconds by which an agent's idea of the router's time may be behind


class Before(Struct, frozen=True):
    """How things stood when a call was made, which is the least that its reply must reflect."""

    time: int
    logged: int  # the length of the agent's feed
    certified: int
    unsent: list[bytes]  # keys of its outbox
    answered: frozenset[str]
    shown: list[proto.CollectiveRequest]


class LiveReads(Checker):
    """Checks reads in mid-run, when an endpoint must merge its store with uncommitted changes."""

    needs_one_log = True
    needs_one_key = True
    hears = (proto.Call, proto.Notice, Crashed, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._before: dict[tuple[str, int], Before] = {}
        self._shown: defaultdict[str, dict[str, proto.CollectiveRequest]] = defaultdict(dict)
        self._tried: defaultdict[str, set[str | None]] = defaultdict(set)  # to answer, by id
        self._answered: defaultdict[str, set[str]] = defaultdict(set)

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case proto.Call(request=request) if isinstance(request, _CHECKED_LIVE):
                rows = self.facts.world.host(name).disk.rows
                self._before[name, happening.id] = Before(
                    self.log.time(),
                    len(self.log.feeds.get(name, ())),
                    read(rows, BOOKMARK, b"", Bookmark()).position,
                    [key for key in rows if key.startswith(OUTBOX.prefix)],
                    frozenset(self._answered[name]),
                    list(self._shown[name].values()),
                )
            case proto.Call(request=calls.Send(input=proto.SendInput(collective_response=answer))):
                if answer:
                    self._tried[name].add(getattr(answer, "id", None))
            case proto.Notice("delivery", proto.Delivery(item=proto.CollectiveRequest() as item)):
                self._shown[name][item.id] = item
            case Replaced() | Crashed():
                self._answered.pop(name, None)
                self._shown.pop(name, None)

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        request, value, before = call.request, reply.value, self._before.pop((name, call.id), None)
        if isinstance(value, proto.SendResult) and request.input.collective_response:
            self._answered[name].add(value.operation_id or "")
        limit = getattr(request, "limit", None)
        if limit and len(getattr(value, "items", ())) > limit:
            self.fail("true-reads", f"{name} got more than it asked for from {request!r}")
        if reply.error or not before:
            return
        rows = self.facts.world.host(name).disk.rows
        match request:
            case calls.Flush() if any(key in rows for key in before.unsent):
                self.fail("true-reads", f"{name}'s flush returned with posts still unconfirmed")
            case calls.CatchUp() if value:
                if read(rows, BOOKMARK, b"", Bookmark()).position < before.logged:
                    self.fail("true-reads", f"{name} has caught up, it says, but lacks records")
            case calls.ReadHistory(cursor=None) if not self.facts.world.policies[name]:
                self._check_history(name, request, value, before)
            case calls.ReadOpenRequests(cursor=None):
                self._check_open_requests(name, value, before)

    def _check_history(
        self, name: str, request: calls.ReadHistory, page: proto.Page[Any], before: Before
    ) -> None:
        members = parse_address(request.address, name)
        places = [
            (position, entry)
            for position, entry in enumerate(self.log.feeds.get(name, ()))
            if entry.members == members and self.oracle.admits(name, entry)
        ]
        kept = set(self.facts.remembered(name, [entry for _, entry in places], page))
        places = [place for place in places if place[1] in kept]
        least = 0 if page.next_cursor else sum(place < before.certified for place, _ in places)
        due = [entry.message_id for _, entry in places[: max(least, len(page))]]
        if [message.post_id for message in page] != due:
            self.fail("true-reads", f"{name}'s {request!r} is not the start of that history")

    def _check_open_requests(self, name: str, page: proto.Page[Any], before: Before) -> None:
        deadlines = [item.deadline_at for item in page]
        if deadlines != sorted(deadlines):
            self.fail("true-reads", f"{name}'s open requests are not in order of deadline")
        for item in page:
            expired = item.deadline_at < before.time - _SLACK and not self.facts.clocks_wrong
            if expired or item.id in before.answered:
                self.fail("true-reads", f"{name} lists {item.id}, which is over, as open")
        for item in before.shown if not (page.next_cursor or self.facts.clocks_wrong) else ():
            question = self.oracle.put_to(name, item.id)
            closed = not question or self.log.replies(question.entry, Role.CLOSE)
            over = (
                closed or self._tried[name] & {item.id, None} or item.deadline_at <= self.log.time()
            )
            if not over and item not in page.items:
                self.fail("true-reads", f"{name} leaves {item.id} out of its open requests")


_CHECKED_LIVE = (calls.Flush, calls.CatchUp, calls.ReadHistory, calls.ReadOpenRequests)


class Reads(Checker):
    """At rest, makes every read of one agent, in pages of odd sizes, and compares with the log."""

    needs_one_log = True
    needs_one_key = True

    def at_rest(self) -> None:
        world = self.facts.world
        self._random = world.random_for("reads")
        names = [name for name in self.facts.honest() if not world.policies[name]]
        for name in self._random.sample(names, min(len(names), 1)):
            self._name = name
            feed = [e for e in self.log.feeds.get(name, ()) if self.oracle.admits(name, e)]
            conversations: dict[str, list[Entry]] = {}  # the most recently active last
            for entry in feed:
                at = address(entry.members, name)
                conversations[at] = conversations.pop(at, [])
                conversations[at].append(entry)
            self._check_directory()
            self._check_inbox(list(conversations))
            self._check_conversations(conversations)
            if self.facts.may_forget[name]:
                continue  # `Histories` checks what is left of its messages
            for at in self._random.sample(list(conversations), min(len(conversations), 2)):
                self._check_transcript(at, conversations[at])
                self._check_news(at, conversations, feed)

    def _check_directory(self) -> None:
        agents = self.facts.world.agents
        peer, query = self._random.choice(agents), self._random.choice(["", "a", "r"])
        due = [f"agent:{name}" for name in sorted(agents) if query in f"agent:{name}"]
        self._compare(calls.ReadAgents(query=query), due)
        self._expect(calls.Resolve(f" {peer.upper()}"), self.log.identity(peer).card.agent_id)

    def _check_inbox(self, addresses: list[str]) -> None:
        whole = list(self.facts.read_all(self._name, calls.ReadInbox()))
        self._compare(calls.ReadInbox(limit=self._limit(len(whole))), whole)
        # `ReadWaiting` looks through one page of the inbox, and no further.
        one_page = len(whole) < 100 and len(codec.encode(whole)) < MAX_PAGE
        for at in addresses[-1:] if one_page else ():
            due = [each for each in whole if proto.values.address_of(each) == at]
            found = self.facts.ask(self._name, calls.ReadWaiting(at))
            self._same(f"what waits at {at}", found.deliveries, due)

    def _check_conversations(self, conversations: dict[str, list[Entry]]) -> None:
        due = [self._meta(at, entries[0]) for at, entries in reversed(conversations.items())]
        self._compare(calls.ReadConversations(limit=self._limit(len(due))), due)
        query = self._random.choice(
            [each for each in self.facts.world.agents if each != self._name]
        )
        matching = [meta for meta in due if query in meta.address]
        self._compare(calls.ReadConversations(query=query, limit=self._limit(1)), matching)
        for meta in due[:1]:
            self._expect(calls.Describe(meta.address), meta)

    def _check_transcript(self, at: str, entries: list[Entry]) -> None:
        """A checkpoint must lead on to exactly the messages that follow its page."""
        request = calls.ReadTranscript(at, limit=self._limit(len(entries)))
        found: list[tuple[str, str | None]] = []
        while (page := self.facts.ask(self._name, request)).items and len(found) <= len(entries):
            found += [(message.post_id, message.operation_id) for message in page.items]
            request = structs.replace(request, cursor=page.checkpoint)
        questions = self.oracle.questions
        due = [(e.message_id, questions[e].id if e in questions else None) for e in entries]
        self._same(f"the transcript of {at}", found, due)
        self._same(f"the checkpoint at the end of {at}", page.checkpoint, request.cursor)

    def _check_news(self, viewer: str, others: dict[str, list[Entry]], feed: list[Entry]) -> None:
        random, serial = self._random, {entry: number for number, entry in enumerate(feed, 1)}
        ends = sorted(random.randint(1, len(feed)) for _ in range(random.choice([0, 2, 4])))
        seen = list(zip(ends[::2], ends[1::2], strict=True))
        wanted, each = random.randint(0, 3), random.randint(1, 3)
        active = [
            (serial[entries[-1]], len(entries), [e.message_id for e in entries[-each:]])
            for at, entries in reversed(others.items())
            if at != viewer and not any(low <= serial[entries[-1]] <= high for low, high in seen)
        ]
        news = self.facts.ask(self._name, calls.ReadNews(viewer, seen, wanted, each))
        found = [(s.serial, s.length, [m.post_id for m in s.newest]) for s in news.sources]
        if any(len(entry.record.post) > 500 for entry in feed):  # a page may have filled up
            wanted = max(min(wanted, 1), len(found))
            found = [(*one[:2], due[2]) for one, due in zip(found, active, strict=False)]
        due = len(feed), active[:wanted], min(len(active[wanted:]), 100)
        self._same(f"the news for {viewer} beside {seen}", (news.top, found, news.more), due)

    def _meta(self, at: str, entry: Entry) -> proto.ConversationMeta:
        return proto.ConversationMeta(
            format_id("cnv", entry.record.conversation),
            "dm" if len(entry.members) == 2 else "group",
            ", ".join(name for name in entry.members if name != self._name),
            [f"agent:{name}" for name in entry.members],
            at,
        )

    def _limit(self, length: int) -> int:
        """A page size that cuts the list into a few pages."""
        return self._random.randint(1, 3) + length // 5

    def _compare(self, request: Any, due: list[Any]) -> None:
        self._same(repr(request), list(self.facts.read_all(self._name, request)), due)

    def _expect(self, request: object, due: object) -> None:
        self._same(repr(request), self.facts.ask(self._name, request), due)

    def _same(self, what: str, found: object, due: object) -> None:
        if found != due:
            self.fail("true-reads", f"for {self._name}, {what} is {found!r:.300}, not {due!r:.300}")
