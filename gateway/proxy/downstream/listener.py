"""The sockets that sandboxes connect to."""

import asyncio
import logging
import socket
import ssl
from functools import partial

from gateway.core.values import Denial, Limits, Reason
from gateway.proxy.downstream.authenticator import Admission
from gateway.proxy.downstream.connection import Visit
from gateway.proxy.downstream.datagrams import Responder
from gateway.proxy.downstream.listener_kinds import BACKLOG, Entrance
from gateway.proxy.downstream.protocol_detector import Reception
from gateway.proxy.pipeline import Pipeline
from gateway.proxy.tls.ca import CertificateAuthority
from gateway.proxy.transport import Wire

log = logging.getLogger(__name__)

_LAST_WORDS = 0.25


class Listener:
    def __init__(
        self,
        *,
        pipeline: Pipeline,
        admission: Admission,
        ca: CertificateAuthority,
        tls: ssl.SSLContext | None,
        limits: Limits,
    ) -> None:
        self._pipeline = pipeline
        self._admission = admission
        self._reception = Reception(ca, tls, admission)
        self._limits = limits
        self._shedding = False
        self._visits: dict[Visit, asyncio.Task[None]] = {}
        self._servers: list[asyncio.Server | Responder] = []

    @property
    def connections(self) -> int:
        return len(self._visits)

    async def adopt(self, bound: socket.socket, entrance: Entrance | None = None) -> None:
        """Serve on one more socket: as a proxy, unless it is another kind of entrance."""
        if entrance and bound.type == socket.SOCK_DGRAM and (answer := entrance.datagrams()):
            self._servers.append(Responder(bound, answer))
            return
        accept = partial(self._accept, entrance)
        server = await asyncio.get_running_loop().create_server(
            lambda: Wire(accept), sock=bound, backlog=BACKLOG
        )
        self._servers.append(server)

    def check_clients(self, renewed: ssl.SSLContext) -> None:
        """Reset the connections whose client certificate is no longer trusted."""
        self._reception.renewed = renewed
        for visit in list(self._visits):
            if not self._reception.trusts(visit):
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

    def _accept(self, entrance: Entrance | None, wire: Wire) -> None:
        admission = self._admission
        visit = Visit(
            wire,
            wire.peer,
            self._limits,
            admission.default,
            self._pipeline.handle,
            admission.identify,
        )
        visit.shedding = self._shedding
        admission.enter(visit)
        self._visits[visit] = asyncio.create_task(self._serve(visit, entrance))

    async def _serve(self, visit: Visit, entrance: Entrance | None) -> None:
        wire = visit.wire
        try:
            reception = self._reception
            await (entrance.serve(reception, visit) if entrance else reception.serve(visit))
            wire.close(within=self._limits.idle_timeout)
            await wire.wait_lost()
        except Exception:
            log.exception("internal_error")
        finally:
            wire.abort()
            self._admission.leave(visit)
            del self._visits[visit]
