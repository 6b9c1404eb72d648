"""Tells this machine from the others, whose certificates are checked by default."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Tell whether a host is this machine by its spelling alone, because what a name resolves to can change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
