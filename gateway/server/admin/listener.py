"""The admin listener: health, readiness, metrics, the console, and the way to the API."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from gateway.server.admin.console import pages
from gateway.server.admin.embedded import EmbeddedServer
from gateway.server.telemetry.metrics import MetricsRegistry


def application(
    why_not_ready: Callable[[], str | None], metrics: MetricsRegistry, api: ASGIApp
) -> Starlette:
    # These are coroutines so that they run on the event loop, which owns what they read.
    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(request: Request) -> Response:
        if cause := why_not_ready():
            return PlainTextResponse(f"not ready: {cause}\n", 503)
        return PlainTextResponse("ready\n")

    async def scrape(request: Request) -> Response:
        return Response(generate_latest(metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Starlette(
        routes=[
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            Route("/metrics", scrape),
            Route("/v1", api),
            Route("/v1/{rest:path}", api),
            *pages.routes(),
        ]
    )


@asynccontextmanager
async def listening(
    app: Starlette, bound: socket.socket, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Serve `app` on this event loop."""
    server = EmbeddedServer(app, tls, shutdown_timeout=1)
    task = asyncio.create_task(server.serve([bound]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
