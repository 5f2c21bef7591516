"""Asking an HTTP proxy for a tunnel to the router, with the CONNECT method."""

import h11

from ..urls import Proxy


class TunnelError(Exception):
    """The proxy gave no tunnel. The text says why, and holds nothing that the proxy wrote."""


class Tunnel:
    """The exchange with a proxy that comes before TLS and the websocket's own handshake."""

    def __init__(self, proxy: Proxy, destination: str) -> None:
        self._proxy = proxy
        self._destination = destination
        self._http = h11.Connection(h11.CLIENT)

    def request(self) -> bytes:
        headers = [("Host", self._destination)]
        if self._proxy.authorization:
            headers.append(("Proxy-Authorization", self._proxy.authorization))
        head = h11.Request(method="CONNECT", target=self._destination, headers=headers)
        return self._http.send(head) + self._http.send(h11.EndOfMessage())

    def receive(self, data: bytes) -> bool:
        """Take in the proxy's bytes, and say whether the tunnel is now open."""
        self._http.receive_data(data)
        try:
            while isinstance(event := self._http.next_event(), h11.InformationalResponse):
                pass
        except h11.RemoteProtocolError:
            raise TunnelError("it does not answer in HTTP") from None
        if not isinstance(event, h11.Response):
            return False
        if event.status_code == 407:
            raise TunnelError("it wants a valid user name and password in its URL")
        if self._http.their_state is not h11.SWITCHED_PROTOCOL:
            raise TunnelError(f"it answered HTTP {event.status_code}")
        # In TLS and in HTTP the client speaks first, so these bytes cannot be the router's.
        if self._http.trailing_data[0]:
            raise TunnelError("it sent bytes of its own into the tunnel")
        return True
