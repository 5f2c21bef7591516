"""Telling whether a host is this machine, where traffic needs neither TLS nor a proxy."""

import ipaddress


def is_loopback(host: str) -> bool:
    """No other name is looked up, because what it leads to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
