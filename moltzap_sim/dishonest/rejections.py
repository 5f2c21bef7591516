"""A fault that makes the real router reject some of an agent's posts."""

from collections.abc import Iterator, Sequence

import msgspec

from moltzap_proto.link import messages
from moltzap_proto.posts.post import post_id
from moltzap_proto.schema.router import RECORDS

from ..world.plan import Fault, among
from ..world.world import World


class RejectedPosts(Fault, frozen=True, tag="rejected-posts"):
    """A share `rate` of an agent's posts reach the router with a wrong signature.

    So does every post that is sent again although the router already holds it. An honest router
    rejects the first kind, and must not reject the second.
    """

    agent: str
    rate: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.rate <= 1:
            raise ValueError(f"RejectedPosts: rate must be from 0 to 1, not {self.rate}")

    def inflict(self, world: World) -> Iterator[None]:
        def spoil(post: bytes) -> bytes:
            id = post_id(post)  # which does not cover the signature
            held = RECORDS.prefix + id in world.router.disk.rows
            # The id is as good as random, and gives each copy of a post the same fate.
            return bytes(8) + post[8:] if held or id[0] < self.rate * 256 else post

        def rewrite(message: bytes) -> Sequence[bytes]:
            envelope = messages.decode_envelope(message)
            if envelope.method != "append" or not isinstance(envelope.id, int):
                return [message]
            append = msgspec.json.decode(envelope.params, type=messages.Append)
            spoilt = msgspec.structs.replace(append, posts=[*map(spoil, append.posts)])
            return [messages.request(envelope.id, "append", spoilt)]

        return among(rewrite, world.link(self.agent).up.rewriters)
