"""Reading a router's URL as people write it."""

from urllib.parse import urlsplit

from msgspec import Struct

from .codec import excerpt
from .errors import ServiceConfigError

_TLS = {"ws": False, "http": False, "wss": True, "https": True}


class ServerUrl(Struct, frozen=True):
    """Where a server is: the parts of its URL that are needed to dial it."""

    host: str
    port: int
    tls: bool = False
    path: str = "/ws"

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{'wss' if self.tls else 'ws'}://{self.authority}{self.path}"


def parse_url(text: str) -> ServerUrl:
    try:
        parts = urlsplit(text.strip())
        tls, port = _TLS[parts.scheme], parts.port
        host = (parts.hostname or "").encode("idna").decode()
    except (KeyError, ValueError):
        raise _invalid(text) from None
    path = parts.path.rstrip("/").removesuffix("/ws") + "/ws"
    if parts.username is not None:
        raise ServiceConfigError("a server URL takes no user name or password")
    no_port = port == 0 or parts.netloc.endswith(":")  # as an unset shell variable leaves it
    if not host or no_port or parts.query or not all("!" <= c <= "~" for c in host + path):
        raise _invalid(text)
    return ServerUrl(host, port or (443 if tls else 80), tls, path)


def server_url(host: str, port: int, *, tls: bool = False) -> str:
    """The URL at which agents reach a router that listens on this host and port."""
    return str(ServerUrl(host, port, tls))


def _invalid(text: str) -> ServiceConfigError:
    return ServiceConfigError(
        f"{excerpt(text)} is not a server URL; write ws://HOST:PORT, or wss, http or https"
    )
