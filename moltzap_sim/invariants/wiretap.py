"""Listens to what the machines write on each link, for the checkers of the link's promises."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from moltzap_proto.link.messages import Envelope

from ..world import frames
from ..world.wire import Link, Socket

T = TypeVar("T")

_decode = msgspec.json.Decoder(Envelope).decode


class Connection:
    """What has been said on one connection, as far as later messages depend on it."""

    def __init__(self) -> None:
        self.calls: dict[object, Envelope] = {}  # those that have no reply yet, by id
        self.position = 0  # how far its feed has come


class Said(Struct, frozen=True):
    """One JSON-RPC message, as a machine wrote it. If it is a reply, `call` is what it answers."""

    connection: Connection
    from_agent: bool
    envelope: Envelope
    call: Envelope | None
    size: int

    def params(self, shape: type[T]) -> T:
        """The parameters of this message, or of the call that it answers."""
        return msgspec.json.decode((self.call or self.envelope).params, type=shape)

    def result(self, shape: type[T]) -> T:
        return msgspec.json.decode(self.envelope.result, type=shape)

    def grants(self, method: str) -> bool:
        """Whether this is the router's reply to a call of `method` that it has served."""
        return bool(self.call and self.call.method == method and not self.envelope.error)


class Wiretap:
    """Passes on each message of one agent's link, at the moment when it leaves its machine."""

    def __init__(self, link: Link, listener: Callable[[Said], None]) -> None:
        self._listener = listener
        self._connections: WeakKeyDictionary[Socket, Connection] = WeakKeyDictionary()
        link.up.taps.append(partial(self._hear, True))
        link.down.taps.append(partial(self._hear, False))

    def _hear(self, from_agent: bool, writer: Socket, data: bytes) -> None:
        ours = writer if from_agent else writer.peer
        for message in frames.messages_in(data, from_agent=from_agent):
            connection = self._connections.get(ours)
            if connection is None:
                connection = self._connections[ours] = Connection()
            envelope, call = _decode(message), None
            if from_agent:
                connection.calls[envelope.id] = envelope
            elif envelope.method is None:
                call = connection.calls.pop(envelope.id, None)
            self._listener(Said(connection, from_agent, envelope, call, len(message)))
