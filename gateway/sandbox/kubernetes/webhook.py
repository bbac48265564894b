"""The HTTPS server that the API server calls. Any answer but a 200 makes it refuse the pod."""

import asyncio
import json
import logging
import socket
import ssl
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from gateway.core import process
from gateway.core.logs import event
from gateway.sandbox.kubernetes.contract import Json
from gateway.sandbox.kubernetes.webhook_inputs import Mounted
from gateway.sandbox.kubernetes.webhook_review import NotAReview, Reviewer
from gateway.server.admin.embedded import EmbeddedServer

# The API server takes objects of up to 3 MiB, and a review holds the old one and the new.
_MOST_BODY = 7 << 20
_MOST_HELD = 8 * _MOST_BODY
# It waits no longer than this for any webhook.
_LONGEST_CALL = 30
# It drops an idle connection after 90 s. If we did so first, a call could cross our close.
_KEEP_ALIVE = 120
# For uvicorn to notice that it must stop, or for a last answer to leave.
_MOMENT = 0.3


class AdmissionWebhook:
    def __init__(self, reviewer: Reviewer, tls: Mounted[ssl.SSLContext]) -> None:
        self._reviewer = reviewer
        self._tls = tls
        self._held = 0
        self._headers: dict[str, str] = {}

    async def serve(self, bound: socket.socket, signals: asyncio.Queue[int], delay: float) -> None:
        """Until a signal, then for `delay` more, then until the open calls are answered.

        A second signal ends it at once.
        """
        server = self._server()

        async def drain() -> None:
            await signals.get()
            # The API server goes on calling until it learns that this pod is leaving. Meanwhile
            # each answer tells it to use that connection no more.
            self._headers["connection"] = "close"
            event(logging.INFO, "draining", seconds=delay)
            await process.first_of(server.finish(delay), signals.get())

        await process.first_of(server.serve([bound]), drain())

    def _server(self) -> "_Server":
        routes = [
            Route("/mutate", partial(self._answer, self._reviewer.mutate), methods=["POST"]),
            Route("/validate", partial(self._answer, self._reviewer.validate), methods=["POST"]),
            Route("/healthz", self._healthz),
        ]
        tls = self._tls.value
        tls.sni_callback = self._use_newest_certificate
        app = Starlette(routes=routes)
        return _Server(app, tls, keep_alive=_KEEP_ALIVE, last_wait=_LONGEST_CALL)

    def _use_newest_certificate(
        self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object
    ) -> None:
        connection.context = self._tls.value

    async def _healthz(self, request: Request) -> Response:
        return PlainTextResponse("ok\n", headers=self._headers)

    async def _answer(self, review: Callable[[object], Json], request: Request) -> Response:
        body = await self._body(request)
        try:
            asked = json.loads(body)
        except (ValueError, RecursionError):
            raise HTTPException(400, "the body is not JSON: send an AdmissionReview.") from None
        try:
            answer = json.dumps(review(asked))
        except NotAReview as error:
            raise HTTPException(400, str(error)) from None
        return Response(answer, media_type="application/json", headers=self._headers)

    async def _body(self, request: Request) -> bytearray:
        body = bytearray()
        close = {"connection": "close"}
        try:
            async with asyncio.timeout(_LONGEST_CALL):
                async for piece in request.stream():
                    body += piece
                    self._held += len(piece)
                    if len(body) > _MOST_BODY:
                        raise HTTPException(413, f"a review may have {_MOST_BODY} bytes.", close)
                    # Small reviews, which are nearly all, go on while large ones fill the room.
                    if self._held > _MOST_HELD and len(body) > _MOST_BODY // 64:
                        raise HTTPException(503, "too many large reviews: try again.", close)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body did not arrive.", close) from None
        finally:
            self._held -= len(body)
        return body


class _Server(EmbeddedServer):
    async def finish(self, delay: float) -> None:
        """Waits for the open calls alone. uvicorn also waits for each idle peer to end its TLS."""
        await asyncio.sleep(delay)
        self.should_exit = True
        await asyncio.sleep(_MOMENT)
        while calls := set(self.server_state.tasks):
            await asyncio.wait(calls)
            await asyncio.sleep(_MOMENT)
