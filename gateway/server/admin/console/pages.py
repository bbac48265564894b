"""Serves the console's files, under headers that let a page use nothing else."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

_STATIC = Path(__file__).with_name("static")
# Not `mimetypes`, which asks the machine: a browser runs no module that is sent as text/plain.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed either, no string can become markup or script.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), microphone=(), geolocation=()",
    # So that after an upgrade no old module meets a new one.
    "Cache-Control": "no-cache",
}


def routes() -> list[Route]:
    files: dict[str, tuple[bytes, str]] = {}

    async def enter(request: Request) -> Response:
        # Relative, so that it holds behind a reverse proxy and never repeats the Host header.
        return RedirectResponse("console/", 302, _HEADERS)

    async def page(request: Request) -> Response:
        if not files:
            files.update(_read())
        # A look-up, so no name from a request reaches the file system.
        found = files.get(request.path_params["name"] or "index.html")
        if found is None:
            return PlainTextResponse("not found: the console is at /console/\n", 404, _HEADERS)
        return Response(found[0], 200, _HEADERS, found[1])

    return [Route("/", enter), Route("/console", enter), Route("/console/{name:path}", page)]


def _read() -> dict[str, tuple[bytes, str]]:
    return {
        path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in _STATIC.rglob("*")
        if path.suffix in _TYPES
    }
