"""The sockets that sandboxes connect to."""

import asyncio
import logging
import socket
import ssl
from functools import partial

from gateway.core.values import Denial, Limits, Reason
from gateway.proxy.downstream.authenticator import Authenticator
from gateway.proxy.downstream.connection import DownstreamConnection
from gateway.proxy.downstream.datagrams import Responder
from gateway.proxy.downstream.listener_kinds import BACKLOG, ListenerKind
from gateway.proxy.downstream.protocol_detector import ProtocolDetector
from gateway.proxy.pipeline import Pipeline
from gateway.proxy.tls.ca import CertificateAuthority
from gateway.proxy.transport import Transport

log = logging.getLogger(__name__)

_LAST_WORDS = 0.25


class Listener:
    def __init__(
        self,
        *,
        pipeline: Pipeline,
        admission: Authenticator,
        ca: CertificateAuthority,
        tls: ssl.SSLContext | None,
        limits: Limits,
    ) -> None:
        self._pipeline = pipeline
        self._admission = admission
        self._detector = ProtocolDetector(ca, tls, admission)
        self._limits = limits
        self._shedding = False
        self._visits: dict[DownstreamConnection, asyncio.Task[None]] = {}
        self._servers: list[asyncio.Server | Responder] = []

    @property
    def connections(self) -> int:
        return len(self._visits)

    async def adopt(self, bound: socket.socket, listener_kind: ListenerKind | None = None) -> None:
        """Serve on one more socket: as a proxy, unless it is another kind of entrance."""
        if (
            listener_kind
            and bound.type == socket.SOCK_DGRAM
            and (answer := listener_kind.datagrams())
        ):
            self._servers.append(Responder(bound, answer))
            return
        accept = partial(self._accept, listener_kind)
        server = await asyncio.get_running_loop().create_server(
            lambda: Transport(accept), sock=bound, backlog=BACKLOG
        )
        self._servers.append(server)

    def check_clients(self, renewed: ssl.SSLContext) -> None:
        """Reset the connections whose client certificate is no longer trusted."""
        self._detector.renewed = renewed
        for visit in list(self._visits):
            if not self._detector.trusts(visit):
                visit.wire.discard()

    def shed(self) -> None:
        """Go on accepting, but keep no connection beyond its next answer."""
        self._shedding = True
        for visit in self._visits:
            visit.shedding = True

    async def drain(self, timeout: float) -> None:
        """Stop accepting, give open requests this long to end, and then reset them."""
        while self._servers:
            self._servers.pop().close()
        for visit in self._visits:
            visit.wind_down()
        try:
            await self._wait(timeout)
        finally:
            self._pipeline.traffic.stop_all(
                Denial(Reason.OVERLOADED, "the gateway is shutting down")
            )
            await self._wait(_LAST_WORDS)
            for visit in self._visits:
                visit.wire.abort()
            await self._wait(self._limits.connect_timeout)

    async def _wait(self, timeout: float) -> None:
        if self._visits:
            await asyncio.wait(self._visits.values(), timeout=timeout)

    def _accept(self, listener_kind: ListenerKind | None, wire: Transport) -> None:
        admission = self._admission
        visit = DownstreamConnection(
            wire,
            wire.peer,
            self._limits,
            admission.default,
            self._pipeline.handle,
            admission.identify,
        )
        visit.shedding = self._shedding
        admission.enter(visit)
        self._visits[visit] = asyncio.create_task(self._serve(visit, listener_kind))

    async def _serve(self, visit: DownstreamConnection, listener_kind: ListenerKind | None) -> None:
        wire = visit.wire
        try:
            detector = self._detector
            await (listener_kind.serve(detector, visit) if listener_kind else detector.serve(visit))
            wire.close(within=self._limits.idle_timeout)
            await wire.wait_lost()
        except Exception:
            log.exception("internal_error")
        finally:
            wire.abort()
            self._admission.leave(visit)
            del self._visits[visit]
