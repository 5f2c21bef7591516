"""Gives wsproto's two random choices to the machine's `entropy`.

A websocket client chooses a key for its handshake and a mask for each frame. wsproto takes both
from the operating system, and has no argument for either. Left so, a machine would write other
bytes each time that it was given the same inputs, and would refuse a recorded server's answer to
its handshake. wsproto still does all the framing and checking here.
"""

from base64 import b64encode

from wsproto import events
from wsproto.connection import Connection, ConnectionType
from wsproto.frame_protocol import XorMaskerSimple
from wsproto.handshake import H11Handshake

from ..contract import Entropy

_MASKED = 0x80  # the flag in a frame's second byte, whose other bits begin the length
_LENGTH_BYTES = {126: 2, 127: 8}  # how many more bytes the length has (RFC 6455, section 5.2)


class ClientHandshake(H11Handshake):
    """A client's handshake whose key comes from `entropy`."""

    def __init__(self, entropy: Entropy) -> None:
        super().__init__(ConnectionType.CLIENT)
        self._entropy = entropy

    def request(self, host: str, path: str) -> bytes:
        """The opening HTTP request. wsproto checks the server's answer against `_nonce`."""
        request = self.send(events.Request(host, path))
        drawn, self._nonce = self._nonce, b64encode(self._entropy(16))
        assert drawn
        return request.replace(drawn, self._nonce)


class ClientFrames:
    """Writes a client's frames, with masks from `entropy`.

    A client's frame is a server's frame with a mask, so wsproto writes it as a server would.
    """

    def __init__(self, entropy: Entropy) -> None:
        self._entropy = entropy
        self._unmasked = Connection(ConnectionType.SERVER)

    def send(self, event: events.Event) -> bytes:
        frame, mask = self._unmasked.send(event), self._entropy(4)
        start = 2 + _LENGTH_BYTES.get(frame[1], 0)
        payload = XorMaskerSimple(bytearray(mask)).process(bytearray(frame[start:]))
        return bytes([frame[0], frame[1] | _MASKED]) + frame[2:start] + mask + payload
