"""Reading the URL of a router, and of a proxy on the way to it, as people write them."""

from base64 import b64encode
from urllib.parse import unquote_to_bytes, urlsplit

from msgspec import Struct

from .codec import excerpt
from .errors import ServiceConfigError

_TLS = {"ws": False, "http": False, "wss": True, "https": True}


class Proxy(Struct, frozen=True):
    """An HTTP proxy, and the value of the Proxy-Authorization header that it wants, if any."""

    host: str
    port: int
    authorization: str | None = None

    def __repr__(self) -> str:  # This leaves the password out.
        return f"the proxy at {ServerUrl(self.host, self.port).authority}"


class ServerUrl(Struct, frozen=True):
    """Where a server is: the parts of its URL that are needed to dial it."""

    host: str
    port: int
    tls: bool = False
    path: str = "/ws"
    proxy: Proxy | None = None

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{'wss' if self.tls else 'ws'}://{self.authority}{self.path}"


def parse_url(text: str, proxy: str | None = None) -> ServerUrl:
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
    return ServerUrl(host, port or (443 if tls else 80), tls, path, _parse_proxy(proxy))


def _parse_proxy(text: str | None) -> Proxy | None:
    if not text:
        return None
    try:
        parts = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port or 80
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        if parts.scheme == "http" and host and "@" not in parts.path + parts.query + parts.fragment:
            authorization = f"Basic {b64encode(login).decode()}" if parts.username else None
            return Proxy(host, port, authorization)
    except ValueError:
        pass
    raise ServiceConfigError(  # It is not quoted, since it may hold a password.
        "the proxy's URL, as in HTTPS_PROXY, is malformed; write http://USER:PASSWORD@HOST:PORT, "
        "with special characters in the password percent-encoded"
    )


def server_url(host: str, port: int, *, tls: bool = False) -> str:
    """The URL at which agents reach a router that listens on this host and port."""
    return str(ServerUrl(host, port, tls))


def _invalid(text: str) -> ServiceConfigError:
    return ServiceConfigError(
        f"{excerpt(text)} is not a server URL; write ws://HOST:PORT, or wss, http or https"
    )
