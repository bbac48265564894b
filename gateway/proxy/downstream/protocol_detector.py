"""Finds out what a sandbox speaks on a connection, and hands it to the server for that."""

import ssl
from contextlib import suppress
from dataclasses import replace

from gateway.core.formats.denials import render
from gateway.core.http import socks
from gateway.core.http.canonical import RawRequest, Tunnel
from gateway.core.http.hosts import canonical_host, is_address, join_authority
from gateway.core.values import DEFAULT_PORTS, Denial, Reason, Scheme
from gateway.grants.principal import Principal
from gateway.proxy.downstream.authenticator import Authenticator
from gateway.proxy.downstream.client_ca import still_trusted
from gateway.proxy.downstream.client_hello import HANDSHAKE, read_server_name
from gateway.proxy.downstream.connection import DownstreamConnection
from gateway.proxy.downstream.http1 import serve_http1
from gateway.proxy.downstream.http2 import PREFACE, Http2Server
from gateway.proxy.downstream.socks import negotiate
from gateway.proxy.interfaces import Downstream, DownstreamClosed
from gateway.proxy.tls.ca import CertificateAuthority
from gateway.proxy.transport import Transport
from gateway.proxy.tunnels import ESTABLISHED, TunnelDownstream, record_attempt

_LAST_CALL = 1.0
"""In a drain, how long a connection that has sent no request yet may still take to send one."""
_FIRST_WORD = 5.0
"""How long a connection with no target may be silent. Its client may be waiting for a greeting."""
_UNRECOGNIZED_NAME = bytes([21, 3, 3, 0, 2, 2, 112])  # A fatal TLS alert (RFC 6066, 3).
_CURE = "use TLS with a host name, or HTTP; other protocols need a tcp:// host and --forward"
_SOCKS_CURE = "use TLS with a host name, or HTTP, or let the gateway resolve names (socks5h://)"


