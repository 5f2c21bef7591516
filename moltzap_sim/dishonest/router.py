"""A router that shows one agent a feed of its own making, with a hash chain to match."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import msgspec
from msgspec import structs
from nacl import bindings as sodium

from moltzap_proto import TextPart, codec
from moltzap_proto.link import messages
from moltzap_proto.posts.body import Body
from moltzap_proto.posts.identity import SIGNATURE_SIZE, Identity, conversation_id
from moltzap_proto.posts.post import NO_HASH, Draft, Head, post_id, seal
from moltzap_proto.posts.record import Record, next_head
from moltzap_proto.schema.router import FEEDS, feed_key

from ..router_log import Entry, RouterLog
from ..world.faults import Fault
from ..world.world import World
from .marks import heads_of


class ForgedFeed:
    """The feed that a dishonest router shows one agent, made by rewriting that agent's link.

    Each trick gets a real record, and shows the agent whatever it likes in its place. What has been
    shown is kept, so that the story stays the same when the agent reconnects.
    """

    def __init__(self, world: World, name: str, tricks: Sequence[str], rate: float) -> None:
        self._name = name
        self._tricks = [self.TRICKS[trick] for trick in tricks]
        self._rate = rate
        self._random = world.random_for(f"lying router/{name}")
        self._log = RouterLog(world)
        self._real: list[Entry] = []
        self._shown: list[Record] = []
        self._ends = [0]  # the position shown, for each real position
        self._heads: dict[bytes, Head] = {}
        self._withheld: list[Entry] = []
        self._appends: dict[int, list[bytes]] = {}  # the posts of each call that awaits its reply
        self._answered: set[int] = set()  # the calls to which we have made up a reply
        self._replies: list[bytes] = []  # those replies, until they go out ahead of the feed
        while row := world.router.disk.rows.get(feed_key(name, len(self._ends))):
            self._take(self._log.by_id[FEEDS.decode(row).post_id], ForgedFeed._pass_on)

    def rewrite_down(self, message: bytes) -> Sequence[bytes]:
        envelope = messages.decode_envelope(message)
        if envelope.method == "break":
            return self._retell(msgspec.json.decode(envelope.params, type=messages.Break))
        if envelope.method != "feed":
            if isinstance(envelope.id, int):
                self._appends.pop(envelope.id, None)
            return [] if envelope.id in self._answered else [message]
        feed = msgspec.json.decode(envelope.params, type=messages.Feed)
        self._follow_log(feed.after)
        for record in feed.records[len(self._real) - feed.after :]:
            lying = self._random.random() < self._rate
            trick = self._random.choice(self._tricks) if lying else ForgedFeed._pass_on
            self._take(next(e for e in reversed(self._log.entries) if e.record == record), trick)
        start, stop = self._ends[feed.after], self._ends[feed.after + len(feed.records)]
        replies, self._replies = self._replies, []
        shown = messages.Feed(start, self._shown[start:stop])
        return [*replies, messages.notification("feed", shown)]

    def rewrite_up(self, message: bytes) -> Sequence[bytes]:
        envelope = messages.decode_envelope(message)
        if envelope.method == "append" and isinstance(envelope.id, int):
            append = msgspec.json.decode(envelope.params, type=messages.Append)
            self._appends[envelope.id] = append.posts
        if envelope.method != "hello" or not isinstance(envelope.id, int):
            return [message]
        self._appends, self._answered = {}, set()  # a new connection numbers its calls afresh
        hello = msgspec.json.decode(envelope.params, type=messages.Hello)
        # After a restore, the agent may still hold the end of a story that we have given up.
        told = [record.hash for record in self._shown[hello.position - 1 : hello.position]]
        if hello.position in self._ends and (not hello.position or told == [hello.hash]):
            position = self._ends.index(hello.position)
            hash = self._real[position - 1].record.hash if position else NO_HASH
            hello = structs.replace(hello, position=position, hash=hash)
        return [messages.request(envelope.id, "hello", hello)]

    def _retell(self, page: messages.Break) -> Sequence[bytes]:
        """A real break, with the position and the heads that the story has at that point."""
        if page.more:
            return []
        self._follow_log(page.position)
        shown = self._shown[: self._ends[page.position]]
        hash, stamp = (shown[-1].hash, shown[-1].stamp) if shown else (NO_HASH, 0)
        page = structs.replace(
            page, position=len(shown), hash=hash, stamp=stamp, after=b"", heads=heads_of(shown)
        )
        return [messages.notification("break", page)]

    def _follow_log(self, position: int) -> None:
        """Give up what a restore has lost, and bring the story up to this real position."""
        kept = sum(not entry.is_lost for entry in self._real)
        if kept < len(self._real):
            del self._real[kept:], self._ends[kept + 1 :], self._shown[self._ends[-1] :]
            self._withheld = []
            self._heads = {r.conversation: Head(r.sequence, r.hash) for r in self._shown}
        for entry in self._log.feeds.get(self._name, [])[len(self._real) : position]:
            self._take(entry, ForgedFeed._pass_on)

    def replay(self, entry: Entry) -> None:
        """An earlier post once more, as a new record, or one that a restore has lost."""
        lost = [e for e in self._log.entries if e.members == entry.members and e.is_lost]
        if lost and self._random.random() < 0.5:
            self._show(entry, self._random.choice(lost).record.post, entry.stamp)
        self._pass_on(entry)
        old = self._random.choice([self._real[0], self._random.choice(lost or self._real)])
        self._show(old, old.record.post, entry.stamp)

    def reorder(self, entry: Entry) -> None:
        """A post only after the next one."""
        self._withheld.append(entry)

    def drop(self, entry: Entry) -> None:
        """Nothing."""

    def fork(self, entry: Entry) -> None:
        """The post under another stamp, and so a history that no other member has."""
        self._show(entry, entry.record.post, entry.stamp + 1)

    def forge(self, entry: Entry) -> None:
        """A damaged post, or one whose body a colluding reader has replaced, and the real one."""
        post, forged = entry.post, bytearray(entry.record.post)
        if entry.key and self._random.random() < 0.5:
            header = post.encoded[SIGNATURE_SIZE : post.body_at]
            forged[post.body_at :] = sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(
                _LIE, header, post.nonce, entry.key
            )
        else:
            anywhere = self._random.randrange(len(forged))
            forged[self._random.choice([0, SIGNATURE_SIZE, anywhere])] ^= 4
        self._show(entry, bytes(forged), entry.stamp)
        self._pass_on(entry)

    def transplant(self, entry: Entry) -> None:
        """A post of some other conversation in this one."""
        self._pass_on(entry)
        self._show(entry, self._random.choice(self._log.entries).record.post, entry.stamp)

    def impersonate(self, entry: Entry) -> None:
        """A conversation with someone who has a known peer's name and the router's key."""
        self._pass_on(entry)
        peer = next(name for name in entry.members if name != self._name)
        impostor = Identity(peer, self._random.randbytes(32))
        cards = sorted([impostor.card, self._log.identity(self._name).card], key=lambda c: c.name)
        draft = Draft(conversation_id(cards), Head(), cards, _LIE)
        post = seal(draft, impostor, self._random.randbytes).encoded
        self._chain(draft.conversation, post, entry.stamp, [card.encoded for card in cards])

    def break_chain(self, entry: Entry) -> None:
        """A record whose hash is wrong."""
        self._pass_on(entry)
        self._shown[-1] = structs.replace(self._shown[-1], hash=self._random.randbytes(32))

    def backdate(self, entry: Entry) -> None:
        """A record that is stamped before the one that it follows, with a hash to match."""
        previous = self._heads.get(entry.record.conversation, Head())
        self._pass_on(entry)
        record, stamp = self._shown[-1], entry.stamp - 86_400_000
        head = self._heads[record.conversation] = next_head(previous, stamp, entry.post.id)
        self._shown[-1] = structs.replace(record, stamp=stamp, hash=head.hash)

    def reject(self, entry: Entry) -> None:
        """Word that the agent's own post has been rejected, and then the post after all."""
        self._pass_on(entry)
        for call, posts in list(self._appends.items()):
            if entry.record.post in posts:
                rejection = messages.Rejection(posts.index(entry.record.post), "membership-invalid")
                self._replies.append(messages.reply(call, messages.Appended((rejection,))))
                self._answered.add(call)
                del self._appends[call]

    TRICKS: ClassVar[dict[str, Callable[["ForgedFeed", Entry], None]]] = {
        trick.__name__.replace("_", "-"): trick
        for trick in (
            replay,
            reorder,
            drop,
            fork,
            forge,
            transplant,
            impersonate,
            break_chain,
            backdate,
            reject,
        )
    }

    def _take(self, entry: Entry, trick: Callable[["ForgedFeed", Entry], None]) -> None:
        withheld, self._withheld = self._withheld, []
        self._real.append(entry)
        trick(self, entry)
        for earlier in withheld:
            self._pass_on(earlier)
        self._ends.append(len(self._shown))

    def _pass_on(self, entry: Entry) -> None:
        self._show(entry, entry.record.post, entry.stamp)

    def _show(self, place: Entry, post: bytes, stamp: int) -> None:
        while place.previous:  # the log itself may have lost the conversation to a restore
            place = place.previous
        self._chain(place.record.conversation, post, stamp, place.record.cards)

    def _chain(
        self, conversation: bytes, post: bytes, stamp: int, cards: list[bytes] | None
    ) -> None:
        stamp = max(stamp, self._shown[-1].stamp) if self._shown else stamp
        head = next_head(self._heads.get(conversation, Head()), stamp, post_id(post))
        self._heads[conversation] = head
        cards = cards if head.sequence == 1 else None
        self._shown.append(Record(conversation, head.sequence, stamp, head.hash, post, cards))


