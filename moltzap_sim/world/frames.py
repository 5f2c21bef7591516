"""Reading and writing a link's messages from outside its two ends, for faults that tamper."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

from wsproto.frame_protocol import Frame, FrameProtocol, Opcode

# Gets one JSON-RPC message, and gives those that travel in its place.
Rewriter: TypeAlias = Callable[[bytes], Iterable[bytes]]

_PING_OR_PONG = (b"\x89", b"\x8a")  # the first byte of such a frame


def frame(message: bytes, *, from_agent: bool) -> bytes:
    return bytes(FrameProtocol(from_agent, []).send_data(message.decode()))


def messages_in(data: bytes, *, from_agent: bool) -> Iterator[bytes]:
    """The JSON-RPC messages in one `Write`."""
    if _is_heartbeat(data, from_agent):
        return
    if data.startswith((b"GET ", b"HTTP/")):
        data = data.partition(b"\r\n\r\n")[2]
    for found, _ in _read(data, from_agent):
        if isinstance(found.payload, str):
            yield found.payload.encode()


def rewrite(data: bytes, rewriter: Rewriter, *, from_agent: bool) -> bytes:
    """Rewrite one `Write`, which holds whole frames, after the HTTP handshake if it is first."""
    if _is_heartbeat(data, from_agent):
        return data
    output = bytearray()
    if data.startswith((b"GET ", b"HTTP/")):
        head, gap, data = data.partition(b"\r\n\r\n")
        output += head + gap
    writer = FrameProtocol(from_agent, [])
    for found, markers in _read(data, from_agent):
        if isinstance(found.payload, str):
            for message in rewriter(found.payload.encode()):
                output += _with_markers(message.decode(), markers, writer)
        elif isinstance(found.payload, tuple):
            output += writer.close(*found.payload)
        else:
            output += (writer.ping if found.opcode is Opcode.PING else writer.pong)(found.payload)
    return bytes(output)


def _with_markers(text: str, markers: list[bytes], writer: FrameProtocol) -> bytes:
    """Spread a message's pings over it again, since their pongs show that a slow link is alive."""
    output, size = bytearray(), len(text) // (len(markers) + 1)
    for number, marker in enumerate(markers):
        output += writer.send_data(text[number * size : (number + 1) * size], fin=False)
        output += writer.ping(marker)
    return bytes(output + writer.send_data(text[len(markers) * size :]))


def _is_heartbeat(data: bytes, masked: bool) -> bool:
    """Whether a `Write` is one ping or pong and no more, as most are in a world with heartbeats."""
    size = len(data) - (6 if masked else 2)  # without the header: see section 5.2 of RFC 6455
    return data.startswith(_PING_OR_PONG) and size < 126 and data[1] == 128 * masked + size


@lru_cache(maxsize=1)  # a link's tap and then its rewriter read the same bytes
def _read(data: bytes, from_agent: bool) -> list[tuple[Frame, list[bytes]]]:
    """The frames in one `Write`. A message's fragments are joined, and come with their pings."""
    reader, text = FrameProtocol(not from_agent, []), ""
    reader.receive_bytes(data)
    whole: list[tuple[Frame, list[bytes]]] = []
    markers: list[bytes] = []
    for found in reader.received_frames():
        if isinstance(found.payload, str):
            text += found.payload
            if found.message_finished:
                whole.append((Frame(Opcode.TEXT, text, True, True), markers))
                text, markers = "", []
        elif text and found.opcode is Opcode.PING and isinstance(found.payload, bytes):
            markers.append(found.payload)
        else:
            whole.append((found, []))
    return whole
