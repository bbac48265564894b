"""The fields by which a sandbox could act under an account of its own."""

from dataclasses import replace

from gateway.model import Decision, Headers, Request
from gateway.protocols.fields import HOP_BY_HOP
from gateway.protocols.identity import IDENTITY

# A server that merges trailers into the head would act on fields that no rule has seen.
_NOT_IN_TRAILERS = IDENTITY.union(
    HOP_BY_HOP,
    (b"host", b"forwarded", b"x-forwarded-host", b"x-original-url", b"x-rewrite-url"),
    (b"content-encoding", b"content-length", b"content-type", b"expect", b"trailer"),
    (b"x-http-method", b"x-http-method-override", b"x-method-override"),
)


def dropping(headers: Headers, names: frozenset[bytes]) -> Headers:
    """Drop these names in any letter case, and with `_` for `-`, which CGI cannot tell apart."""
    return tuple([field for field in headers if folded(field[0]) not in names])


def folded(name: bytes) -> bytes:
    return name.lower().replace(b"_", b"-")


def anonymised(request: Request) -> Request:
    headers = dropping(request.headers, IDENTITY)
    return request if len(headers) == len(request.headers) else replace(request, headers=headers)


def noting_login(decision: Decision, request: Request) -> Decision:
    """With the names of the sandbox's own login headers in its details, and what becomes of them.

    A credential takes the place of the sandbox's placeholder, which is not worth a note.
    """
    if decision.credential is not None or not decision.passes:
        return decision
    names = IDENTITY.intersection([folded(name) for name, _ in request.headers])
    if not names:
        return decision
    key = "login_dropped" if decision.anonymous else "login_passed"
    return replace(decision, details={key: sorted(map(bytes.decode, names)), **decision.details})


def clean_trailers(headers: Headers) -> Headers:
    """A request's trailers without identity, routing, framing and method-override fields."""
    return dropping(headers, _NOT_IN_TRAILERS)
