"""What a world's observers are told, beside the machines' own calls, replies and notices."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from msgspec import Struct

from moltzap_proto import Call, Cancel, Notice, Reply, Report, Stopped

from .plan import Fault


class Started(Struct, frozen=True):
    """A process has started on whatever its disk holds."""


class Crashed(Struct, frozen=True):
    """A process is gone, and its calls get no `Reply`. A power cut took `lost` commits with it."""

    lost: int = 0


class Stored(Struct, frozen=True):
    """A commit has reached the disk, whether or not its process lives to hear of it."""

    changes: Mapping[bytes, bytes | None]
    sync: bool


class Replaced(Struct, frozen=True):
    """A fault has put other rows in the place of all that a disk held."""


class FaultBegan(Struct, frozen=True):
    """A fault is about to take effect. `number` counts the world's faults from 0."""

    fault: Fault
    number: int


class FaultEnded(Struct, frozen=True):
    """A fault is about to be healed."""

    fault: Fault
    number: int


FromMachine: TypeAlias = Reply | Notice | Report | Stopped
FromWorld: TypeAlias = Started | Crashed | Stored | Replaced | FaultBegan | FaultEnded
Happening: TypeAlias = Call | Cancel | FromMachine | FromWorld
# Gets the name of the agent or the router that it happened to, or "" for a fault.
Observer: TypeAlias = Callable[[str, Happening], None]
