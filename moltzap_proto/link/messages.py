"""The JSON-RPC messages that an agent and the router exchange, and their encoding.

Both sides ignore fields that they do not know. A later link version can therefore add a field to a
message without a new class, as long as an absent field means what it meant before.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Raw

from .. import codec
from ..limits import KIB, MAX_MEMBERS, MAX_MESSAGE
from ..posts.hashing import domain
from ..posts.identity import pack_name
from ..posts.post import NO_HASH
from ..posts.record import MAX_TIME, BreakHead, Hash, Record
from ..posts.statement import Statement
from ..values import Value
from .receipts import Claim, RegistrationReceipt

T = TypeVar("T")

MAX_APPEND = 256
MAX_MARKS = 64  # that a `hello` lists
BATCH_SIZE = 16 * KIB  # of the posts in one message, unless a single one is larger
_PROOF = domain("proof")

Name: TypeAlias = Annotated[str, Meta(max_length=32)]
Position: TypeAlias = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
MarkId: TypeAlias = Annotated[bytes, Meta(max_length=16)]
Stamp: TypeAlias = Annotated[int, Meta(ge=0, lt=MAX_TIME)]
Reason: TypeAlias = Annotated[str, Meta(pattern=r"\A[a-z-]{1,40}\Z")]
RequestId: TypeAlias = int | Annotated[str, Meta(max_length=128)]


class Refusal(Exception):
    """The router will not serve a call. It says why in a JSON-RPC error, and then hangs up."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


_CODES = {"invalid-request": -32600, "unknown-method": -32601, "invalid-params": -32602}
_REFUSED = 1  # our own errors differ by `data.reason`


class ErrorData(Value, frozen=True):
    """Why a call was refused, in a word that programs can match."""

    reason: Reason = "refused"


class ErrorObject(Value, frozen=True):
    """A refusal as JSON-RPC writes it."""

    code: int
    message: str
    data: ErrorData = ErrorData()


class Envelope(Value, frozen=True):
    """A request, a notification or a reply, with its payload still encoded."""

    jsonrpc: Literal["2.0"]
    id: RequestId | None = None
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"{}")
    error: ErrorObject | None = None


class Empty(Value, frozen=True):
    """The parameters or the result of a call that has none."""


class Challenge(Value, frozen=True):
    """The router's first message: who it is, what it speaks, and a nonce for the agent to sign."""

    router_id: Annotated[str, Meta(pattern=r"\Artr_[A-Za-z0-9_-]{22}\Z")]
    nonce: Annotated[bytes, Meta(min_length=32, max_length=32)]
    versions: Annotated[list[int], Meta(max_length=16)]

    def statement(self, name: str) -> bytes:
        """What an agent signs to prove its key, to this router, on this connection."""
        return _PROOF + self.nonce + pack_name(name) + self.router_id.encode()


class RegisterParams(Value, frozen=True):
    """The parameters of `register`, which claims the card's name."""

    version: int
    card: bytes
    proof: bytes
    invite: str | None = None
    statement: Statement | None = None  # so that its capabilities are known before it first runs
    reissue: str | None = None  # the code with which a name is claimed for a new key
    receipt: RegistrationReceipt | None = None  # if this card has been registered before


class Hello(Value, frozen=True):
    """The parameters of `hello`: the agent's proof, and the last record of its feed that it has."""

    version: int
    name: Name
    proof: bytes
    position: Position = 0
    hash: bytes = NO_HASH
    marks: Annotated[tuple[MarkId, ...], Meta(max_length=MAX_MARKS)] = ()  # the restores it passed
    claim: Claim | None = None  # its own, in case the store was restored without it


class Time(Value, frozen=True):
    """The result of `sync`: the router's time, in Unix milliseconds."""

    time: Annotated[int, Meta(ge=0, lt=MAX_TIME)]


class Welcome(Time, frozen=True):
    """The result of `hello`. In link version 1 it has only the time."""

    capabilities: tuple[str, ...] = ()  # the router's
    statement: Statement | None = None  # the agent's capabilities, as the router holds them
    breaks: Annotated[int, Meta(ge=0)] = 0  # how many the agent must pass before it appends
    keys: Hash = NO_HASH  # of the router's log of key changes, at its end
    receipt: RegistrationReceipt | None = None  # the agent's, unless its hello had that


