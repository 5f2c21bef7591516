"""Checks that a restore of the router's store heals, and that no router can use one unseen."""

import json
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.collectives.rules import gather_id
from moltzap_proto.endpoint.breaks import RESTORED
from moltzap_proto.link import messages
from moltzap_proto.posts.body import decode_body
from moltzap_proto.posts.hashing import format_id
from moltzap_proto.posts.identity import Identity
from moltzap_proto.posts.post import Head, Post, Role, parse_post, post_id
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import ENDINGS, HEADS, OUTBOX, RECORDS, REJECTIONS
from moltzap_proto.schema.healing import PASSED_MARKS, RESENDS

from ..router_log import Entry, rows_of
from ..world.happenings import Crashed, Happening, Replaced, Stored
from .checker import Checker, Facts
from .oracle import address
from .wiretap import Said


class Accepted(Struct, frozen=True):
    """A plain message that its author has stored for sending. `turn` orders an author's."""

    author: str
    members: tuple[str, ...]
    turn: tuple[int, int]


def _marks(facts: Facts, name: str) -> list[bytes]:
    """The marks that an agent has passed, by its disk."""
    rows = facts.world.host(name).disk.rows
    return [mark.id for mark in read(rows, PASSED_MARKS, b"", [])]


class Healing(Checker):
    """Checks that each accepted message is delivered once and in order, whatever is restored.

    After a restore, agents rightly hold different histories: one has taken a lost record, and
    another only the post that sent it again. So this judges by messages, where `Histories` judges
    by records.
    """

    hears = (proto.Report, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._accepted: dict[str, Accepted] = {}  # by post id
        self._gathers: dict[str, str] = {}  # each one's id, by that of a request
        self._stores: Counter[str] = Counter()  # how many each agent has lost
        self._sealed_after: dict[bytes, bytes] = {}  # the last mark that a post's author had passed
        self._delivered: defaultdict[str, set[str]] = defaultdict(set)
        self._missed: set[str] = set()  # the agents that have reported missing records

    def on_happening(self, name: str, happening: Happening) -> None:
        if name not in self.facts.world.secrets:
            return
        match happening:
            case Stored(changes):
                self._note_posts(name, changes)
                if self.log.restores or self.oracle.missed[name] or self.oracle.keys_change:
                    self._note_interrupted(name, changes)
            case Replaced():
                self._stores[name] += 1
            case proto.Report(problem):
                self._check_report(name, problem)

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, proto.Multicast):
            self._delivered[name].add(item.message.post_id)

    def on_message(self, name: str, said: Said) -> None:
        if not said.from_agent and said.envelope.method == "break":
            page = said.params(messages.Break)
            if page.kind == "restore" and not page.crossed:
                self._check_break(name, page)

    def on_entry(self, entry: Entry) -> None:
        log = self.log
        if entry.author in self.facts.liars or not log.restores:
            return
        if entry.forked:
            self.fail("equal-histories", f"{entry} has seen a history that the log does not hold")
        if self._sealed_after.get(entry.post.id, log.restores[-1]) != log.restores[-1]:
            self.fail("sealed-anew", f"{entry} was sealed before a restore, and logged after it")
        if entry.request and entry.request.restores != entry.restores:
            self.fail("ends-at-mark", f"{entry} belongs to an operation from before a restore")
        earlier = log.conversations[entry.record.conversation][:-1]
        unsure = log.revived or entry.author in self._missed  # then the author cannot tell
        if any(each.message_id == entry.message_id for each in earlier) and not unsure:
            self.fail("sent-once", f"{entry} sends again a message that the log has")

    def at_rest(self) -> None:
        if not self.log.restores:
            return
        logged = {each.message_id for chain in self.log.conversations.values() for each in chain}
        for id, message in self._owed():
            if id not in logged:
                self.fail("confirmed-is-kept", f"the log lacks {id}, by {message.author}")
        for name in self.facts.honest():
            self._check_marks(name)
            places = {entry.members for entry in self.log.entries if name in entry.members}
            for members in sorted(places):
                self._check_history(name, members)
            found = self.facts.ask(name, calls.Verify())
            if [each for each in found.problems if not self.facts.liars]:
                self.fail("equal-histories", f"{name} verifies its history as {found}")

    def _note_posts(self, name: str, changes: Mapping[bytes, bytes | None]) -> None:
        for key, row in changes.items():
            if row and key.startswith(OUTBOX.prefix):
                post = parse_post(OUTBOX.decode(row))
                self._sealed_after[post.id] = b"".join(_marks(self.facts, name)[-1:])
                self._accept(post, key)
            elif row and key.startswith(RESENDS.prefix) and (waited := RESENDS.decode(row).post):
                self._accept(parse_post(waited), key)

    def _accept(self, post: Post, key: bytes) -> None:
        """Both tables' keys end in the post's position in the outbox."""
        author = self.log.signer(post)
        if post.role is not Role.MESSAGE:
            return
        terms = decode_body(post.open(post.unwrap(author, author.card)))[1]
        if terms is None:
            turn = self._stores[post.author], int.from_bytes(key[-8:])
            accepted = Accepted(post.author, tuple(post.wraps), turn)
            self._accepted.setdefault(post.formatted_id, accepted)
        elif terms.nonce:
            self._gathers[post.formatted_id] = gather_id(author.card, terms.nonce)

    def _note_interrupted(self, name: str, changes: Mapping[bytes, bytes | None]) -> None:
        """Tell the other checkers of the posts and the operations that a mark has cut off."""
        for key, row in changes.items():
            if row and key.startswith(REJECTIONS.prefix) and len(key.partition(b"/")[2]) == 32:
                id = format_id("pst", key[-32:])
                if REJECTIONS.decode(row) == "interrupted" and id not in self._accepted:
                    self.facts.rejected.add(id)
                    self.facts.interrupted.add((name, self._gathers.get(id, id)))
        for ending in rows_of(ENDINGS, changes):
            item = ending.item
            if isinstance(item, proto.OperationFailed) and item.error == RESTORED:
                self.facts.interrupted.add((name, item.id))
                questions = self.oracle.operations.get(item.id, ())
                if any(each.entry.restores == len(self.log.restores) for each in questions):
                    self.fail("equal-results", f"{name} gave up {item.id}, which spans no restore")

    def _check_report(self, name: str, problem: proto.Problem) -> None:
        if problem.kind == "records-missed":
            self._missed.add(name)
            if not (
                self.log.revived or "deletion" in self.facts.faults or self.oracle.missed[name]
            ):
                self._check_gap_is_real(name, problem)
        untrue = problem.kind == "resend-impossible" or (
            problem.kind == "restore-unseen" and not self.facts.liars
        )
        if untrue or (problem.kind == "router-restored" and not self.log.restores):
            self.fail("no-false-alarm", f"{name} reports {problem}")

    def _check_gap_is_real(self, name: str, problem: proto.Problem) -> None:
        """A restore by itself makes nobody miss a record that the backup has."""
        if self.log.restores and not self.facts.world.router_options:
            self.fail("no-false-alarm", f"nothing was deleted, but {name} reports {problem}")

    def _check_break(self, name: str, page: messages.Break) -> None:
        """The router lists each conversation as it stood in the backup."""
        feed = self.log.feeds.get(name, [])[: page.position]
        heads = {entry.record.conversation: entry.head for entry in feed}
        stop = page.heads[-1].conversation if page.more else b"\xff" * 32
        due = {id: head for id, head in heads.items() if page.after < id <= stop}
        listed = {head.conversation: Head(head.sequence, head.hash) for head in page.heads}
        if listed != due or len(feed) < page.position:
            self.fail("one-log", f"a break in {name}'s feed is not where the log stood")

    def _owed(self) -> Iterator[tuple[str, Accepted]]:
        """The messages whose authors have kept all that they need to see them delivered."""
        for id, message in self._accepted.items():
            kept = message.turn[0] == self._stores[message.author]
            excused = message.author in self.facts.liars or id in self.facts.rejected
            if kept and not excused and id not in self._forgettable(message.author):
                yield id, message

    def _forgettable(self, name: str) -> set[str]:
        return {entry.message_id for entry in self.facts.may_forget[name]}

    def _check_marks(self, name: str) -> None:
        if self.log.restores[-1] not in _marks(self.facts, name):
            self.fail("restore-is-told", f"{name} has not passed the latest restore")
        rows = self.facts.world.host(name).disk.rows
        for id, chain in self.log.conversations.items():
            if name in chain[0].members and read(rows, HEADS, id, Head()) != chain[-1].head:
                self.fail("equal-histories", f"{name}'s chain does not end with {chain[-1]}")

    def _check_history(self, name: str, members: tuple[str, ...]) -> None:
        at = address(members, name)
        held = [message.post_id for message in self.facts.read_all(name, calls.ReadHistory(at))]
        if len(set(held)) < len(held):
            self.fail("exactly-once", f"{name}'s history of {at} has a message twice")
        excused = self._forgettable(name).union(held)
        if lost := self._delivered_at(name, members) - excused:
            self.fail("history-is-kept", f"{name}'s history of {at} has lost {sorted(lost)}")
        if name in self._missed:
            return  # a gap can be filled late, or never
        # A group goes on without a member whose key has changed. `JoinedHistories` judges that one.
        for id, message in self._owed() if len(self.log.identities(name)) == 1 else ():
            shown = name == message.author or id in self._delivered[name] or self._stores[name]
            if message.members == members and not (id in excused and shown):
                self.fail("confirmed-is-kept", f"{name} never got {id}, by {message.author}")
        last: dict[str, tuple[int, int]] = {}
        unordered = self.facts.rejected | self._first_sealed_for_another_key(name)
        for id in held:
            if (sent := self._accepted.get(id)) and id not in unordered:
                if (
                    sent.turn < last.get(sent.author, sent.turn)
                    and sent.author not in self.facts.liars
                ):
                    self.fail("author-order", f"{name} got {id} after a later one of {sent.author}")
                last[sent.author] = sent.turn

    def _first_sealed_for_another_key(self, name: str) -> set[str]:
        """The messages that an agent can read only if they are sent again, and then gets late."""
        if not self.oracle.keys_change:
            return set()
        world = self.facts.world
        secrets = world.secrets[name], *world.former_secrets[name]
        kept = {Identity(name, secret).card for secret in secrets}
        return {
            id
            for id, entry in self.oracle.by_post_id.items()
            if name in entry.members and not (entry.cards[name] in kept and entry.key_for(name))
        }

    def _delivered_at(self, name: str, members: tuple[str, ...]) -> set[str]:
        """What the host has been given here, unless its store may have lost that since."""
        if self._stores[name] or "power-cut" in self.facts.faults:
            return set()
        by_id = self.oracle.by_post_id
        return {id for id in self._delivered[name] if by_id[id].members == members}