class ProtocolDetector:
    def __init__(
        self, ca: CertificateAuthority, tls: ssl.SSLContext | None, admission: Authenticator
    ) -> None:
        self.admission = admission
        self._ca = ca
        self._tls = tls
        self.renewed: ssl.SSLContext | None = None

    async def secure(self, visit: DownstreamConnection) -> bool:
        """Shake hands if the listeners speak TLS. False if that failed."""
        _await_request(visit)
        if self._tls is not None:
            try:
                await visit.wire.start_tls(self._tls, None)
            except OSError:
                return False
            visit.certified_names = visit.wire.certified_names()
        return self.trusts(visit)  # A client can draw its handshake out past a renewal.

    def trusts(self, visit: DownstreamConnection) -> bool:
        """False if the client's certificate is from a CA that has since been removed."""
        if self.renewed is None or not visit.certified_names:
            return True
        return still_trusted(visit.wire.outer_session, self.renewed)

    async def serve(self, visit: DownstreamConnection) -> None:
        if not await self.secure(visit):
            return
        try:
            opening = await visit.wire.read()
        except OSError:
            return
        visit.wire.unread(opening)
        if opening and opening[0] == socks.VERSION:
            await self._serve_socks(visit)
            return
        target = await serve_http1(visit)
        if target is None:
            return
        host, port = target
        kind = visit.authority.policy.tunnel_kind(host, port)
        if kind == "tcp":
            await _pass_bytes(visit, Tunnel("tcp", host, port))
            return

        # Clients hide the body of a refused CONNECT, so a denial is given inside the tunnel.
        visit.wire.write(ESTABLISHED)
        visit.requests = 0
        _await_request(visit)
        await self._serve_tunnel(visit, Tunnel("https", host, port), kind)

    async def _serve_socks(self, visit: DownstreamConnection) -> None:
        if (target := await negotiate(visit, self.admission)) is None:
            return
        host, port = target
        succeeded = socks.Reply.SUCCEEDED.message
        kind = visit.authority.policy.tunnel_kind(host, port)
        if kind == "tcp":
            if refusal := (await _open_tunnel(visit, Tunnel("tcp", host, port), succeeded)).refusal:
                visit.wire.write(socks.reply_for(refusal[0].reason).message)
                await visit.linger(_LAST_CALL)
            return

        # A SOCKS reply has no room for a cause, so here too a denial is given inside the tunnel.
        visit.wire.write(succeeded)
        if is_address(host):
            # The sandbox resolved a name, or says so. Only the name counts, and we resolve it anew.
            cure = f"the SOCKS target {join_authority(host, port)} is an address, so {_SOCKS_CURE}"
            await self.serve_by_name(visit, port, cure)
        else:
            _await_request(visit)
            await self._serve_tunnel(visit, Tunnel("https", host, port), kind)

    async def serve_tcp(self, visit: DownstreamConnection, host: str, port: int) -> None:
        """Pass bytes to a `tcp://` host. A denial is a reset, since the protocol is unknown."""
        if (await _open_tunnel(visit, Tunnel("tcp", host, port), b"")).refusal is not None:
            visit.wire.abort()

    async def serve_by_name(
        self, visit: DownstreamConnection, port: int | None, cure: str = _CURE
    ) -> None:
        """Serve a stream that is known only by its port, if by that, going by SNI or Host."""
        wire, patience = visit.wire, min(_FIRST_WORD, visit.limits.header_timeout)
        nameless = Tunnel("tcp", "", port or 0)
        _await_request(visit, patience)
        try:
            if not (opening := await _opening(wire)):
                raise ConnectionResetError
            sni = await read_server_name(wire) if opening[0] == HANDSHAKE else None
            if opening[0] == HANDSHAKE and not sni:
                raise ValueError("the TLS handshake names no host")
            host = canonical_host(sni) if sni else ""
        except TimeoutError:
            detail = f"the client named no host within {patience:g} s; {cure}"
            await record_attempt(visit, nameless, Denial(Reason.REQUEST_TIMEOUT, detail))
            wire.abort()
        except ValueError as error:
            await record_attempt(
                visit, nameless, Denial(Reason.MALFORMED_REQUEST, f"{error}; {cure}")
            )
            wire.write(_UNRECOGNIZED_NAME)
            await visit.linger(_LAST_CALL)
        except OSError:
            if port is not None:  # Otherwise it is a health check, which tried to go nowhere.
                detail = f"the client left without naming a host; {cure}"
                await record_attempt(visit, nameless, Denial(Reason.MALFORMED_REQUEST, detail))
        else:
            tunnel, policy = Tunnel("https", host, port or 0), visit.authority.policy
            kind = policy.tunnel_kind(host, _with_port(tunnel).port) if host else None
            _await_request(visit)
            await self._serve_tunnel(visit, tunnel, kind, cure)

    async def _serve_tunnel(
        self,
        visit: DownstreamConnection,
        tunnel: Tunnel,
        undecrypted: Scheme | None,
        cure: str = _CURE,
    ) -> None:
        visit.tunnel = tunnel
        failure = None
        try:
            await self._serve_inside(visit, tunnel, undecrypted)
        except ssl.SSLError as error:
            failure = f"the TLS handshake failed ({error.reason}); does the client trust ca.pem?"
        except ValueError as error:
            failure = str(error)
        except OSError:
            pass
        if visit.requests:
            return
        if tunnel.host:
            await self._record_unused(visit, _with_port(visit.tunnel), failure)
        else:
            detail = f"the client sent no whole request; {cure}"
            await record_attempt(visit, visit.tunnel, Denial(Reason.MALFORMED_REQUEST, detail))

    async def _serve_inside(
        self, visit: DownstreamConnection, tunnel: Tunnel, undecrypted: Scheme | None
    ) -> None:
        wire = visit.wire
        if not (opening := await _opening(wire)):
            return
        if opening[0] == HANDSHAKE:
            visit.tunnel = tunnel = replace(tunnel, sni=await read_server_name(wire))
            if undecrypted and not await _pass_tls(
                visit, replace(_with_port(tunnel), scheme=undecrypted)
            ):
                return
            http2 = await wire.start_tls(self._ca.context(_leaf_name(tunnel)), None) == "h2"
        else:
            visit.tunnel = replace(tunnel, scheme="http")
            http2 = opening.startswith(PREFACE)
        await (Http2Server(visit).serve() if http2 else serve_http1(visit))

    async def _record_unused(
        self, visit: DownstreamConnection, tunnel: Tunnel, failure: str | None
    ) -> None:
        """An attempt that never got as far as a request is still worth a record."""
        if not visit.authority.policy.mentions(tunnel.host, tunnel.port):
            detail = f"no rule allows {join_authority(tunnel.host, tunnel.port)}"
            fault = Denial(Reason.NO_MATCHING_RULE, detail)
        elif visit.fault is not None:
            fault = visit.fault
        elif failure is not None:
            fault = Denial(Reason.MALFORMED_REQUEST, failure)
        else:
            return
        await record_attempt(visit, tunnel, fault)


