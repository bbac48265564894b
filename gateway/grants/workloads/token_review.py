"""Has the API server say which pod a service-account token belongs to."""

import asyncio
import json
import ssl
from collections.abc import Mapping
from typing import Any

from gateway.core.http_client import HttpClient, HttpError
from gateway.core.text import decode_text
from gateway.grants.workloads.settings import ApiServer
from gateway.grants.workloads.subjects import (
    Subject,
    TokenRejected,
    Unverifiable,
    unverified_claims,
)

_PATH = "/apis/authentication.k8s.io/v1/tokenreviews"
_EXTRA = "authentication.kubernetes.io/"
_TIMEOUT = 5.0
_NO_POD = "the token is bound to no pod; use one from a projected volume"
_ADVICE = {
    401: "check --kubernetes-token-file",
    403: "let the gateway's service account create tokenreviews",
}


class TokenReview:
    """Raises ValueError if the gateway's own credentials cannot be read at first."""

    def __init__(self, server: ApiServer, audience: str) -> None:
        self._server = server
        self._audience = audience
        # Not the operator's routing and roots: those lead out of the cluster.
        self._clients = {known: HttpClient(timeout=_TIMEOUT) for known in (False, True)}
        self._trusting: tuple[bytes, ssl.SSLContext] | None = None
        try:
            self._credentials()
        except Unverifiable as error:
            raise ValueError(str(error)) from None

    def takes(self, claims: Mapping[str, Any]) -> bool:
        return "kubernetes.io" in claims

    def screen(self, claims: Mapping[str, Any], now: float) -> None:
        audiences, expires = claims.get("aud"), claims.get("exp")
        if self._audience not in (audiences if isinstance(audiences, list) else [audiences]):
            raise self._other_audience()
        if not isinstance(expires, int) or expires <= now:
            raise TokenRejected("the token has expired; read its file again")

    async def verify(self, token: bytes, *, known: bool) -> Subject:
        try:
            async with asyncio.timeout(2 * _TIMEOUT):
                status = await self._ask(self._clients[known], token)
        except TimeoutError:
            raise Unverifiable("the API server is too slow to review every token") from None
        return self.subject_of(status, unverified_claims(token)["exp"])

    def subject_of(self, status: Mapping[str, Any], expires: float) -> Subject:
        if status.get("authenticated") is not True:
            raise TokenRejected(
                "the cluster does not accept the token; its pod may have been deleted"
            )
        # An authenticator that knows no audiences accepts any, and names none.
        if self._audience not in (status.get("audiences") or ()):
            raise self._other_audience()
        user = status.get("user") or {}
        extra = user.get("extra") or {}
        pod = extra.get(f"{_EXTRA}pod-name"), extra.get(f"{_EXTRA}pod-uid")
        match user.get("username", "").split(":"), *pod:
            case ["system", "serviceaccount", namespace, account], [str(name)], [str(uid)]:
                attributes = {"namespace": namespace, "service_account": account, "pod": name}
                return Subject(kind="kubernetes", id=uid, attributes=attributes, expires=expires)
        raise TokenRejected(_NO_POD)

    def _other_audience(self) -> TokenRejected:
        return TokenRejected(f"the token is not for the audience {self._audience}")

    async def _ask(self, http: HttpClient, token: bytes) -> Mapping[str, Any]:
        context, own = await http.in_thread(self._credentials)
        http = http.trusting(context)
        review = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": token.decode(), "audiences": [self._audience]},
        }
        headers = {
            "Authorization": f"Bearer {own}",
            "Accept": "application/json",
            "Content-Type": "application/json",
        }
        try:
            answer = await http.request(
                "POST", self._server.url + _PATH, headers, json.dumps(review).encode()
            )
        except HttpError as error:
            cause = error.explain("--kubernetes-url", "--kubernetes-ca")
            raise Unverifiable(f"the API server {cause}") from None
        # Nothing of the answer is quoted, since it repeats the token.
        if (code := answer.status) not in (200, 201):
            advice = _ADVICE.get(code, "check --kubernetes-url, and its own log")
            raise Unverifiable(f"the API server answered {code}; {advice}")
        try:
            return dict(answer.json()["status"])
        except (ValueError, LookupError, TypeError):
            raise Unverifiable("the answer is no TokenReview; check --kubernetes-url") from None

    def _credentials(self) -> tuple[ssl.SSLContext, str]:
        """Both files are read each time, since the kubelet replaces them."""
        server = self._server
        try:
            own = decode_text(server.token_file.read_bytes(), "replace").strip()
        except OSError as error:
            flag = f"--kubernetes-token-file {server.token_file}"
            raise Unverifiable(f"cannot read {flag}: {error.strerror}") from None
        if not (own and own.isascii() and own.isprintable()):
            raise Unverifiable(f"--kubernetes-token-file {server.token_file} holds no token")
        try:
            roots = server.ca.read_bytes()
            if self._trusting is None or self._trusting[0] != roots:
                self._trusting = roots, HttpClient(roots=(server.ca,)).ssl_context()
        except OSError:
            message = f"cannot read a PEM certificate from --kubernetes-ca {server.ca}"
            raise Unverifiable(message) from None
        return self._trusting[1], own
