"""Each conversation's chain of records, and the messages in it that the host may read.

A conversation is among a fixed set of cards, so a member's new key begins a new one. An address
names only the members, and can therefore have several conversations.
"""

from collections.abc import Iterable, Mapping, Sequence

from ..addresses import agent_address, format_address
from ..kernel.bounded import BoundedMap
from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..posts.body import Body
from ..posts.identity import Card, Fault, Identity, conversation_id
from ..posts.post import NO_HASH, Head, Post, Role
from ..posts.record import Record
from ..posts.window import Window
from ..schema.endpoint import (
    ACTIVITY,
    HEADS,
    LATE_MESSAGES,
    MEMBERS,
    MESSAGES,
    RECENT,
    RECORDS,
    STAMPS,
    Activity,
    Membership,
    post_key,
)
from ..schema.forgetting import TRACES
from ..schema.healing import ERA_SHIFT, ERAS, Era
from ..schema.keys import LATER_CONVERSATIONS
from ..values import Message
from .contacts import Contacts
from .problems import Problems
from .traces import Traces

_WINDOWS = 256


class Conversation:
    """One conversation as it is held in memory: its members, and the end of its chain.

    `identity` is ours here, which may be a former one, or None if we lack that card's secret.
    """

    __slots__ = (
        "activity",
        "address",
        "eras",
        "id",
        "identity",
        "later",
        "members",
        "mended",
        "trusted",
        "window",
    )

    def __init__(self, id: bytes, membership: Membership, head: Head, me: Identity) -> None:
        self.id = id
        self.members = membership.names
        self.trusted = membership.trusted
        self.address = format_address(self.members, me.name)
        self.later = {card.name: card for card in map(Card.stored, membership.cards)}
        self.identity = me.with_card(self.later.get(me.name, me.first.card))
        self.window = Window(head)
        self.activity = Activity()
        self.eras: list[Era] = []  # see `schema.healing`
        self.mended = False  # whether we may know posts of it that its chain does not have

    @property
    def begun(self) -> bool:
        """Whether it is stored, which it is from its first record on."""
        return bool(self.window.head.sequence or self.eras)

    def place(self, sequence: int, era: int | None = None) -> int:
        """Where the record with this number is kept, in the chain as it is now or was in `era`."""
        era = len(self.eras) if era is None else era
        while era and sequence <= self.eras[era - 1].held:
            era -= 1
        return era << ERA_SHIFT | sequence

    def taken_after(self, sequence: int) -> int:
        """How many of the chain's records after this one have come to us, and were not missed."""
        taken, end = 0, self.window.head.sequence
        for era in reversed(self.eras):
            taken += max(end - max(era.after.sequence, sequence), 0)
            end = min(end, era.held)
        return taken + max(end - sequence, 0)

    def message(self, record: Record, post: Post, body: Body) -> Message:
        """A post of this conversation as the host sees it. For a resent one, give its first."""
        direct = len(self.members) == 2
        return Message(
            "direct" if direct else "group",
            post.formatted_id,
            self.address,
            agent_address(post.author),
            body.content,
            record.stamp,
            None if direct else [agent_address(name) for name in self.members],
            reply_to=body.reply_to,
            metadata=body.metadata,
        )


