"""A proxy in the pod that passes each request to the fleet, with the pod's token on it.

The token is written once on a connection to the fleet, in the head that opens it, before any
byte of the workload's body. Each plain-HTTP request gets a connection of its own for that reason:
however the workload frames what it sends, and whatever the fleet makes of it, no later head exists
that could end up inside a body or a tunnel.
"""

import asyncio
import json
import logging
import socket
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from gateway.core.logs import event
from gateway.proxy.transport import Transport
from gateway.sandbox.kubernetes.forwarder_fleet import Away, FleetClient
from gateway.sandbox.kubernetes.forwarder_relay import Side, splice

_MOST_CONNECTIONS = 1024
_IDLE = 900.0
_LINGER = 2.0
_BROKEN = (OSError, h11.ProtocolError)

type _Head = h11.Response | h11.InformationalResponse

_log = logging.getLogger(__name__)


class Forwarder:
    def __init__(self, fleet: FleetClient) -> None:
        self._fleet = fleet
        self._serving: set[asyncio.Task[None]] = set()
        self._trouble: str | None = None

    async def listen(self, bound: socket.socket) -> asyncio.Server:
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: Transport(self._accept), sock=bound, backlog=1024)

    def _accept(self, wire: Transport) -> None:
        if len(self._serving) >= 2 * _MOST_CONNECTIONS:
            wire.abort()
            return
        task = asyncio.create_task(self._serve(Side(wire, serving=True)))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, workload: Side) -> None:
        wire = workload.wire
        try:
            while await self._take_request(workload):
                workload.http.start_next_cycle()
            # Unread input would reset what was last written.
            wire.write_eof()
            wire.set_deadline(_LINGER)
            with suppress(TimeoutError):
                while await wire.read():
                    pass
            wire.close(within=_IDLE)
            await wire.wait_lost()
        except _BROKEN:
            pass
        except Exception:
            _log.exception("internal_error")
        finally:
            wire.abort()

    async def _take_request(self, workload: Side) -> bool:
        """Whether another may follow."""
        request = None
        try:
            workload.wire.set_deadline(_IDLE)
            if not isinstance(first := await workload.next(), h11.Request):
                return False
            request = first
            workload.wire.set_deadline(None)
            if request.target == b"/readyz":
                _answer(workload, request, 200, "ready", "the forwarder is listening")
            elif len(self._serving) > _MOST_CONNECTIONS:
                detail = f"{_MOST_CONNECTIONS} connections are open; close some"
                _answer(workload, request, 503, "overloaded", detail)
            else:
                await self._forward(workload, request)
        except Away as error:
            self._note(str(error))
            _answer(workload, request, 503, "gateway_unreachable", str(error))
        except (h11.ProtocolError, ValueError):  # Their text may quote a header.
            _answer(workload, request, 400, "malformed_request", "the request is not valid HTTP")
        return workload.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}

    async def _forward(self, workload: Side, request: h11.Request) -> None:
        until = asyncio.get_running_loop().time() + self._fleet.patience
        headers = _passed_on(request)
        is_connect = request.method == b"CONNECT"
        if is_connect and not isinstance(workload.http.next_event(), h11.EndOfMessage):
            raise ValueError("CONNECT has no body")
        while True:
            fleet = Side(await self._fleet.dial(until), serving=False)
            try:
                own = [(b"Proxy-Authorization", self._fleet.authorization()), *headers]
                fleet.write(
                    [h11.Request(method=request.method, target=request.target, headers=own)]
                )
                await self._exchange(workload, fleet, is_connect)
                fleet.wire.close(within=_IDLE)
                return
            except BaseException as error:
                fleet.wire.abort()
                # Nothing of the workload's has gone yet, so asking again repeats nothing.
                if not (is_connect and isinstance(error, _Unanswered)):
                    raise
                if asyncio.get_running_loop().time() >= until:
                    raise
            await asyncio.sleep(0.1)

    async def _exchange(self, workload: Side, fleet: Side, is_connect: bool) -> None:
        # Side by side, since the answer may come first: a denial, or 100 Continue.
        upload = asyncio.create_task(_upload(workload, fleet, is_connect))
        try:
            head = await self._pass_head(workload, fleet, upload)
            if workload.http.our_state is h11.SWITCHED_PROTOCOL:
                upload.cancel()
                await splice(workload, fleet)
                return
            if is_connect or head.status_code == 407:
                status = b"".join(value for name, value in head.headers if name == b"proxy-status")
                self._note(
                    f"{self._fleet} answered {head.status_code} ({status.decode('latin-1')})"
                )
            await fleet.pass_body(workload)
        finally:
            upload.cancel()

    async def _pass_head(self, workload: Side, fleet: Side, upload: asyncio.Task[bool]) -> _Head:
        while True:
            try:
                head = await fleet.next()
            except _BROKEN:
                head = None
            if not isinstance(head, h11.Response | h11.InformationalResponse):
                if workload.wire.lost:
                    raise ConnectionResetError
                if upload.done() and not upload.result():
                    raise ValueError("the request's body is broken")
                raise _Unanswered(f"{self._fleet} closed the connection without an answer")
            is_final = head.status_code >= 200 or head.status_code == 101
            if is_final or workload.http.their_http_version != b"1.0":
                workload.write([head])
            if is_final:
                if head.status_code < 400:
                    self._note(None)
                return head

    def _note(self, trouble: str | None) -> None:
        """Clients hide why a CONNECT failed, so the pod's log says it: once, not for each."""
        if trouble is not None and trouble != self._trouble:
            event(logging.WARNING, "not_forwarded", detail=trouble)
        elif trouble is None and self._trouble is not None:
            event(logging.INFO, "forwarding_again")
        self._trouble = trouble