class Marks(Checker):
    """Checks that an agent reports each restore that it is shown, or hears of from a peer."""

    distrusts_router = True
    hears = (proto.Report, Crashed, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._reports: Counter[tuple[str, str]] = Counter()
        self._heads: defaultdict[str, dict[bytes, int]] = defaultdict(dict)

    def on_happening(self, name: str, happening: Happening) -> None:
        if name not in self.facts.world.secrets:
            return
        match happening:
            case proto.Report(problem):
                self._reports[name, problem.kind] += 1
            case Replaced() | Crashed():
                self._heads.pop(name, None)
            case Stored(changes):
                self._check_heads(name, changes)
                for record in rows_of(RECORDS, changes):
                    entry = self.log.by_id.get(post_id(record.post))
                    if entry and (entry.record.post, entry.record.hash) == (
                        record.post,
                        record.hash,
                    ):
                        self._check_named(name, entry)

    def _check_heads(self, name: str, changes: Mapping[bytes, bytes | None]) -> None:
        heads = self._heads[name]
        for key, row in changes.items():
            if row and key.startswith(HEADS.prefix):
                before, heads[key] = heads.get(key, 0), HEADS.decode(row).sequence
                if heads[key] < before and not self._reports[name, "router-restored"]:
                    self.fail("restore-is-told", f"{name} has taken a chain back without a word")

    def _check_named(self, name: str, entry: Entry) -> None:
        """A message that names a mark shows that its author was told of a restore."""
        if entry.author in self.facts.liars or entry.post.role is not Role.MESSAGE or entry.forked:
            return
        if self.oracle.keys_change and not entry.key_for(name):
            return  # the mark is in the body, which was not sealed for this agent
        body = json.loads(entry.body or b"{}")
        mark = b64decode(body.get("first", body).get("restore", ""))
        told = any(self._reports[name, kind] for kind in ("restore-unseen", "history-fork"))
        if mark and mark not in _marks(self.facts, name) and not told:
            self.fail("restore-is-told", f"{entry} names a restore that {name} keeps quiet about")
