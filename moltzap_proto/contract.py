"""The contract between a machine and its runner: events go in, and actions come out.

A machine decides everything and touches nothing. Its runner owns the sockets, the store and the
clock. The runner tells the machine what has happened with an event, and the machine says what to do
next with actions. Both are plain values, so a run can be recorded, simulated and replayed.
docs/embedding.md shows how to write a runner.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Protocol, TypeAlias

from msgspec import Struct

from .errors import MoltZapError, StoreError
from .limits import MIB
from .values import Candidate, Problem, TextRule

Entropy: TypeAlias = Callable[[int], bytes]
Rows: TypeAlias = Sequence[tuple[bytes, bytes]]
Changes: TypeAlias = Mapping[bytes, bytes | None]
Durability: TypeAlias = Literal["power", "process"]


def syncs(durability: Durability) -> bool:
    """Whether a machine of this durability ever asks for a sync."""
    if durability not in ("power", "process"):
        raise ValueError(f'durability must be "power" or "process", not {durability!r}')
    return durability == "power"


class Tick(Struct, frozen=True):
    """Event: the time that `next_deadline` named has come. An early one is harmless."""


class ClockChanged(Struct, frozen=True):
    """Event: the wall clock has been set, or the computer has slept, so there is a new `epoch`.

    That is the Unix time at which `now` was zero. A runner need not send this. Without it, an
    endpoint learns the time only from its router, and a router keeps the time that it started with.
    """

    epoch: float


class Connected(Struct, frozen=True):
    """Event: a `Connect` succeeded, its TLS handshake included."""

    connection: int


class Accepted(Struct, frozen=True):
    """Event: a peer connected to us. The runner numbers these -1, -2, …; machines count up.

    `operator` says that it came to the port that a router keeps for its operator, if it has one.
    """

    connection: int
    operator: bool = False


class Received(Struct, frozen=True):
    """Event: bytes arrived."""

    connection: int
    data: bytes


class Drained(Struct, frozen=True):
    """Event: `size` more bytes of our writes have left the runner's buffer."""

    connection: int
    size: int


class Disconnected(Struct, frozen=True):
    """Event: a `Connect` failed, or a connection ended. Harmless after a `Close`."""

    connection: int
    reason: str


class Loaded(Struct, frozen=True):
    """Event: the (key, value) rows that a `Load` or a `Scan` found."""

    rows: Rows


class Committed(Struct, frozen=True):
    """Event: a `Commit` or a `Transact` has finished. `result` is the transaction's."""

    result: Any = None


class StoreFailed(Struct, frozen=True):
    """Event: a storage action failed. The reason `full` promises that nothing of it was kept."""

    error: StoreError


class Changed(Struct, frozen=True):
    """Event: another writer changed a shared store, at these keys, or at any if None."""

    keys: Sequence[bytes] | None = None


class Assessed(Struct, frozen=True):
    """Event: what the provider returned for an `Assess`, whatever it is, or why it failed."""

    id: int
    judgments: Any = None
    error: str | None = None


class PolicySource(Struct, frozen=True):
    """A file, a folder or an environment variable that a policy depends on.

    A relative path starts from the folder of the file `beside`, and `~` is the user's home.
    """

    LIMIT: ClassVar[int] = MIB  # read one byte more than this, so that a longer file is noticed

    kind: Literal["file", "folder", "variable"]
    name: str
    beside: str | None = None


class Found(Struct, frozen=True):
    """What is in a `PolicySource`, or else the `error`. A file's `path` is past any links.

    A folder's `data` is its names, in order, with a zero byte between them.
    """

    path: str
    data: bytes | None = None
    error: str | None = None

    def __repr__(self) -> str:
        return f"Found({self.path!r}, …)"  # the data may be a secret


class SourcesRead(Struct, frozen=True):
    """Event: what is in each source of a `ReadSources`, in the same order."""

    found: Sequence[Found]


class Call(Struct, frozen=True):
    """Event: the host asks for one of `moltzap_proto.calls`, under an id it never uses again."""

    id: int
    request: Any


class Cancel(Struct, frozen=True):
    """Event: the host will not see this call's reply, even if that has been given already."""

    id: int


