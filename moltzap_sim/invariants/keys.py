"""Checks that a revoked key is shut out, and that only an owner can put another in its place."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.collectives.all_gather import FORMER_KEY
from moltzap_proto.endpoint.trust import OWN_KEY_CHANGED
from moltzap_proto.link import messages
from moltzap_proto.posts.hashing import format_id
from moltzap_proto.posts.identity import Card, Fault
from moltzap_proto.posts.post import Post, Role, parse_post, post_id
from moltzap_proto.schema import keys as tables
from moltzap_proto.schema.endpoint import CARDS, ENDINGS, OUTBOX, RECORDS, REJECTIONS
from moltzap_proto.schema.healing import RESENDS

from ..router_log import Entry, floors_in, rows_of
from ..world.happenings import Happening, Replaced, Stored
from .checker import Checker, Facts
from .oracle import address
from .wiretap import Said

Rows = Mapping[bytes, bytes | None]


class Revocation(Checker):
    """Checks that from its revocation on, a key neither posts nor reads, on any router."""

    distrusts_router = True  # the lies are on agents' links, and the store stays honest

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._revoked = facts.log.revoked
        self._numbers: dict[bytes, int] = {}  # of the records, by post id
        facts.world._observe_only(self._observe, Stored)  # which also hears of thieves and liars

    def on_entry(self, entry: Entry) -> None:
        self._numbers.setdefault(entry.post.id, len(self.log.entries))
        if entry.cards[entry.author] in self._revoked:
            self.fail("revoked-is-out", f"the router has taken {entry} from a revoked key")

    def _observe(self, name: str, happening: Happening) -> None:
        if type(happening) is not Stored:
            return
        if (card := self.facts.world.running_keys.get(name)) in self._revoked:
            assert card
            for record in rows_of(RECORDS, happening.changes):
                later = self._numbers.get(post_id(record.post), 0) > self._revoked[card]
                if later and not self.facts.router_lies:
                    self.fail("revoked-is-out", f"{name} reads on with a revoked key")

    def when_quiet(self) -> None:
        world = self.facts.world
        for name in world.agents:
            if world.host(name).up and world.running_keys[name] in self._revoked:
                status = self.facts.ask(name, calls.ReadStatus())
                if status.connected:
                    self.fail("revoked-is-out", f"{name}'s key is revoked, but it has {status}")


class _Pins:
    """What one agent's owner has done about keys, and what the router has told the agent."""

    def __init__(self) -> None:
        self.given: set[str] = set()  # the fingerprints in its calls to trust
        self.first: dict[str, Card] = {}
        self.latest: dict[str, Card] = {}
        self.revoked: set[Card] = set()


