"""The two sides of a `tls://` or `tcp://` tunnel, which carries bytes and half-closes."""

from collections.abc import Callable

from gateway.core.formats.body import Body
from gateway.core.http.canonical import RawRequest, Tunnel
from gateway.core.values import BodyPart, Denial, End, ResponseHead, ResponsePart
from gateway.proxy.downstream.connection import DownstreamConnection
from gateway.proxy.interfaces import DownstreamClosed
from gateway.proxy.transport import Transport
from gateway.proxy.upstream.connection import broken_off

ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class TunnelDownstream:
    has_body = True

    def __init__(
        self, visit: DownstreamConnection, raw: RawRequest, *, greeting: bytes = b""
    ) -> None:
        self.raw = raw
        self.address = visit.address
        self.refusal: tuple[Denial, str] | None = None
        """How to say it depends on what the sandbox speaks, so it is left to the caller."""
        self._wire = visit.wire
        self._greeting = greeting

    def watch(self, gone: Callable[[], None]) -> None:
        wire = self._wire
        if wire.lost:
            raise DownstreamClosed
        wire.on_end = lambda: gone() if wire.lost else None

    def on_half_close(self, callback: Callable[[], None]) -> None:
        """`read` gives it as End."""

    async def read(self) -> BodyPart:
        try:
            return await self._wire.read() or End()
        except ConnectionError:
            raise DownstreamClosed from None

    async def send(self, part: ResponsePart) -> None:
        await self._wire.writable()
        if isinstance(part, End):
            self._wire.write_eof()
        else:
            self._wire.write(part if isinstance(part, bytes) else self._greeting)

    async def deny(self, denial: Denial, request_id: str, body: Body | None) -> None:
        self.refusal = denial, request_id

    def reset(self, *, flush: bool) -> None:
        if flush:
            self._wire.flush()
        self._wire.abort()


async def record_attempt(visit: DownstreamConnection, tunnel: Tunnel, fault: Denial) -> None:
    """For a connection that never got as far as a request."""
    await record_unanswered(visit, RawRequest(b"CONNECT", tunnel=tunnel, fault=fault))


async def record_unanswered(visit: DownstreamConnection, raw: RawRequest) -> None:
    """Record a request with its `fault`, and leave the connection as it is."""
    await visit.handle(_Unanswered(visit, raw))


class _Unanswered(TunnelDownstream):
    def reset(self, *, flush: bool) -> None:
        """The caller ends the stream or the connection."""


class TunnelUpstream:
    def __init__(self, wire: Transport, address: str, patience: float) -> None:
        self.address = address
        self._wire = wire
        self._patience = patience
        self._greeted = self._sent_end = self._read_end = False

    async def send(self, part: BodyPart) -> None:
        await self._wire.writable()
        if isinstance(part, End):
            self._sent_end = True
            self._wire.write_eof()
        else:
            self._wire.write(part)

    async def read(self) -> ResponsePart:
        if not self._greeted:
            self._greeted = True
            return ResponseHead(200, until_close=True)
        try:
            data = await self._wire.read()
        except ConnectionError:
            raise broken_off() from None
        self._read_end = not data
        return data or End()

    def half_close(self) -> None:
        self._wire.write_eof()

    async def wait_closed(self) -> None:
        await self._wire.wait_lost()

    def close(self) -> None:
        if self._sent_end and self._read_end:
            self._wire.close(within=self._patience)
        else:
            self._wire.abort()
