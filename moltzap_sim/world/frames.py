"""Reading and writing a link's messages from outside its two ends, for faults that tamper."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from wsproto.frame_protocol import Frame, FrameProtocol, Opcode

# Gets one JSON-RPC message, and gives those that travel in its place.
Rewriter: TypeAlias = Callable[[bytes], Iterable[bytes]]


def frame(message: bytes, *, from_agent: bool) -> bytes:
    return bytes(FrameProtocol(from_agent, []).send_data(message.decode()))


def messages_in(data: bytes, *, from_agent: bool) -> Iterator[bytes]:
    """The JSON-RPC messages in one `Write`."""
    if data.startswith((b"GET ", b"HTTP/")):
        data = data.partition(b"\r\n\r\n")[2]
    for found in _read(data, from_agent):
        if isinstance(found.payload, str):
            yield found.payload.encode()


def rewrite(data: bytes, rewriter: Rewriter, *, from_agent: bool) -> bytes:
    """Rewrite one `Write`, which holds whole frames, after the HTTP handshake if it is first."""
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


def _read(data: bytes, from_agent: bool) -> Iterator[Frame]:
    """The frames in one `Write`, with the fragments of each message joined into one."""
    reader, text = FrameProtocol(not from_agent, []), ""
    reader.receive_bytes(data)
    for found in reader.received_frames():
        if not isinstance(found.payload, str):
            yield found
            continue
        text += found.payload
        if found.message_finished:
            yield Frame(Opcode.TEXT, text, True, True)
            text = ""
