"""Takes the sandbox's signature off a request, and puts the gateway's on."""

import re
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from urllib.parse import unquote_plus

from gateway.core.errors import Denial, Reason
from gateway.core.http import fields
from gateway.core.values import Request
from gateway.credentials.identity import dropping, without_login
from gateway.credentials.sigv4.scope import scope_of
from gateway.credentials.sigv4.signature import Keys, signed
from gateway.policy.eval.credential import AwsSigV4

_HASH = b"x-amz-content-sha256"
_UNSIGNED = b"UNSIGNED-PAYLOAD"
_S3_CHECKS = re.compile(rb"[0-9a-fA-F]{64}|UNSIGNED-PAYLOAD|STREAMING-UNSIGNED-PAYLOAD-TRAILER")
_IN_EITHER = (
    "x-amz-content-sha256",
    "x-amz-date",
    "x-amz-region-set",
    "x-amz-s3session-token",
    "x-amz-security-token",
)
_HEADERS = frozenset([*map(str.encode, _IN_EITHER), b"date"])
_PRESIGNED = frozenset(_IN_EITHER).union(
    f"x-amz-{name}" for name in ("algorithm", "credential", "expires", "signature", "signedheaders")
)
# Version 2, which boto3 still presigns with. Without its key id these names are the API's own.
_V2_KEY = "awsaccesskeyid"
_PRESIGNED_V2 = _PRESIGNED.union(
    (_V2_KEY, "expires", "securitytoken", "signature", "signaturemethod", "signatureversion")
)


def needs_whole_body(request: Request, injection: AwsSigV4) -> bool:
    """Raises Denial for a request that cannot be signed, so that its body is not waited for."""
    _refuse_signed_chunks(request)
    return not scope_of(request, injection).is_s3


def sign(
    request: Request, injection: AwsSigV4, keys: Keys, body: bytes | None, now: datetime
) -> Request:
    """`body` is all that will be sent, if `needs_whole_body`. Raises Denial."""
    _refuse_signed_chunks(request)
    scope = scope_of(request, injection)
    claims = fields.values(request.headers, _HASH)
    if scope.is_s3:
        payload_hash = _for_s3(claims)
    elif body is None:
        raise RuntimeError("the body was not held for a signature that covers it")
    else:
        payload_hash = sha256(body).hexdigest().encode()

    headers = dropping(without_login(request.headers), _HEADERS)
    if scope.is_s3 or claims:
        headers += ((b"X-Amz-Content-SHA256", payload_hash),)
    bare = replace(request, headers=headers, query=_not_presigned(request.query))
    return signed(bare, keys, scope, payload_hash.decode(), now)


def _for_s3(claims: list[bytes]) -> bytes:
    """The sandbox's hash can be signed unseen, because S3 compares it with the body."""
    if not claims:
        return _UNSIGNED
    if len(claims) > 1 or not _S3_CHECKS.fullmatch(claims[0]):
        detail = (
            "x-amz-content-sha256 must be one SHA-256 in hex, UNSIGNED-PAYLOAD or "
            "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
        )
        raise Denial(Reason.MALFORMED_REQUEST, detail)
    return claims[0]


def _refuse_signed_chunks(request: Request) -> None:
    if any(claim.startswith(b"STREAMING-AWS4-") for claim in fields.values(request.headers, _HASH)):
        detail = (
            "a body whose chunks or events are each signed cannot be signed again; for S3 use an "
            "https:// endpoint, or set chunkedEncodingEnabled(false) in Java (version 1: "
            "disableChunkedEncoding()) or DisableContentSha256 in minio-go"
        )
        raise Denial(Reason.MALFORMED_REQUEST, detail)


def _not_presigned(query: str | None) -> str | None:
    if not query:
        return query
    named = [(unquote_plus(p.partition("=")[0]).lower(), p) for p in query.split("&")]
    theirs = _PRESIGNED_V2 if any(name == _V2_KEY for name, _ in named) else _PRESIGNED
    return "&".join(parameter for name, parameter in named if name not in theirs) or None
