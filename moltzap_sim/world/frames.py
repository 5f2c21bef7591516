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
    for found in _read(data, from_agent):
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
    for found in _read(data, from_agent):
        if isinstance(found.payload, str):
            for message in rewriter(found.payload.encode()):
                output += frame(message, from_agent=from_agent)
        elif isinstance(found.payload, tuple):
            output += writer.close(*found.payload)
        else:
            output += (writer.ping if found.opcode is Opcode.PING else writer.pong)(found.payload)
    return bytes(output)


def _is_heartbeat(data: bytes, masked: bool) -> bool:
    """Whether a `Write` is one ping or pong and no more, as most are in a world with heartbeats."""
    size = len(data) - (6 if masked else 2)  # without the header: see section 5.2 of RFC 6455
    return data.startswith(_PING_OR_PONG) and size < 126 and data[1] == 128 * masked + size


@lru_cache(maxsize=1)  # a link's tap and then its rewriter read the same bytes
def _read(data: bytes, from_agent: bool) -> list[Frame]:
    """The frames in one `Write`, with the fragments of each message joined into one."""
    reader, text = FrameProtocol(not from_agent, []), ""
    reader.receive_bytes(data)
    whole = []
    for found in reader.received_frames():
        if not isinstance(found.payload, str):
            whole.append(found)
            continue
        text += found.payload
        if found.message_finished:
            whole.append(Frame(Opcode.TEXT, text, True, True))
            text = ""
    return whole