class Pins(Checker):
    """Checks that an agent shows nothing by a key, and seals nothing for it, without its owner."""

    distrusts_router = True
    hears = (proto.Call, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._pins: defaultdict[str, _Pins] = defaultdict(_Pins)
        self._revoked_by: dict[bytes, set[Card]] = {}  # at each end that the log of keys has had
        self._sealed: set[bytes] = set()

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case Stored(changes) if name in self.facts.world.secrets:
                self._check_pins(name, changes)
                if len(self._revoked_by) or self.facts.router_lies:
                    self._check_sealed(name, changes)
                for taken in rows_of(tables.KEY_LOG_TAKEN, changes):
                    self._pins[name].revoked |= self._revoked_by.get(taken.hash, set())
            case Stored(changes) if tables.KEY_LOG_END.prefix in changes:
                self._note_log(self.facts.world.router.disk.rows)
            case Replaced() if name in self.facts.world.secrets:
                self._pins.pop(name, None)
            case proto.Call(request=calls.Trust(fingerprint=fingerprint)):
                self._pins[name].given.add(fingerprint.lower().replace(" ", "-"))

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        if isinstance(call.request, calls.ReadHistory) and not reply.error:
            for message in reply.value:
                self._check_shown(name, self.oracle.by_post_id.get(message.post_id))

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, proto.Multicast):
            self._check_shown(name, self.oracle.by_post_id.get(item.message.post_id))
        elif isinstance(item, proto.CollectiveRequest):
            self._check_shown(name, self.oracle.by_post_id.get(item.post_id))
        elif isinstance(item, proto.CollectiveResult) and item.op == "all_gather":
            answered = {each.member for each in item.outcomes if each.outcome.kind == "answered"}
            for question in self.oracle.operations.get(item.id, ()):
                self._check_shown(name, question.entry)
                for answer in self.log.replies(question.entry, Role.ANSWER):
                    if f"agent:{answer.author}" in answered:
                        self._check_shown(name, answer)

    def on_message(self, name: str, said: Said) -> None:
        if self.oracle.keys_change and said.from_agent and said.envelope.method == "append":
            for post in map(parse_post, said.params(messages.Append).posts):
                if self.log.signer(post).card != self.facts.world.running_keys[name]:
                    self.fail("sealed-anew", f"{name} sends a post that a former key has signed")

    def _accepts(self, name: str, card: Card) -> bool:
        pins = self._pins[name]
        first = pins.first.get(card.name, card)  # it is pinned in the commit that shows the post
        return card.name == name or card == first or card.fingerprint in pins.given

    def _check_shown(self, name: str, entry: Entry | None) -> None:
        if not entry:
            return
        # A message that is sent again may have come by either of its author's keys.
        same = (each for each in self.log.entries if each.message_id == entry.message_id)
        if not self._accepts(name, entry.cards[entry.author]) and not any(
            self._accepts(name, each.cards[each.author]) for each in same
        ):
            self.fail("held-until-trusted", f"{name} was shown {entry}, whose key it never trusted")

    def _check_pins(self, name: str, changes: Rows) -> None:
        pins = self._pins[name]
        for card in map(Card.stored, rows_of(CARDS, changes)):
            if pins.first.setdefault(card.name, card) != card:
                self.fail("pin-stays", f"{name} has replaced its first card of {card.name}")
        for later in rows_of(tables.LATER_CARDS, changes):
            if not later.pinned or (card := Card.stored(later.pinned)) == pins.latest.get(
                card.name
            ):
                continue
            was = pins.latest.get(card.name) or pins.first[card.name]
            order = [each.card for each in self.log.identities(card.name)]
            if card.fingerprint not in pins.given:
                self.fail("pin-stays", f"{name} has pinned a key of {card.name} by itself")
            elif was in order and order.index(card) < order.index(was):
                self.fail("no-way-back", f"{name} has gone back to an older key of {card.name}")
            pins.latest[card.name] = card

    def _note_log(self, rows: Rows) -> None:
        revoked: set[Card] = set()
        for logged in rows_of(tables.KEY_LOG, dict(sorted(rows.items()))):
            revoked = revoked | {Card.stored(logged.change.revoked)}
            self._revoked_by[logged.hash] = revoked

    def _check_sealed(self, name: str, changes: Rows) -> None:
        """Try every key that a reader has ever had on each post that has just been sealed."""
        again = [resend.sealed for resend in rows_of(RESENDS, changes) if resend.sealed]
        for post in map(parse_post, [*rows_of(OUTBOX, changes), *again]):
            if post.id in self._sealed:
                continue
            self._sealed.add(post.id)
            for card in self._readers(post):
                if card in self._pins[name].revoked or not self._accepts(name, card):
                    detail = (
                        f"{name} has sealed a post for a revoked or untrusted key of {card.name}"
                    )
                    self.fail("sealed-for-the-pinned", detail)

    def _readers(self, post: Post) -> Iterator[Card]:
        author = self.log.identity(post.author).card
        for name in post.wraps:
            for reader in self.log.identities(name) if name in self.facts.world.secrets else ():
                try:
                    post.unwrap(reader, author)
                except Fault:
                    continue
                yield reader.card


