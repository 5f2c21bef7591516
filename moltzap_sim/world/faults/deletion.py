"""A router that deletes old posts, which leaves gaps in the feeds of those who were away."""

from collections.abc import Iterator, Sequence

from ..plan import Fault
from ..world import ROUTER, World


class Deletion(Fault, frozen=True, tag="deletion"):
    """The routers are restarted with `retain` and `expire`, in seconds, and at the end without.

    For as long, they may also have a `quota` of bytes for each agent.
    """

    retain: float | None = None
    expire: float | None = None
    quota: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= (self.retain or self.expire or 0) <= (self.expire or self.retain or 0):
            raise ValueError("Deletion: give retain, expire or both, with 1 <= retain <= expire")

    @property
    def targets(self) -> Sequence[str]:
        return [ROUTER]

    def inflict(self, world: World) -> Iterator[None]:
        quota = {"quota": self.quota} if self.quota else {}
        for options in {"retain": self.retain, "expire": self.expire, **quota}, {}:
            world.retention = options
            for router in world.routers:
                if router.up:
                    router.crash()
                    router.start()
            yield