class _Unanswered(Away):
    pass


async def _upload(workload: Side, fleet: Side, is_connect: bool) -> bool:
    """False if the workload broke it off. The fleet hears of that, and of its leaving."""
    try:
        if is_connect:
            fleet.write([h11.EndOfMessage()])
            return True
        await workload.pass_body(fleet)
    except _BROKEN:
        if fleet.wire.lost:
            return True
        fleet.wire.abort()
        return False
    await workload.wire.wait_ended()
    if not workload.wire.lost:
        fleet.wire.write_eof()
        await workload.wire.wait_lost()
    fleet.wire.abort()
    return True


def _passed_on(request: h11.Request) -> list[tuple[bytes, bytes]]:
    headers = [
        (k, v) for k, v in request.headers.raw_items() if k.lower() != b"proxy-authorization"
    ]
    if not any(name == b"host" for name, _ in request.headers):  # HTTP/1.0 needs none.
        target = request.target
        headers.append(
            (b"Host", target if request.method == b"CONNECT" else urlsplit(target).netloc)
        )
    return headers


def _answer(
    workload: Side, request: h11.Request | None, status: int, reason: str, detail: str
) -> None:
    """In the form of the gateway's own denials. Once a response has begun, it is a reset."""
    if workload.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        raise ConnectionResetError
    title = HTTPStatus(status).phrase
    problem = {"type": "about:blank", "title": title, "status": status}
    body = json.dumps(problem | {"reason": reason, "detail": detail}).encode() + b"\n"
    headers = [
        ("Proxy-Status", f'sandbox-gateway-forwarder; details="{reason}"'),
        ("Content-Type", "application/problem+json"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
    ]
    # The phrase is all that most clients show of a refused CONNECT.
    phrase = f"{title} (sandbox-gateway: {reason})"
    workload.write([h11.Response(status_code=status, headers=headers, reason=phrase)])
    if request is None or request.method != b"HEAD":
        workload.write([h11.Data(body), h11.EndOfMessage()])
