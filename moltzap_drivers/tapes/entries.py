"""What a tape holds, and how a machine's arguments, events and actions become its entries.

A tape is data alone, never a pickle, so replaying somebody else's runs none of their code.
"""

import hashlib
import re
from typing import Any, Literal, TypeAlias, get_args

import msgspec
from msgspec import Raw, Struct

import moltzap_proto as proto
from moltzap_proto import calls

UNENCODABLE = (ValueError, TypeError, OverflowError, RecursionError)

MachineKind: TypeAlias = Literal["daemon", "router"]


class _TapeEntry(Struct, frozen=True, array_like=True, tag=True):
    """The base of the entries. Their classes' names are written on the tape."""


class PolicyInputs(Struct, frozen=True, array_like=True):
    """What a daemon's policy was made from before its first event. Later readings are events."""

    file: str | None
    folder: str | None
    secrets: list[str]
    found: list[tuple[proto.PolicySource, proto.Found]]

    @classmethod
    def of(cls, loader: proto.PolicyLoader) -> "PolicyInputs":
        file, folder, secrets, found = loader.inputs()
        assert not isinstance(file, proto.Policy), "a daemon's policy is a file, and never code"
        return cls(file, folder, secrets, list(found.items()))

    def loader(self) -> proto.PolicyLoader:
        loader, found = proto.PolicyLoader(self.file, self.folder, self.secrets), dict(self.found)
        while loader.update([found[source] for source in loader.sources]):
            pass
        return loader


class Began(_TapeEntry, frozen=True):
    """The first entry: which machine it is, and all its arguments but `entropy`."""

    kind: MachineKind
    version: str
    arguments: dict[str, Any]
    policy: PolicyInputs | None


class Handled(_TapeEntry, frozen=True):
    """The machine is about to handle an event of the class called `name`."""

    now: float
    name: str
    fields: Raw


class Drew(_TapeEntry, frozen=True):
    """What `entropy` gave. A seed would be shorter, but would give away the keys after the tape."""

    data: bytes


class Asked(_TapeEntry, frozen=True):
    """The machine is about to be asked for its actions."""


class Acted(_TapeEntry, frozen=True):
    """What it answered: the `fingerprint` of each action, and its next deadline."""

    actions: list[tuple[str, bytes]]
    deadline: float | None


class Applied(_TapeEntry, frozen=True):
    """The rows that a router's transaction is about to be applied to.

    A replay applies it again, since a transaction is the machine's code and can be at fault too.
    """

    transaction: int  # counted from 0, in the order in which the machine gave them
    rows: dict[bytes, bytes]


class Raised(_TapeEntry, frozen=True):
    """The machine, or one of its transactions, raised the exception with this `summary`."""

    summary: str


class Ended(_TapeEntry, frozen=True):
    """The last entry, unless the process was killed."""

    why: Literal["closed", "full"]


Entry: TypeAlias = Began | Handled | Drew | Asked | Acted | Applied | Raised | Ended

_EVENTS = {kind.__name__: kind for kind in get_args(proto.Event)}


def write_event(event: proto.Event, now: float) -> Handled:
    """An event that holds more than plain data is reduced to what it can be made from again."""
    fields: object = event
    match event:
        case proto.Committed():
            fields = None  # the result comes from applying the transaction again
        case proto.StoreFailed(error):
            fields = error.reason, error.detail
        case proto.Call(id, request):
            fields = id, type(request).__name__, request
    return Handled(now, type(event).__name__, Raw(msgspec.msgpack.encode(fields)))


def read_event(entry: Handled, result: object) -> proto.Event:
    """The event again. `result` is that of the transaction which a `Committed` would end."""
    decode, kind = msgspec.msgpack.decode, _EVENTS[entry.name]
    if kind is proto.Committed:
        return proto.Committed(result)
    if kind is proto.StoreFailed:
        return proto.StoreFailed(proto.StoreError(*decode(entry.fields, type=tuple[str, str])))
    if kind is proto.Call:
        id, name, request = decode(entry.fields, type=tuple[int, str, Raw])
        return proto.Call(id, decode(request, type=getattr(calls, name)))
    event: proto.Event = decode(entry.fields, type=kind)
    if isinstance(event, proto.Assessed):
        judgments = msgspec.convert(event.judgments, dict[str, proto.Judgment] | None)
        return msgspec.structs.replace(event, judgments=judgments)
    return event


def fingerprint(action: proto.Action) -> tuple[str, bytes]:
    """An action's class and a digest of its fields, which is the same in every process."""
    try:
        fields = _action_encoder.encode(action)
    except UNENCODABLE:  # such as a peer's JSON with a number too large for MessagePack
        fields = _without_addresses(repr(action)).encode()
    return type(action).__name__, hashlib.blake2b(fields, digest_size=8).digest()


def summary(error: BaseException) -> str:
    """An exception's class and words, without the memory addresses that differ in each process."""
    return _without_addresses(f"{type(error).__name__}: {error}".removesuffix(": "))


def _without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text).encode(errors="backslashreplace").decode()


def _plain(value: object) -> str:
    """Stands for what is not data in an action, such as an error or a key's object."""
    return summary(value) if isinstance(value, BaseException) else type(value).__name__


_action_encoder = msgspec.msgpack.Encoder(enc_hook=_plain)
