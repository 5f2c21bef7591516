"""Typed rows under a key prefix, and the mark that says whose store this is."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from ..errors import StoreError

T = TypeVar("T")

END = b"\xff" * 64  # sorts after the rest of any key


def number(value: int) -> bytes:
    """An integer as part of a key, so that byte order is numeric order."""
    return value.to_bytes(8)


class Table(Generic[T]):
    """MessagePack rows, or JSON ones where they hold a user's values, such as large integers."""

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
    return StoreError("damaged", f"{detail}; restore the store from a backup")