class Conversations:
    """Finds and extends conversations, and keeps the recently used ones in memory.

    Do not keep a `Conversation` across a wait: it may be evicted meanwhile, and go stale.
    """

    def __init__(
        self, journal: Journal, contacts: Contacts, problems: Problems, me: Identity
    ) -> None:
        self._journal = journal
        self._contacts = contacts
        self._problems = problems
        self._me = me
        self._active: BoundedMap[bytes, Conversation] = BoundedMap(_WINDOWS)
        self.traces = Traces(journal)
        self.serial = 0  # of the latest message admitted

    def load(self) -> Steps[None]:
        rows, _ = yield from self._journal.scan(RECENT, limit=1, reverse=True)
        self.serial = int.from_bytes(rows[0][0]) if rows else 0

    def find(self, id: bytes) -> Steps[Conversation | None]:
        conversation = self._active.get(id)
        if conversation is None and (membership := (yield from self._journal.get(MEMBERS, id))):
            head = yield from self._journal.require(HEADS, id)
            conversation = yield from self._activate(id, membership, head)
            conversation.activity = yield from self.activity(id)
        return conversation

    def among(self, cards: Mapping[str, Card]) -> Steps[Conversation]:
        """The conversation of these members, in ASCII order. It may have no record yet."""
        id = conversation_id(cards.values())
        if conversation := (yield from self.find(id)):
            return conversation
        later = yield from self._later(cards.values())
        return (yield from self._activate(id, Membership(tuple(cards), True, later), Head()))

    def at(self, members: Iterable[str]) -> Steps[list[bytes]]:
        """The ids of an address's conversations, oldest first, or none if a member is unknown.

        The first is that of the members' first cards. It may have no record, but it never changes.
        """
        cards = []
        for name in members:
            if (card := (yield from self._contacts.first(name))) is None:
                return []
            cards.append(card)
        first = conversation_id(cards)
        if not (self._contacts.any_changed or self._me.former):
            return [first]
        return [first, *((yield from self._journal.get(LATER_CONVERSATIONS, first)) or ())]

    def card(self, conversation: Conversation, member: str) -> Steps[Card]:
        """A member's card in this conversation, which need not be the one that is pinned now."""
        return conversation.later.get(member) or (yield from self._contacts.require_first(member))

    def cards(self, conversation: Conversation) -> Steps[dict[str, Card]]:
        cards = {}
        for member in conversation.members:
            cards[member] = yield from self.card(conversation, member)
        return cards

    def introduce(self, id: bytes, cards: Sequence[Card]) -> Steps[Conversation]:
        """Store who is in a conversation, and pin the cards of those whom we meet here first."""
        names, trusted = tuple(card.name for card in cards), True
        for card in cards:
            try:
                yield from self._contacts.meet(card.encoded)
                yield from self._note_if_unknown(card)
            except Fault as fault:
                trusted = False
                self._problems.report(fault.kind, fault.detail)
        membership = Membership(names, trusted, (yield from self._later(cards)) if trusted else ())
        if membership.cards and id not in (ids := (yield from self.at(names))):
            self._journal.put(LATER_CONVERSATIONS, ids[0], [*ids[1:], id])
        self._journal.put(MEMBERS, id, membership)
        self._journal.put(HEADS, id, Head())
        return (yield from self._activate(id, membership, Head()))

    def _note_if_unknown(self, card: Card) -> Steps[None]:
        """Report a card that is not pinned, unless the router has announced it as it should."""
        contacts = self._contacts
        if card == (yield from contacts.first(card.name)) or contacts.is_own(card):
            return
        state = yield from contacts.state(card)
        contacts.set_state(card, state)
        announced = (
            state.revoked or state.retired or card == (yield from contacts.offered(card.name))
        )
        if card.name == self._me.name or contacts.behind:
            return  # its posts are reported, or held
        if not (announced or card == (yield from contacts.pinned(card.name))):
            detail = f"the router shows another key for {card.name}; the pinned one stays"
            self._problems.report("card-changed", detail)

    def _later(self, cards: Iterable[Card]) -> Steps[tuple[bytes, ...]]:
        """Those of these cards that are not the first that was pinned for their name."""
        later = []
        for card in cards:
            if card != (yield from self._contacts.first(card.name)):
                later.append(card.encoded)
        return tuple(later)

    def extend(self, conversation: Conversation, record: Record, genuine: Post | None) -> None:
        """Store the next record. Even a bad post stays in the chain, but it is not `genuine`."""
        head = Head(record.sequence, record.hash)
        conversation.window.extend(head, genuine.id if genuine else None)
        self._journal.put(HEADS, conversation.id, head)
        place = conversation.place(record.sequence)
        self._journal.put(RECORDS, conversation.id + number(place), record)
        if genuine:
            key = post_key(conversation.id, genuine.seen, genuine.id)
            self._journal.put(STAMPS, key, record.stamp)

    def begin_era(self, conversation: Conversation, head: Head, held: int) -> None:
        """Go on from the head that a break gives. Up to `held`, its chain is the one we have."""
        conversation.eras.append(Era(head, held, conversation.window.head))
        conversation.window, conversation.mended = Window(head), True
        self._journal.put(ERAS, conversation.id, conversation.eras)
        self._journal.put(HEADS, conversation.id, head)

    def note_unread(self, post: Post) -> None:
        """A message that was not sealed for our key may still be sent again for it."""
        if post.role is Role.MESSAGE and post.author != self._me.name:
            self._journal.delete(STAMPS, post_key(post.conversation, post.seen, post.id))

    def note_resent(self, first: Post, stamp: int) -> Steps[bool]:
        """Count a message's first post as certified. False means that it has been before."""
        id = first.conversation
        key = post_key(id, first.seen, first.id)
        if (yield from self.stamp_of(key)) is not None:
            return False
        self._journal.put(STAMPS, key, stamp)
        if (yield from self._journal.get(ERAS, id)) is None:
            self._journal.keep(ERAS, id, [])
        if conversation := self._active.get(id):
            conversation.mended = True
        return True

    def is_replay(self, conversation: Conversation, post: Post) -> Steps[bool]:
        """Whether this post has been certified before. Raises a `Fault` if it is too old to tell.

        An earlier copy must lie after the record that the post has `seen`. If the window reaches
        back that far, memory can answer, and otherwise the store does. That does not hold for a
        post that a restore has lost, or that we know only from the post that sent it again.
        """
        window, seen = conversation.window, post.seen
        if window.hash_at(seen.sequence) == seen.hash and not conversation.mended:
            return post.id in window
        if (yield from self.stamp_of(post_key(conversation.id, seen, post.id))) is not None:
            return True
        # A peer's answer or close must count for every member or for none. If it is a replay of
        # one that is forgotten, its operation is long over, and it does no harm.
        if post.role is Role.MESSAGE or post.author == self._me.name:
            return (yield from self.traces.has_dropped(post, conversation.eras))
        return False

    def agrees(self, conversation: Conversation, seen: Head) -> Steps[bool | None]:
        """Whether `seen` is a point in our own history, or None if we lack that record."""
        if hash := conversation.window.hash_at(seen.sequence):
            return hash == seen.hash
        if not 0 < seen.sequence <= conversation.window.head.sequence:
            return seen == Head()
        hash = yield from self.hash_at(conversation, seen.sequence)
        if hash is not None:
            return hash == seen.hash
        # A restore may have gone back to a record that we missed, and so have told us its hash.
        for era in reversed(conversation.eras):
            if era.after.sequence == seen.sequence:
                return era.after == seen
            if era.held < seen.sequence:
                break
        return None

    def hash_at(
        self, conversation: Conversation, sequence: int, era: int | None = None
    ) -> Steps[bytes | None]:
        """The hash of a record in the chain as it is now or was in `era`, if we have it."""
        if not sequence:
            return NO_HASH
        place = conversation.place(sequence, era)
        if (era := place >> ERA_SHIFT) and conversation.eras[era - 1].after.sequence == sequence:
            return conversation.eras[era - 1].after.hash
        key = conversation.id + number(place)
        if record := (yield from self._journal.get(RECORDS, key)):
            return record.hash
        trace = yield from self._journal.get(TRACES, key)
        return trace.hash if trace else None

    def record(self, id: bytes, sequence: int) -> Steps[Record]:
        """A record that has come since the conversation's last break."""
        conversation = yield from self.find(id)
        assert conversation
        return (
            yield from self._journal.require(RECORDS, id + number(conversation.place(sequence)))
        )

    def stamp_of(self, key: bytes) -> Steps[int | None]:
        """When the post with this `post_key` was stamped, or None if it is not certified."""
        return self._journal.get(STAMPS, key)

    def admit(self, conversation: Conversation, place: int, message: Message) -> None:
        """Let the host read a message."""
        id, was = conversation.id, conversation.activity
        self.serial += 1
        conversation.activity = Activity(self.serial, was.messages + 1)
        self._journal.put(MESSAGES, id + number(place), message)
        if place < len(conversation.eras) << ERA_SHIFT | conversation.window.head.sequence:
            self._journal.put(LATE_MESSAGES, id + number(conversation.activity.messages), place)
        self._journal.put(ACTIVITY, id, conversation.activity)
        self._journal.put(RECENT, number(self.serial), id)
        if was.serial:
            self._journal.delete(RECENT, number(was.serial))

    def activity(self, id: bytes) -> Steps[Activity]:
        return (yield from self._journal.get(ACTIVITY, id)) or Activity()

    def _activate(self, id: bytes, membership: Membership, head: Head) -> Steps[Conversation]:
        conversation = Conversation(id, membership, head, self._me)
        if (eras := (yield from self._journal.get(ERAS, id))) is not None:
            conversation.eras, conversation.mended = eras, True
        self._active.put(id, conversation)
        return conversation
