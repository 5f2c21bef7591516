"""A router that hides records from an agent, and says that they have expired."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import structs

from moltzap_proto.link import messages
from moltzap_proto.posts.record import BreakHead

from ..router_log import RouterLog
from ..world.faults import Fault
from ..world.world import World
from .marks import heads_of


class FalseGaps(Fault, frozen=True, tag="false-gaps"):
    """The router shows one agent a gap in the place of a share `rate` of the batches of its feed.

    If it `scrambles`, some of the heads that it gives for those gaps are false too.
    """

    agent: str
    rate: float = 0.25
    scrambles: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.rate <= 1:
            raise ValueError(f"FalseGaps: rate must be from 0 to 1, not {self.rate}")

    def inflict(self, world: World) -> Iterator[None]:
        link, name = world.link(self.agent), world.host(self.agent).name
        random, log = world.random_for(f"false gaps/{name}"), RouterLog(world)

        def scrambled(head: BreakHead) -> BreakHead:
            sequence = max(head.sequence + random.choice([-1, 0, 1]), 1)
            false = structs.replace(head, sequence=sequence, hash=random.randbytes(32))
            return false if self.scrambles and random.random() < 0.2 else head

        def rewrite(message: bytes) -> Sequence[bytes]:
            envelope = messages.decode_envelope(message)
            if envelope.method != "feed" or random.random() >= self.rate:
                return [message]
            feed = msgspec.json.decode(envelope.params, type=messages.Feed)
            if not feed.records:
                return [message]
            records = [each.record for each in log.feeds.get(name, [])[: feed.after]]
            heads, last = heads_of(records + feed.records), feed.records[-1]
            position = feed.after + len(feed.records)
            page = messages.Break(
                "gap", position, last.hash, last.stamp, heads=tuple(map(scrambled, heads))
            )
            return [messages.notification("break", page)]

        link.down.rewriters.append(rewrite)
        yield
        link.down.rewriters.remove(rewrite)
