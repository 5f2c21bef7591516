"""Telling whether a host is this computer, where traffic needs neither TLS nor a proxy."""

import ipaddress


def is_loopback(host: str) -> bool:
    """No other name is looked up, because what it leads to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_this_computer(host: str) -> bool:
    """Whether dialling `host` reaches this computer, so that no proxy may be used for it.

    A proxy would see the plaintext, and would take such a host for itself. This is wider than
    loopback, because a server on every address prints 0.0.0.0 or ::, and people paste that.
    """
    host = host.lower().removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
