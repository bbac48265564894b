"""Which client addresses are counted as one."""

from ipaddress import IPv6Address


def origin(address: str) -> str:
    """An IPv4 address, or the /64 of an IPv6 one, since one machine may use all of that."""
    if ":" not in address:
        return address
    try:
        six = IPv6Address(address)
    except ValueError:
        return address
    return str(six.ipv4_mapped or IPv6Address(int(six) >> 64 << 64))
