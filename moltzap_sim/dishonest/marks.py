"""A router that abuses the marks of restores: it makes one up, or hides a real one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args

import msgspec
from msgspec import structs

from moltzap_proto.link import messages
from moltzap_proto.posts.post import NO_HASH
from moltzap_proto.posts.record import BreakHead, Record
from moltzap_proto.router.log import read
from moltzap_proto.schema.restores import RESTORES

from ..router_log import RouterLog
from ..world.faults import Fault
from ..world.world import World

Trick = Literal["invent", "scramble", "hide"]
_CHANCE = 0.3  # that a batch of the feed is followed by a mark
_MOST = 3


def heads_of(records: Iterable[Record]) -> tuple[BreakHead, ...]:
    """What a break lists for a feed that has these records."""
    cards: dict[bytes, list[bytes]] = {}
    last: dict[bytes, Record] = {}
    for record in records:
        cards.setdefault(record.conversation, record.cards or [])
        last[record.conversation] = record
    return tuple(BreakHead(id, last[id].sequence, last[id].hash, cards[id]) for id in sorted(last))


class _MarkForger:
    """Rewrites one agent's link, so that the agent and the real router each hear what suits."""

    def __init__(self, world: World, name: str, trick: Trick) -> None:
        self._world = world
        self._name = name
        self._trick = trick
        self._random = world.random_for(f"false marks/{name}")
        self._log = RouterLog(world)
        self._invented: list[bytes] = []
        self._marks: tuple[bytes, ...] = ()  # as the agent has them

    def rewrite_up(self, message: bytes) -> Sequence[bytes]:
        envelope = messages.decode_envelope(message)
        if envelope.method != "hello" or not isinstance(envelope.id, int):
            return [message]
        hello = msgspec.json.decode(envelope.params, type=messages.Hello)
        self._marks = hello.marks
        marks = tuple(id for id in hello.marks if id not in self._invented)
        if self._trick == "hide":
            stored = read(self._world.router.disk.rows, RESTORES, b"", [])
            marks = tuple(restore.id for restore in stored)
        return [messages.request(envelope.id, "hello", structs.replace(hello, marks=marks))]

    def rewrite_down(self, message: bytes) -> Sequence[bytes]:
        envelope, random = messages.decode_envelope(message), self._random
        if envelope.method != "feed" or self._trick == "hide" or len(self._invented) == _MOST:
            return [message]
        if random.random() >= _CHANCE and self._invented:
            return [message]
        feed = msgspec.json.decode(envelope.params, type=messages.Feed)
        records = [each.record for each in self._log.feeds.get(self._name, [])[: feed.after]]
        records += feed.records
        position = random.randint(max(len(records) - 8, 0), len(records))
        page = self._mark(records[:position])
        again = messages.Feed(position, records[position:])
        return [message, messages.notification("break", page), messages.notification("feed", again)]

    def _mark(self, records: list[Record]) -> messages.Break:
        """A mark for a backup that ends with these records."""
        random, heads = self._random, heads_of(records)
        id, previous = random.randbytes(16), b"".join(self._marks[-1:])
        self._invented.append(id)
        self._marks += (id,)
        if self._trick == "scramble":
            heads = tuple(filter(None, map(self._scrambled, heads)))
            previous = random.choice([previous, previous, b"", id])
        hash, stamp = (records[-1].hash, records[-1].stamp) if records else (NO_HASH, 0)
        time = self._log.time()
        return messages.Break("restore", len(records), hash, stamp, id, previous, time, heads=heads)

    def _scrambled(self, head: BreakHead) -> BreakHead | None:
        random = self._random
        return random.choice(
            [
                head,
                None,
                structs.replace(head, hash=random.randbytes(32)),
                structs.replace(head, sequence=head.sequence + random.choice([1, 2**40])),
                structs.replace(head, conversation=random.randbytes(32)),
            ]
        )


class FalseMarks(Fault, frozen=True, tag="false-marks"):
    """The router lies to one agent about restores.

    To `invent` is to show a few marks for restores that never were, and then the records again. To
    `scramble` is the same with false heads. To `hide` is to show no real mark.
    """

    agent: str
    trick: Trick = "invent"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trick not in get_args(Trick):
            raise ValueError(f"FalseMarks: trick must be one of {', '.join(get_args(Trick))}")

    def inflict(self, world: World) -> Iterator[None]:
        link, name = world.link(self.agent), world.host(self.agent).name
        forger = _MarkForger(world, name, self.trick)
        link.down.rewriters.append(forger.rewrite_down)
        link.up.rewriters.append(forger.rewrite_up)
        yield
        link.down.rewriters.remove(forger.rewrite_down)
        link.up.rewriters.remove(forger.rewrite_up)
