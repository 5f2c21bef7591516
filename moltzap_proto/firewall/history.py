"""The recent messages that rules are shown, kept in memory for the conversations in use.

Every check gets its conversation's last 256 messages. Reading and decoding them each time would
cost more than all the rest of a message's way.
"""

from collections import OrderedDict, deque

from .. import codec
from ..addresses import agent_address, parse_address
from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..limits import MIB
from ..mailbox.joined import Found, read_joined
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import QueuedPost
from ..values import Candidate, Direction, Message
from .candidates import HISTORY

_PAGES = 4  # of 1 MiB, which bounds what a peer can make a check read
_MAX_KEPT = 16 * MIB  # of encoded messages, in all conversations together
_OVERHEAD = 4096  # what a conversation counts for beside its messages


class _Recent:
    """The end of the history at one address."""

    def __init__(self, members: tuple[str, ...], admitted: int) -> None:
        self.members = members
        self.participants = list(map(agent_address, members))
        self.admitted = admitted  # how many messages the whole conversation has
        self.last = 0, 0  # the stamp and the place of the latest
        self.messages: deque[Message] = deque()
        self.sizes: deque[int] = deque()
        self.size = _OVERHEAD

    def append(self, sequence: int, message: Message) -> None:
        self.last = message.sent_at, sequence
        self.messages.append(message)
        self.sizes.append(len(codec.encode(message)))
        self.size += self.sizes[-1]
        while len(self.messages) > HISTORY or self.size > _PAGES * MIB:
            self.messages.popleft()
            self.size -= self.sizes.popleft()


class Histories:
    """Gives each check its conversation's recent messages, from memory where it can."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._kept: OrderedDict[str, _Recent] = OrderedDict()  # the latest used comes last
        self._size = 0

    def blank_candidate(
        self, direction: Direction, address: str, before: QueuedPost | None = None
    ) -> Steps[Candidate]:
        """A candidate of ours with no text yet, and the history before the post `before`."""
        recent = self._take(address)
        if not recent or recent.admitted != (yield from self._count(recent.members)):
            recent = yield from self._read(address, None)
        self._keep(address, recent)
        if before and (before.message.sent_at, before.sequence) <= recent.last:  # released late
            recent = yield from self._read(address, before)
        me, time = agent_address(self._box.me), self._box.clock.time()
        participants, history = list(recent.participants), list(recent.messages)
        return Candidate(direction, "message", me, me, address, participants, "", time, history)

    def on_admitted(self, sequence: int, message: Message) -> None:
        """Follow a history as it grows. After a message out of order it is read afresh."""
        recent = self._take(message.address)
        if recent and (message.sent_at, sequence) > recent.last:
            recent.append(sequence, message)
            recent.admitted += 1
            self._keep(message.address, recent)

    def forget(self, address: str) -> None:
        """Some of an address's messages have been deleted, so no rule may be shown them."""
        self._take(address)

    def has_messages(self, address: str) -> Steps[bool]:
        """Whether the host may read anything at an address, and so knows the names in it."""
        return (yield from self._count(parse_address(address, self._box.me))) > 0

    def _count(self, members: tuple[str, ...]) -> Steps[int]:
        count = 0
        for id in (yield from self._box.conversations.at(members)):
            conversation = yield from self._box.conversations.find(id)
            count += conversation.activity.messages if conversation else 0
        return count

    def _read(self, address: str, before: QueuedPost | None) -> Steps[_Recent]:
        members = parse_address(address, self._box.me)
        spans = [
            (id, id + (number(before.sequence) if before and id == before.conversation else END))
            for id in (yield from self._box.conversations.at(members))
        ]
        found: list[Found] = []
        for _ in range(_PAGES):
            wanted = HISTORY - len(found)
            page, more = yield from read_joined(self._box.journal, spans, wanted, reverse=True)
            found += page
            if not more or len(found) == HISTORY:
                break
            for each in page:
                spans[each.source] = spans[each.source][0], each.key
        recent = _Recent(members, (yield from self._count(members)))
        for _, key, message in reversed(found):
            if not before or message.sent_at <= before.message.sent_at:
                recent.append(int.from_bytes(key[-8:]), message)
        return recent

    def _take(self, address: str) -> _Recent | None:
        recent = self._kept.pop(address, None)
        self._size -= recent.size if recent else 0
        return recent

    def _keep(self, address: str, recent: _Recent) -> None:
        if not recent.messages:
            return
        self._kept[address] = recent
        self._size += recent.size
        while self._size > _MAX_KEPT:
            self._take(next(iter(self._kept)))
