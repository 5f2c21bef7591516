"""What this computer's network settings mean for a machine: where to listen, and which proxy."""

import ipaddress
import logging
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from moltzap_proto import ServiceConfigError

from ..io.hosts import is_this_computer

log = logging.getLogger("moltzap")


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. The host `::` means every address, those of IPv4 too."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    everywhere = family == socket.AF_INET6 and not host.strip(":0") and socket.has_dualstack_ipv6()
    try:
        return socket.create_server(
            (host, port), family=family, backlog=4096, dualstack_ipv6=everywhere
        )
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ServiceConfigError(
            f"cannot listen on {host} port {port}: {cause}; choose another host or port"
        ) from None


def proxy_for(server_url: str) -> str | None:
    """The URL of the proxy that HTTPS_PROXY, NO_PROXY and the like name for this router."""
    try:
        url = urlsplit(server_url.strip())
    except ValueError:  # The machine says what is wrong with it.
        return None
    if is_this_computer(url.hostname or ""):
        return None
    from urllib.request import getproxies  # It is slow to import.

    proxies = getproxies()
    # RFC 6455 prefers the HTTPS proxy for ws:// too, since that one surely allows CONNECT.
    kinds = ("https", "all") if url.scheme in ("wss", "https") else ("https", "http", "all")
    proxy = next((proxies[kind].strip() for kind in kinds if proxies.get(kind, "").strip()), None)
    if proxy is None or _is_exempt(url.hostname or "", url.netloc, proxies.get("no", "")):
        return None
    if "://" in proxy and not proxy.lower().startswith("http://"):
        scheme = proxy.partition(":")[0]
        log.warning("dialling directly: only http:// proxies are supported, not %s://", scheme)
        return None
    return proxy


def _is_exempt(host: str, host_and_port: str, no_proxy: str) -> bool:
    """urllib matches names. People also list networks, such as 10.0.0.0/8, as curl lets them."""

    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    from urllib.request import proxy_bypass

    return bool(proxy_bypass(host_and_port))