_LIE = codec.encode(Body([TextPart("the router wrote this")]))


class DishonestRouter(Fault, frozen=True, tag="dishonest-router"):
    """The router plays one of `tricks` on a share `rate` of the records in an agent's feed.

    The tricks are `replay`, `reorder`, `drop`, `fork`, `forge`, `transplant`, `impersonate`,
    `backdate`, `break-chain` and `reject`. The harm does not heal: an agent who has been lied
    to holds another history.
    """

    agent: str
    tricks: Sequence[str] = tuple(ForgedFeed.TRICKS)
    rate: float = 0.25

    feed: ClassVar[type[ForgedFeed]] = ForgedFeed

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tricks or any(trick not in self.feed.TRICKS for trick in self.tricks):
            raise ValueError(f"tricks must be a list of some of {', '.join(self.feed.TRICKS)}")
        if not 0 <= self.rate <= 1:
            raise ValueError(f"DishonestRouter: rate must be from 0 to 1, not {self.rate}")

    def inflict(self, world: World) -> Iterator[None]:
        link = world.link(self.agent)
        if any(
            isinstance(getattr(each, "__self__", None), ForgedFeed) for each in link.down.rewriters
        ):
            raise ValueError(f"the router already lies to {self.agent}; give one fault all tricks")
        feed = self.feed(world, world.host(self.agent).name, self.tricks, self.rate)
        link.down.rewriters.append(feed.rewrite_down)
        link.up.rewriters.append(feed.rewrite_up)
        yield
        link.down.rewriters.remove(feed.rewrite_down)
        link.up.rewriters.remove(feed.rewrite_up)
