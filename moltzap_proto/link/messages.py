"""The link's JSON-RPC messages, and the proof that answers a challenge."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Raw

from .. import codec
from ..limits import MAX_MEMBERS, MAX_MESSAGE
from ..posts.hashing import domain
from ..posts.identity import pack_name
from ..posts.post import NO_HASH
from ..posts.record import MAX_TIME, Record
from ..values import Value

VERSIONS = (1,)
MAX_APPEND = 256
_PROOF = domain("proof")

Name: TypeAlias = Annotated[str, Meta(max_length=32)]
Position: TypeAlias = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
RequestId: TypeAlias = int | Annotated[str, Meta(max_length=128)]


class Refusal(Exception):
    """A JSON-RPC error. `reason` is for programs."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


_CODES = {"invalid-request": -32600, "unknown-method": -32601, "invalid-params": -32602}
_REFUSED = 1  # our own errors differ by `data.reason`


class ErrorData(Value, frozen=True):
    reason: Annotated[str, Meta(pattern=r"\A[a-z-]{1,40}\Z")] = "refused"


class Error(Value, frozen=True):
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
    error: Error | None = None


class Empty(Value, frozen=True):
    pass


class Challenge(Value, frozen=True):
    router_id: Annotated[str, Meta(pattern=r"\Artr_[A-Za-z0-9_-]{22}\Z")]
    nonce: Annotated[bytes, Meta(min_length=32, max_length=32)]
    versions: Annotated[list[int], Meta(max_length=16)]

    def statement(self, name: str) -> bytes:
        """What an agent signs to prove its key, to this router, on this connection."""
        return _PROOF + self.nonce + pack_name(name) + self.router_id.encode()


class Registration(Value, frozen=True):
    version: int
    card: bytes
    proof: bytes
    invite: str | None = None


class Hello(Value, frozen=True):
    version: int
    name: Name
    proof: bytes
    position: Position = 0
    hash: bytes = NO_HASH


class Time(Value, frozen=True):
    time: Annotated[int, Meta(ge=0, lt=MAX_TIME)]


class Append(Value, frozen=True):
    posts: Annotated[list[bytes], Meta(max_length=MAX_APPEND)]


class Names(Value, frozen=True):
    names: Annotated[list[Name], Meta(max_length=MAX_MEMBERS)]


class Cards(Value, frozen=True):
    cards: Annotated[list[bytes], Meta(max_length=MAX_MEMBERS)]


class ListAgents(Value, frozen=True):
    after: Name = ""


class Agents(Value, frozen=True):
    names: list[Name]
    more: bool


class Feed(Value, frozen=True):
    """The records that follow position `after`."""

    after: Position
    records: list[Record]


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
    error = Error(_CODES.get(refusal.reason, _REFUSED), refusal.detail, ErrorData(refusal.reason))
    return msgspec.json.encode({"jsonrpc": "2.0", "id": id, "error": error})
