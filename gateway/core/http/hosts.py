"""One spelling for each host, so that a rule cannot be dodged by writing the name differently."""

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address

_LABEL = r"[a-z0-9_-]{1,63}"
_NAME = re.compile(rf"(?:{_LABEL}\.)*{_LABEL}")
# Resolvers read `2130706433`, `0x7f.1` and `127.1` as addresses (WHATWG URL, "ends in a number").
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_AUTHORITY = re.compile(r"(\[[^\]]*:[^\]]*\]|[^:\[\]]+)(?::([0-9]{1,5})?)?")
_LONGEST_NAME = 253


def canonical_host(text: str) -> str:
    """Lower-case a name, drop one trailing dot and apply IDNA, or normalise an IP address.

    Raises ValueError with the cause, which does not quote `text`.
    """
    if len(text) > 4 * _LONGEST_NAME:
        raise ValueError("the host name is too long")
    if ":" in text:
        return _ipv6(text.removeprefix("[").removesuffix("]"))
    name = (text.lower() if text.isascii() else _idna(text)).removesuffix(".")
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ValueError("the host is not a valid name or IP address")
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        try:
            return str(IPv4Address(name))
        except ValueError:
            raise ValueError("an IPv4 address must be four decimal numbers") from None
    return name


def is_address(host: str) -> bool:
    """Whether a canonical host is an IP address."""
    return ":" in host or host.rpartition(".")[2].isdigit()


@lru_cache(maxsize=1024)
def split_authority(text: str) -> tuple[str, int | None]:
    """Read `host`, `host:port` or `[v6]:port` as a canonical host and its port, if it has one."""
    match = _AUTHORITY.fullmatch(text)
    if match is None:
        raise ValueError("expected a host and an optional port")
    port = int(match[2]) if match[2] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError("the port must be between 1 and 65535")
    return canonical_host(match[1]), port


def join_authority(host: str, port: int | None) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if port is None else f"{name}:{port}"


def _ipv6(text: str) -> str:
    try:
        address = IPv6Address(text)
    except ValueError:
        raise ValueError("the host is not a valid IPv6 address") from None
    if address.scope_id is not None:
        raise ValueError("an IPv6 address may not name a zone")
    return str(address.ipv4_mapped or address)


def _idna(text: str) -> str:
    import idna  # Its tables are large, and most hosts are ASCII.

    try:
        return idna.encode(text, uts46=True).decode("ascii")
    except UnicodeError:
        raise ValueError("the host is not a valid international name") from None