class OutOfSockets(Struct, frozen=True):
    """Event, optional: a connection cannot be accepted until the machine closes some other."""


class Stop(Struct, frozen=True):
    """Event: commit what is in hand, close every connection, and end with `Stopped`."""


class Connect(Struct, frozen=True):
    """Action: dial, and answer with `Connected` or `Disconnected`."""

    connection: int
    host: str
    port: int
    tls: bool


class StartTls(Struct, frozen=True):
    """Action: begin TLS with `host` on an open connection, and answer as for a `Connect`.

    Only a machine that was given a `proxy` asks for this, once the proxy has opened its tunnel.
    """

    connection: int
    host: str


class Write(Struct, frozen=True):
    """Action: send these bytes after the earlier ones, and report them with `Drained`."""

    connection: int
    data: bytes


class Close(Struct, frozen=True):
    """Action: end a connection or a dial now. Bytes not yet drained may be dropped."""

    connection: int


class PauseReading(Struct, frozen=True):
    """Action: stop reading from a connection."""

    connection: int


class ResumeReading(Struct, frozen=True):
    """Action: read from a paused connection again."""

    connection: int


class Load(Struct, frozen=True):
    """Action: read these keys, and answer with `Loaded`, holding those that exist."""

    keys: Sequence[bytes]


class Scan(Struct, frozen=True):
    """Action: read rows with `start <= key < stop` in byte order, and answer with `Loaded`.

    Stop after `limit` rows, or after the row that brings the values to `size` bytes or more.
    """

    start: bytes
    stop: bytes
    limit: int
    size: int
    reverse: bool = False


class Commit(Struct, frozen=True):
    """Action: write all of these or none (None deletes), and answer with `Committed`.

    With `sync`, this commit and all before it must survive a power cut. With `erase`, no copy of
    any row that was ever deleted or overwritten should remain in the store's files afterwards.
    """

    changes: Changes
    sync: bool
    erase: bool = False


class Transaction(Protocol):
    """A read, a pure function and a write that no other writer may come between."""

    def keys(self) -> Sequence[bytes]:
        """The keys to read."""

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, Any]:
        """The changes to write and the result, given the rows that exist."""


class Transact(Struct, frozen=True):
    """Action: run a router's transaction under the store's lock, and answer with `Committed`."""

    transaction: Transaction
    sync: bool


class Assess(Struct, frozen=True):
    """Action: call the policy's provider, without holding anything else up, and answer with
    `Assessed`. The machine keeps the time limit, and ignores a late answer."""

    id: int
    candidate: Candidate
    rules: Sequence[TextRule]


class ReadSources(Struct, frozen=True):
    """Action: read what a policy is made from, and answer with `SourcesRead`.

    It takes its turn among the storage actions. Only an endpoint that was given a `PolicyLoader`
    asks for it.
    """

    sources: Sequence[PolicySource]


class Reply(Struct, frozen=True):
    """Action: end a call, raising `error` if there is one and else returning `value`."""

    call: int
    value: Any = None
    error: MoltZapError | None = None


class Report(Struct, frozen=True):
    """Action: log a problem that no call is there to raise."""

    problem: Problem


class Notice(Struct, frozen=True):
    """Action: something happened that observers may want to know. A runner may ignore it."""

    topic: str
    value: Any = None


class Stopped(Struct, frozen=True):
    """Action: the machine has ended, by `Stop` or with `error`. It still replies to calls."""

    error: MoltZapError | None = None


StorageAction: TypeAlias = Load | Scan | Commit | Transact
StorageEvent: TypeAlias = Loaded | Committed | StoreFailed
StreamEvent: TypeAlias = Connected | Received | Drained | Disconnected
Event: TypeAlias = (
    Tick
    | ClockChanged
    | Accepted
    | StreamEvent
    | StorageEvent
    | Changed
    | OutOfSockets
    | Assessed
    | SourcesRead
    | Call
    | Cancel
    | Stop
)
StreamAction: TypeAlias = Connect | StartTls | Write | Close | PauseReading | ResumeReading
Action: TypeAlias = (
    StreamAction | StorageAction | Assess | ReadSources | Reply | Report | Notice | Stopped
)
