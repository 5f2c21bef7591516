"""Who is who, and who may post where. Cards and memberships never change, so they are cached."""

from collections.abc import Iterable, Mapping

from ..contract import Committed, Load, Loaded, Scan, Transact
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..limits import MAX_PAGE
from ..link.messages import Agents
from ..posts.identity import Card, Fault, conversation_id
from ..posts.post import Post, parse_post
from ..schema.router import CARDS, MEMBERS
from .log import Checked, RegisterName

_PAGE = 1000


class Directory:
    def __init__(self, syncs: bool) -> None:
        self._syncs = syncs
        self._cards: BoundedMap[str, Card] = BoundedMap(16_384)
        self._members: BoundedMap[bytes, Mapping[str, Card]] = BoundedMap(4096)

    def claim(self, card: Card) -> Steps[bool]:
        committed: Committed = yield Transact(RegisterName(card), self._syncs)
        return bool(committed.result)

    def cards(self, names: Iterable[str]) -> Steps[dict[str, Card]]:
        """The cards of those names that are registered, in the order given."""
        cards = {name: self._cards.get(name) for name in names}
        if keys := [CARDS.prefix + name.encode() for name, card in cards.items() if not card]:
            loaded: Loaded = yield Load(keys)
            for _, data in loaded.rows:
                card = Card.stored(CARDS.decode(data))
                cards[card.name] = card
                self._cards.put(card.name, card)
        return {name: card for name, card in cards.items() if card}

    def names(self, after: str) -> Steps[Agents]:
        start = CARDS.prefix + after.encode() + b"\0"
        loaded: Loaded = yield Scan(start, CARDS.prefix + END, _PAGE + 1, MAX_PAGE)
        names = [key.removeprefix(CARDS.prefix).decode() for key, _ in loaded.rows]
        return Agents(names[:_PAGE], more=len(names) > _PAGE)

    def check(self, encoded: bytes, author: Card) -> Steps[Checked]:
        post = parse_post(encoded)
        if post.author != author.name:
            raise Fault("post-unverified", f"its author is not {author.name}")
        post.verify(author)
        members = self._members.get(post.conversation) or (yield from self._find_members(post))
        if post.author not in members or not post.wraps.keys() <= members.keys():
            raise Fault("membership-invalid", "its author or a reader is not a member")
        return Checked(post, members)

    def _find_members(self, post: Post) -> Steps[Mapping[str, Card]]:
        """A conversation's first post has every member as a reader, which its id proves."""
        loaded: Loaded = yield Load([MEMBERS.prefix + post.conversation])
        if loaded.rows:
            names = [Card.stored(card).name for card in MEMBERS.decode(loaded.rows[0][1])]
        else:
            names = list(post.wraps)
        members = yield from self.cards(names)
        if len(members) < 2 or conversation_id(members.values()) != post.conversation:
            raise Fault("membership-invalid", "its conversation is not one of registered agents")
        self._members.put(post.conversation, members)
        return members