class Append(Value, frozen=True):
    """The parameters of `append`: sealed posts, in the order in which they are to be recorded.

    With `in_order`, a post is rejected if the one before it in its conversation is.
    """

    posts: Annotated[list[bytes], Meta(max_length=MAX_APPEND)]
    in_order: bool = False


class Rejection(Value, frozen=True):
    """One post of an `append` that the router will not take. `index` counts from 0.

    It has no free text, since the agent shows it to its host without asking the firewall.
    """

    index: Annotated[int, Meta(ge=0)]
    reason: Reason


class Appended(Value, frozen=True):
    """The result of `append`. The router holds every post that it has not `rejected`."""

    rejected: Annotated[tuple[Rejection, ...], Meta(max_length=MAX_APPEND)] = ()


class Taken(Value, frozen=True):
    """The parameters of `taken`: the last record of its feed that the agent cannot lose."""

    position: Position
    hash: Hash


class Names(Value, frozen=True):
    """The parameters of `lookup` and of `capabilities`."""

    names: Annotated[list[Name], Meta(max_length=MAX_MEMBERS)]


class Cards(Value, frozen=True):
    """The result of `lookup`, which leaves out the names that are not registered."""

    cards: Annotated[list[bytes], Meta(max_length=MAX_MEMBERS)]


class Publish(Value, frozen=True):
    """The parameters of `publish`. The router keeps the statement unless it has a newer one."""

    statement: Statement


class Published(Value, frozen=True):
    """The result of `publish`. It has the statement that the router has `kept` instead, if any."""

    kept: Statement | None = None


class Statements(Value, frozen=True):
    """The result of `capabilities`, which leaves out the agents who have no current statement."""

    statements: Annotated[list[Statement], Meta(max_length=MAX_MEMBERS)]


class ListAgents(Value, frozen=True):
    """The parameters of `agents`."""

    after: Name = ""


class AgentNames(Value, frozen=True):
    """The result of `agents`: a page of the registered names, in ASCII order."""

    names: list[Name]
    more: bool


class Feed(Value, frozen=True):
    """A batch of an agent's feed: the records that follow position `after`."""

    after: Position
    records: list[Record]


class Break(Value, frozen=True):
    """A page of a break, after which the feed goes on from `position`.

    At a `restore` the router has lost what came after that position, and at a `gap` it has deleted
    what came before. The pages list the conversations in the order of their ids, each those that
    follow `after`. No later record has a stamp before `stamp`.
    """

    kind: Literal["restore", "gap"]
    position: Position
    hash: Hash
    stamp: Stamp
    id: MarkId = b""  # of a restore's mark
    previous: MarkId = b""  # the store's mark before this one
    time: Stamp = 0  # of the restore
    crossed: bool = False  # the agent has gone past this mark already, in link version 1
    after: Annotated[bytes, Meta(max_length=32)] = b""
    heads: tuple[BreakHead, ...] = ()
    more: bool = False


def in_batches(entries: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Share posts or records out among small messages.

    Only a whole message can be kept, so on a slow link a large one loses all its progress when the
    connection or the process ends. The first release's timers also count only whole messages.
    """
    batch: list[T] = []
    size = 0
    for entry in entries:
        size += size_of(entry)
        if batch and size > BATCH_SIZE:
            yield batch
            batch, size = [], size_of(entry)
        batch.append(entry)
    if batch:
        yield batch


def decode_envelope(data: bytes) -> Envelope:
    codec.check_bounds(data, MAX_MESSAGE)
    return codec.decode_as(data, Envelope)


def request(id: int, method: str, params: object) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


def notification(method: str, params: object) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "method": method, "params": params})


def reply(id: RequestId, result: object) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "id": id, "result": result})


def error_reply(id: RequestId | None, refusal: Refusal) -> bytes:
    error = ErrorObject(
        _CODES.get(refusal.reason, _REFUSED), refusal.detail, ErrorData(refusal.reason)
    )
    return msgspec.json.encode({"jsonrpc": "2.0", "id": id, "error": error})
