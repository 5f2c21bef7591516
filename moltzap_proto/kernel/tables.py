"""Tables: how typed rows are laid out in a store that knows only keys and values of bytes."""

import struct
from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from ..errors import StoreError

T = TypeVar("T")

END = b"\xff" * 64  # sorts after the rest of any key

# An integer as part of a key. It takes eight bytes, so that byte order is numeric order.
number: Callable[[int], bytes] = struct.Struct(">Q").pack


class Table(Generic[T]):
    """The rows of one kind, whose keys all begin with the table's name.

    Rows are MessagePack, or JSON where they hold users' values, which may be larger integers than
    MessagePack has. The tables themselves are listed in `moltzap_proto.schema`.
    """

    def __init__(self, name: str, shape: type[T], *, json: bool = False) -> None:
        self.name = name
        self.prefix = name.encode() + b"/"
        form = msgspec.json if json else msgspec.msgpack
        self.encode: Callable[[T], bytes] = form.Encoder().encode
        self.decode_plain = form.Decoder().decode  # for a migration, whose rows have an older shape
        self._decode = form.Decoder(shape).decode

    def decode(self, data: bytes) -> T:
        try:
            row: T = self._decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise damaged(f"a row of {self.name} cannot be read ({error})") from None
        return row


def damaged(detail: str) -> StoreError:
    remedy = "restore a router's store from a backup, or move an agent's aside to have it rebuilt"
    return StoreError("damaged", f"{detail}; {remedy}")
