"""The sockets of `gateway serve`, and their TLS. They are bound before anything else starts."""

import errno
import os
import socket
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gateway.core.closed_files import wait_for_writers
from gateway.proxy.downstream.listener_kinds import BACKLOG, ListenerKind
from gateway.server.settings import ListenAddress, StartError

_TRIES_FOR_A_FREE_PORT = 8


@dataclass(frozen=True, slots=True)
class BoundListener:
    """Any other listener: a TCP socket, and perhaps a UDP one on the same port."""

    kind: ListenerKind
    address: ListenAddress
    sockets: tuple[socket.socket, ...]


@dataclass(frozen=True, slots=True)
class Listeners:
    proxy: socket.socket
    admin: socket.socket
    address: ListenAddress
    admin_address: ListenAddress
    tls: ssl.SSLContext | None
    extra: tuple[BoundListener, ...] = ()

    def fields(self) -> dict[str, list[str]]:
        """The extra listeners, for the `ready` line, under the names of their flags."""
        fields: dict[str, list[str]] = {}
        for listener in self.extra:
            name = listener.kind.flag.removeprefix("--").replace("-", "_")
            fields.setdefault(name, []).append(listener.kind.describe(str(listener.address)))
        return fields

    def close(self) -> None:
        for each in (
            self.proxy,
            self.admin,
            *(s for listener in self.extra for s in listener.sockets),
        ):
            each.close()

    @property
    def proxy_url(self) -> str:
        return self.address.url.replace("http:", "https:", 1) if self.tls else self.address.url


def listen(
    address: ListenAddress,
    admin_address: ListenAddress,
    tls: ssl.SSLContext | None,
    listener_kinds: Iterable[tuple[ListenerKind, ListenAddress]] = (),
) -> Listeners:
    """Raises StartError."""
    admin, proxy = bind("--admin-listen", admin_address), bind("--listen", address)
    addresses = (ListenAddress(*each.getsockname()[:2]) for each in (proxy, admin))
    extra = tuple(_bind_extra(*wanted) for wanted in listener_kinds)
    return Listeners(proxy, admin, next(addresses), next(addresses), tls, extra)


def server_tls(
    certificate: Path | None, key: Path | None, client_ca: Path | None
) -> ssl.SSLContext | None:
    """Raises StartError. A client may show a certificate, and otherwise needs a token."""
    if certificate is None:
        if key or client_ca:
            raise StartError("--tls-key and --client-ca need --tls-cert.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    what = f"--tls-cert {certificate} with its key"
    try:
        wait_for_writers(certificate, key)
        context.load_cert_chain(certificate, key, password=b"")
        if client_ca is not None:
            what = f"--client-ca {client_ca}"
            wait_for_writers(client_ca)
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_OPTIONAL
            # A resumed session would skip the check against a --client-ca that has changed.
            context.options |= ssl.OP_NO_TICKET
            context.num_tickets = 0
    except ssl.SSLError as error:
        cause = error.reason or "it is not PEM, or the key is missing or encrypted"
        raise StartError(f"cannot use {what}: {cause}.") from None
    except OSError as error:
        raise StartError(f"cannot read {what}: {error.strerror}.") from None
    return context


def bind(flag: str, address: ListenAddress) -> socket.socket:
    """Raises StartError."""
    try:
        family, _, _, _, found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        bound = socket.create_server(found[:2], family=family, backlog=BACKLOG)
    except OSError as error:
        raise _cannot_listen(flag, str(address), error) from None
    # Accepted connections inherit it. asyncio sets it only on sockets that it made itself.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def _bind_extra(
    kind: ListenerKind, address: ListenAddress, tries: int = _TRIES_FOR_A_FREE_PORT
) -> BoundListener:
    stream = bind(kind.flag, address)
    found = ListenAddress(*stream.getsockname()[:2])
    if not kind.udp:
        return BoundListener(kind, found, (stream,))
    datagrams = socket.socket(stream.family, socket.SOCK_DGRAM)
    try:
        if stream.family == socket.AF_INET6:  # As for TCP, so that 0.0.0.0 can have the port too.
            datagrams.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        datagrams.bind(stream.getsockname())
    except OSError as error:
        with stream, datagrams:
            if address.port == 0 and error.errno == errno.EADDRINUSE and tries:
                return _bind_extra(kind, address, tries - 1)
        raise _cannot_listen(kind.flag, f"{address} (UDP)", error) from None
    return BoundListener(kind, found, (stream, datagrams))


def _cannot_listen(flag: str, where: str, error: OSError) -> StartError:
    # The number's own text, since `create_server` adds the address to `strerror`.
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return StartError(
        f"cannot listen on {where}: {cause}. Give another address with {flag}; "
        "port 0 picks a free one."
    )