async def _opening(wire: Transport) -> bytes:
    """Enough to tell TLS, HTTP/2 and HTTP/1 apart. It is left on the wire."""
    opening = await wire.read()
    while opening and PREFACE.startswith(opening) and (more := await wire.read()):
        opening += more
    wire.unread(opening)
    return opening


def _with_port(tunnel: Tunnel) -> Tunnel:
    """For when no request will name the port."""
    return tunnel if tunnel.port else replace(tunnel, port=DEFAULT_PORTS["https"])


def _await_request(visit: DownstreamConnection, patience: float | None = None) -> None:
    wire = visit.wire
    hurried = visit.winding_down or visit.fault is not None
    wire.set_deadline(_LAST_CALL if hurried else patience or visit.limits.header_timeout)
    visit.on_wind_down = lambda: wire.set_deadline(_LAST_CALL)


async def _open_tunnel(
    visit: DownstreamConnection, tunnel: Tunnel, greeting: bytes
) -> TunnelDownstream:
    visit.requests += 1
    visit.on_wind_down = None
    visit.wire.set_deadline(None)
    raw = RawRequest(b"CONNECT", tunnel=tunnel, fault=visit.fault)
    client = TunnelDownstream(visit, raw, greeting=greeting)
    await visit.handle(client)
    visit.wire.on_end = None
    return client


async def _pass_bytes(visit: DownstreamConnection, tunnel: Tunnel) -> None:
    client = await _open_tunnel(visit, tunnel, ESTABLISHED)
    if client.refusal is not None:
        head, body = render(client.raw, *client.refusal)
        lines = [b"HTTP/1.1 %d %s" % (head.status, head.phrase), b"Connection: close"]
        lines += [b"%s: %s" % field for field in head.headers]
        visit.wire.write(b"\r\n".join([*lines, b"", body]))
        await visit.linger(_LAST_CALL)


async def _pass_tls(visit: DownstreamConnection, tunnel: Tunnel) -> bool:
    """True if it was denied: the visit is then set to give that denial, over TLS of our own."""
    refusal = (await _open_tunnel(visit, tunnel, b"")).refusal
    if refusal is None:
        return False

    async def answer(client: Downstream, authority: Principal) -> None:
        with suppress(DownstreamClosed):
            await client.deny(*refusal, None)

    visit.take = answer
    visit.winding_down = True
    _await_request(visit)
    return True


def _leaf_name(tunnel: Tunnel) -> str:
    """The name that the client will verify, so that it can read an `authority_mismatch` too."""
    try:
        return canonical_host(tunnel.sni) if tunnel.sni else tunnel.host
    except ValueError:
        return tunnel.host
