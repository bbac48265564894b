"""The operator's say in how upstreams are reached."""

from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote_to_bytes, urlsplit

from gateway.core.http.hosts import split_authority
from gateway.core.values import DEFAULT_PORTS


@dataclass(frozen=True, slots=True)
class Route:
    """Dial `address` wherever `host` is meant. TLS and `Host` still name `host`."""

    host: str
    port: int
    address: str
    address_port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        left, equals, right = text.strip().partition("=")
        if equals:
            (host, port), (address, address_port) = split_authority(left), split_authority(right)
            if port is not None and address_port is not None:
                return cls(host, port, address, address_port)
        raise ValueError("expected HOST:PORT=ADDR:PORT, such as example.com:443=127.0.0.1:8443")


@dataclass(frozen=True, slots=True)
class UpstreamProxy:
    host: str
    port: int
    tls: bool
    resolves: bool
    """It is given names, so the address check ends there."""
    authorization: bytes | None = field(repr=False)

    @classmethod
    def parse(cls, url: str, resolves: bool = False) -> Self:
        """Errors do not quote the URL, which may hold a password."""
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in DEFAULT_PORTS or parts.path.strip("/") or parts.query:
            raise ValueError("expected http://[USER:PASSWORD@]HOST[:PORT], or the same with https")
        login, at, authority = parts.netloc.rpartition("@")
        host, port = split_authority(authority)
        user, _, password = login.partition(":")
        basic = b64encode(unquote_to_bytes(user) + b":" + unquote_to_bytes(password))
        return cls(
            host,
            port or DEFAULT_PORTS[parts.scheme],
            parts.scheme == "https",
            resolves,
            b"Basic " + basic if at else None,
        )


@dataclass(frozen=True, slots=True)
class Routing:
    connect_to: tuple[Route, ...] = ()
    upstream_ca: tuple[Path, ...] = ()
    proxy: UpstreamProxy | None = None
