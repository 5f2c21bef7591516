"""A short way past wsproto for the usual frame: a whole, small message of plain ASCII.

wsproto reads any frame in any number of pieces, and makes dozens of Python calls for each. Nearly
every frame on a link needs none of that. All the others still go to wsproto, which alone decides
what is wrong with one. The layout of a frame is in section 5.2 of RFC 6455.
"""

import struct
from collections.abc import Iterator

_FINAL, _CONTROL, _TEXT = 0x80, 0x08, 0x01  # in a frame's first byte
_MASKED, _LENGTH = 0x80, 0x7F  # in its second
_LENGTH_BYTES = {126: 2, 127: 8}  # how many more bytes the length has
_SMALL = 1 << 16
_WHOLE_TEXT = _FINAL | _TEXT


def text_frame(message: bytes, mask: bytes = b"") -> bytes:
    """A whole message as one frame. A client gives four random bytes as the `mask`."""
    size, flag = len(message), _MASKED if mask else 0
    if size < 126:
        header = struct.pack("!BB", _WHOLE_TEXT, flag | size)
    elif size < _SMALL:
        header = struct.pack("!BBH", _WHOLE_TEXT, flag | 126, size)
    else:
        header = struct.pack("!BBQ", _WHOLE_TEXT, flag | 127, size)
    return header + mask + _xor(message, mask)


def with_mask(frame: bytes, mask: bytes) -> bytes:
    """A server's frame as a client writes it, given four random bytes."""
    start = 2 + _LENGTH_BYTES.get(frame[1], 0)
    header = bytes([frame[0], frame[1] | _MASKED]) + frame[2:start]
    return header + mask + _xor(frame[start:], mask)


class FrameSorter:
    """Sorts the bytes that arrive into the usual messages, and the rest."""

    def __init__(self, *, masked: bool) -> None:
        self._mask_flag = _MASKED if masked else 0
        self._header = b""  # the start of one, which is too short to tell its frame's length
        self._owed = 0  # how much is still to come of a frame that wsproto has begun
        self._fragmented = False  # whether wsproto is in the middle of a message

    def sort(self, data: bytes) -> Iterator[tuple[bool, bytes]]:
        """In their order, each usual message after True, and bytes for wsproto after False."""
        data, self._header = self._header + data, b""
        at, arrived = 0, len(data)
        if self._owed and arrived:
            at = min(self._owed, arrived)
            self._owed -= at
            yield False, data[:at]
        while at < arrived:
            first, second = data[at], data[at + 1] if at + 1 < arrived else 0
            size = second & _LENGTH
            mask_at = at + 2 + _LENGTH_BYTES.get(size, 0)
            start = mask_at + (4 if second & _MASKED else 0)
            if start > arrived:
                self._header = data[at:]
                return
            end = start + (size if size < 126 else int.from_bytes(data[at + 2 : mask_at]))
            usual = (
                first == _WHOLE_TEXT
                and second & ~_LENGTH == self._mask_flag
                and size == min(end - start, 126)  # a longer way to write a length is an error
                and end <= arrived
                and not self._fragmented
            )
            if usual and (message := _xor(data[start:end], data[mask_at:start])).isascii():
                yield True, message
            else:
                if not first & _CONTROL:
                    self._fragmented = not first & _FINAL
                self._owed = max(end - arrived, 0)
                yield False, data[at:end]
            at = end


def _xor(data: bytes, mask: bytes) -> bytes:
    if not mask:
        return data
    size = len(data)
    return (int.from_bytes(data) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
