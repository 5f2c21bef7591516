"""Has the machine's `entropy` choose the key of a websocket client's handshake.

wsproto takes that key from the operating system, and has no argument for it. Left so, a machine
would write other bytes each time that it was given the same inputs, and would refuse a recorded
server's answer to its handshake. For the same reason `ClientSocket` masks its frames itself.
"""

from base64 import b64encode

from wsproto import events
from wsproto.connection import ConnectionType
from wsproto.handshake import H11Handshake

from ..contract import Entropy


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
