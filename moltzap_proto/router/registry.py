"""What the router knows about its agents: who is who, who may post where, and what each reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice, product

from ..contract import Committed, Load, Loaded, Scan, Transact
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..limits import MAX_PAGE
from ..link.messages import AgentNames, Refusal
from ..posts.identity import Card, Fault, conversation_id
from ..posts.post import Post, parse_post
from ..posts.statement import Statement
from ..schema.keys import REVOKED, RevokedKeys
from ..schema.router import CARDS, LAST_LOGINS, LOGINS, MEMBERS, NO_SERIAL, STATEMENTS, LastLogin
from .invites import ShownInvite
from .log import Checked, RegisterName, read

_PAGE = 1000
_MAX_GUESSES = 1024  # at the cards that a conversation's first post was sealed for


def last_link_version(found: Mapping[bytes, bytes], name: bytes) -> int:
    """The version of an agent's latest login, from its rows in `LAST_LOGINS` and `LOGINS`."""
    last = read(found, LAST_LOGINS, name, LastLogin())
    at_an_old_router = read(found, LOGINS, name, NO_SERIAL) > last.serial
    return 1 if at_an_old_router else last.version


class Registry:
    """Looks agents up in the store. Memberships never change and cards rarely, so both are cached.

    A cached card may have been replaced a moment ago, so nothing is let in on the cache's word.
    """

    def __init__(self, syncs: bool) -> None:
        self._syncs = syncs
        self._cards: BoundedMap[str, Card] = BoundedMap(16_384)
        self._members: BoundedMap[bytes, Mapping[str, Card]] = BoundedMap(4096)

    def forget(self) -> None:
        """Empty the caches, for a store that has gone back and may lack what they hold."""
        self._cards.clear()
        self._members.clear()

    def claim(
        self, card: Card, capabilities: Statement | None, invite: ShownInvite | None
    ) -> Steps[bool]:
        """Register a name. False means that it belongs to another card."""
        committed: Committed = yield Transact(RegisterName(card, capabilities, invite), self._syncs)
        if isinstance(committed.result, Refusal):
            raise committed.result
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

    def keys_of(self, names: Sequence[str]) -> Steps[dict[str, tuple[Card, RevokedKeys]]]:
        """Each registered name's card and revoked keys, fresh from the store."""
        keys = [name.encode() for name in names]
        loaded: Loaded = yield Load(
            [each.prefix + key for key in keys for each in (CARDS, REVOKED)]
        )
        found, keys_of = dict(loaded.rows), {}
        for name, key in zip(names, keys, strict=True):
            if encoded := read(found, CARDS, key, b""):
                self._cards.put(name, card := Card.stored(encoded))
                keys_of[name] = card, read(found, REVOKED, key, RevokedKeys())
        return keys_of

    def names(self, after: str) -> Steps[AgentNames]:
        start = CARDS.prefix + after.encode() + b"\0"
        loaded: Loaded = yield Scan(start, CARDS.prefix + END, _PAGE + 1, MAX_PAGE)
        names = [key.removeprefix(CARDS.prefix).decode() for key, _ in loaded.rows]
        return AgentNames(names[:_PAGE], more=len(names) > _PAGE)

    def capabilities(self, names: Sequence[str]) -> Steps[list[Statement]]:
        """The statements of those agents whose latest login was one that stands behind it."""
        table, keys = STATEMENTS["capabilities"], [name.encode() for name in dict.fromkeys(names)]
        loaded: Loaded = yield Load(
            [each.prefix + key for key in keys for each in (table, LAST_LOGINS, LOGINS)]
        )
        found = dict(loaded.rows)
        return [
            table.decode(found[table.prefix + key])
            for key in keys
            if table.prefix + key in found and last_link_version(found, key) >= 2
        ]

    def check(self, encoded: bytes, author: Card, version: int) -> Steps[Checked]:
        """Raise a `Fault` unless this is `author`'s post, in a conversation that it belongs to."""
        post = parse_post(encoded)
        if post.author != author.name:
            raise Fault("post-unverified", f"its author is not {author.name}")
        post.verify(author)
        members = self._members.get(post.conversation) or (yield from self._find_members(post))
        if members.get(post.author) != author or not post.wraps.keys() <= members.keys():
            raise Fault("membership-invalid", "its author or a reader is not a member")
        return Checked(post, members, version)

    def _find_members(self, post: Post) -> Steps[Mapping[str, Card]]:
        """A conversation's first post has every member as a reader, which its id proves."""
        loaded: Loaded = yield Load([MEMBERS.prefix + post.conversation])
        if loaded.rows:
            names = [Card.stored(card).name for card in MEMBERS.decode(loaded.rows[0][1])]
        else:
            names = list(post.wraps)
        members = yield from self.cards(names)
        if len(members) >= 2 and conversation_id(members.values()) != post.conversation:
            if loaded.rows and len(members) == len(names):
                stored = map(Card.stored, MEMBERS.decode(loaded.rows[0][1]))
                members = dict(zip(names, stored, strict=True))
            else:
                guesses = islice(_guesses((yield from self.keys_of(names))), _MAX_GUESSES)
                fitting = (
                    each for each in guesses if conversation_id(each.values()) == post.conversation
                )
                members = next(fitting, {})
        if len(members) < 2:
            raise Fault("membership-invalid", "its conversation is not one of registered agents")
        self._members.put(post.conversation, members)
        return members


def _guesses(keys: Mapping[str, tuple[Card, RevokedKeys]]) -> Iterator[dict[str, Card]]:
    """The sets of cards that an author may hold for these names, the more up to date first.

    It goes on using a member's former card until its owner trusts the new one, and an agent of the
    first release does so for ever.
    """
    present = {name: card for name, (card, _) in keys.items()}
    former = [
        cards
        for card, revoked in keys.values()
        if (
            cards := [Card.stored(each) for each in reversed(revoked.cards) if each != card.encoded]
        )
    ]
    for count in range(len(former) + 1):
        for outdated in combinations(former, count):
            for chosen in product(*outdated):
                yield present | {card.name: card for card in chosen}