class JoinedHistories(Checker):
    """Checks at rest that each address has one whole history, whichever keys it was between.

    It takes over from the checkers that have `needs_one_key`.
    """

    hears = (Stored,)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._shown: defaultdict[str, set[str]] = defaultdict(set)
        self._forgetful: set[str] = set()  # no checker is told what a robbed agent has forgotten
        self._deleted: defaultdict[str, set[Entry]] = defaultdict(set)  # even if since restored
        facts.world._observe_only(self._note_deleting, proto.Call, Stored)

    def _note_deleting(self, name: str, happening: Happening) -> None:
        if type(happening) is proto.Call and isinstance(
            happening.request, calls.Forget | calls.Retain
        ):
            self._forgetful.add(name)
        elif type(happening) is Stored and name not in self.facts.world.secrets:
            for each, floor in floors_in(happening.changes).items():
                self._deleted[each].update(self.log.feeds.get(each, [])[:floor])

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, proto.Multicast):
            self._shown[name].add(item.message.post_id)

    @property
    def _cheats(self) -> set[str]:
        """An agent that was robbed is judged here, and so are its thief's posts."""
        return self.facts.liars - self.facts.robbed

    def on_happening(self, name: str, happening: Happening) -> None:
        """An operation may fail for a change of its agent's own key, if it began under the old."""
        if type(happening) is not Stored or name not in self.facts.world.secrets:
            return
        self._note_given_up(name, happening.changes)
        for item in (ending.item for ending in rows_of(ENDINGS, happening.changes)):
            if isinstance(item, proto.OperationFailed) and item.error in (
                OWN_KEY_CHANGED,
                FORMER_KEY,
            ):
                self.facts.interrupted.add((name, item.id))
                for question in self.oracle.operations.get(item.id, ()):
                    if question.entry.cards[name] not in self.log.revoked:
                        self.fail("equal-results", f"{name} gave up {item.id}, and has its key")

    def _note_given_up(self, name: str, changes: Rows) -> None:
        """A direct message that is to be sent again is given up if its reader has no key."""
        for key, row in changes.items():
            if (
                row
                and key.startswith(REJECTIONS.prefix)
                and REJECTIONS.decode(row) == "key-revoked"
            ):
                id = format_id("pst", key[-32:])
                self.facts.rejected.add(id)
                members = entry.members if (entry := self.oracle.by_post_id.get(id)) else None
                gone = {card.name for card in self.log.revoked} - {name}
                if members and not (len(members) == 2 and gone.intersection(members)):
                    self.fail("confirmed-is-kept", f"{name} gave {id} up, for no revoked key")

    def at_rest(self) -> None:
        if not self.oracle.keys_change:
            return
        for name in (each for each in self.facts.world.agents if each not in self._cheats):
            feed = self.log.feeds.get(name, [])
            keys = self._keys(name, feed)
            self._check_tokens(name)
            for members in dict.fromkeys(entry.members for entry in feed):
                self._check_history(name, [e for e in feed if e.members == members], keys)
            listed = Counter(
                c.address for c in self.facts.read_all(name, calls.ReadConversations())
            )
            if max(listed.values(), default=0) > 1:
                self.fail("joined-history", f"{name} lists an address twice: {listed}")
            if not self._cheats and (found := self.facts.ask(name, calls.Verify()).problems):
                self.fail("joined-history", f"{name}'s history does not verify: {found}")
            for peer, known in keys.items():
                present = self.log.identity(peer).card.fingerprint
                if present not in (known.fingerprint, known.offered):
                    self.fail("change-is-told", f"{name} has not heard of {peer}'s key: {known}")
                kinds = {each.kind for each in self.facts.ask(name, calls.ReadStatus()).problems}
                if known.offered and "key-changed" not in kinds:
                    self.fail("change-is-told", f"{name}'s status is silent on {peer}'s new key")
                if known.fingerprint in known.held:
                    self.fail("joined-history", f"{name} still holds posts of {peer}'s pinned key")

    def _check_tokens(self, name: str) -> None:
        """Unparking an item that is not parked changes nothing, but it checks the token."""
        for delivery in list(self.facts.read_all(name, calls.ReadInbox())):
            try:
                self.facts.ask(name, calls.Unpark(delivery.delivery_token))
            except proto.DeliveryAcknowledgeError:
                self.fail("same-token", f"{name} refuses the token of an item in its inbox")

    def _keys(self, name: str, feed: list[Entry]) -> dict[str, proto.AgentKeys]:
        peers = dict.fromkeys(peer for entry in feed for peer in entry.members if peer != name)
        secrets = self.facts.world.all_secrets
        return {p: self.facts.ask(name, calls.ReadKeys(p)) for p in peers if len(secrets[p]) > 1}

    def _check_history(
        self, name: str, feed: list[Entry], keys: dict[str, proto.AgentKeys]
    ) -> None:
        facts, at = self.facts, address(feed[0].members, name)
        history = list(facts.read_all(name, calls.ReadHistory(at, limit=3)))
        held = Counter(message.post_id for message in history)
        stamps = [message.sent_at for message in history]
        if max(held.values(), default=0) > 1 or stamps != sorted(stamps):
            self.fail("joined-history", f"{name}'s history at {at} repeats or is out of order")
        for entry in feed:
            if entry not in self.oracle.contents or entry.author in self._cheats:
                continue
            own = entry.cards[name]
            if own == self.log.identity(name).card and not entry.key_for(name):
                self.fail("joined-history", f"{entry} is not sealed for {name}'s present key")
            waits = (
                entry.author in keys
                and entry.cards[entry.author].fingerprint in keys[entry.author].held
            )
            if waits or not self._is_due(name, entry):
                continue
            if entry.message_id not in held:
                self.fail("joined-history", f"{name}'s history at {at} lacks {entry}")
            news = entry.author != name and entry not in self.oracle.questions
            if (
                news
                and entry.message_id not in self._shown[name]
                and name not in facts.rebuilt | facts.robbed
            ):
                self.fail("exactly-once", f"{name} never got {entry}")

    def _is_due(self, name: str, entry: Entry) -> bool:
        world = self.facts.world
        if name in self.facts.robbed and entry in self._deleted[name]:
            return False  # its thief may have taken it, and the router then deleted it
        if name in self.facts.robbed & self._forgetful:
            return False
        replaced = entry.cards[entry.author] in self.log.revoked
        ended = entry in self.oracle.questions and entry.restores < len(self.log.restores)
        if replaced and ended and self.log.revived:
            return False  # a backup has brought the request back after its key was retired
        kept = [each for each in self.log.identities(name) if each.card == entry.cards[name]]
        secret = world.all_secrets[name][self.log.identities(name).index(kept[0])]
        return (
            secret in (world.secrets[name], *world.former_secrets[name])
            and self.oracle.admits(name, entry)
            and all(each.message_id != entry.message_id for each in self.facts.may_forget[name])
        )
