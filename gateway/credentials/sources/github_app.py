"""A GitHub App's installation token, narrowed to some repositories and permissions."""

import base64
import json
import re
import time
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_der_private_key

from gateway.credentials.secret import SecretError
from gateway.credentials.sources.provider import InnerSecret, IssuedSecret
from gateway.credentials.sources.service import ServiceClient, TokenResponse, host_of
from gateway.policy.eval.credential import GitHubAppSource

_LEVELS = ("read", "write", "admin")
_ALWAYS_GRANTED = {"metadata": "read"}
_LIFETIME = 3600.0
_LIFETIME_IN_DOUBT = 300.0
_NOTABLE_SKEW = 30.0
# A server's Date must not get it a JWT for any day that it likes.
_MOST_SKEW = 3600.0
_RATE_LIMIT_PAUSE = 60.0
_PEM = re.compile(rb"-----BEGIN (?:RSA )?PRIVATE KEY-----([A-Za-z0-9+/=\s]+)-----END ")
_ESCAPED_BREAK = re.compile(rb"\\+[rn]")
_FIX = "give it the whole .pem file that the App's settings page generates"


class GitHubAppMinter:
    def __init__(self, source: GitHubAppSource, client: ServiceClient, secret: InnerSecret) -> None:
        self.place = f"GitHub App {source.app_id} at {host_of(source.api_url)}"
        self._source = source
        self._client = client
        self._secret = secret
        self._installation = source.installation_id
        self._skew = 0.0

    async def fetch(self, previous: IssuedSecret | None) -> IssuedSecret:
        narrowing = _narrowing(self._source)
        key = await self._secret(self._source.private_key)
        jwt = await self._sign(key)
        answer = await self._mint(jwt, narrowing)
        if answer.status == 401 and self._adopt_clock(answer):
            jwt = await self._sign(key)
            answer = await self._mint(jwt, narrowing)
        if answer.status != 201:
            raise _refusal(answer)
        issued = IssuedSecret(answer.token("token"), _lifetime(answer), used=(jwt.encode(),))
        if excess := _excess(self._source, answer.fields):
            try:
                await self.revoke(issued)
                fate = "was revoked unused"
            except SecretError:
                fate = "is not used, though revoking it failed"
            raise SecretError(
                f"the token was not limited to the policy's {excess}, and {fate}; "
                f"check api_url, and that {excess} has GitHub's present names"
            )
        return issued

    async def revoke(self, issued: IssuedSecret) -> None:
        answer = await self._call("DELETE", "/installation/token", issued.value.decode())
        if answer.status not in (204, 401):  # 401: it is dead already.
            raise _refusal(answer)

    async def _sign(self, key: bytes) -> str:
        now = time.time() + self._skew
        return await self._client.http.in_thread(_app_token, self._source.app_id, key, now)

    def _adopt_clock(self, answer: TokenResponse) -> bool:
        """Whether GitHub's clock differs enough to explain a refused JWT."""
        if answer.date is None:
            return False
        skew = answer.date - time.time()
        if abs(skew) > _MOST_SKEW:
            raise SecretError("this machine's clock is over an hour from GitHub's; set it")
        before, self._skew = self._skew, skew
        return abs(skew - before) > _NOTABLE_SKEW

    async def _mint(self, jwt: str, narrowing: Mapping[str, object]) -> TokenResponse:
        if self._installation is not None:
            answer = await self._create(self._installation, jwt, narrowing)
            # An App that was installed again has another installation.
            if answer.status != 404 or self._source.installation_id is not None:
                return answer
            self._installation = None
        owner = quote(self._source.owner or "", safe="")
        for kind in ("orgs", "users"):
            answer = await self._call("GET", f"/{kind}/{owner}/installation", jwt)
            if answer.status != 404:
                break
        if answer.status != 200:
            return answer
        if type(number := answer.fields.get("id")) is not int:
            raise SecretError("the answer names no installation; check api_url")
        self._installation = str(number)
        return await self._create(self._installation, jwt, narrowing)

    async def _create(
        self, installation: str, jwt: str, narrowing: Mapping[str, object]
    ) -> TokenResponse:
        path = f"/app/installations/{quote(installation, safe='')}/access_tokens"
        return await self._call("POST", path, jwt, json.dumps(narrowing))

    async def _call(
        self, method: str, path: str, bearer: str, body: str | None = None
    ) -> TokenResponse:
        headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {bearer}"}
        if body is not None:
            headers["Content-Type"] = "application/json"
        url = self._source.api_url.rstrip("/") + path
        return await self._client.ask(method, url, headers, body)


def _narrowing(source: GitHubAppSource) -> dict[str, object]:
    if () in (source.repositories, source.permissions):
        raise SecretError("GitHub takes empty repositories or permissions for all; name some")
    narrowing: dict[str, object] = {}
    if source.repositories:
        narrowing["repositories"] = source.repositories
    if source.permissions:
        narrowing["permissions"] = dict(source.permissions)
    return narrowing


def _excess(source: GitHubAppSource, granted: Mapping[str, Any]) -> str | None:
    """The key of the policy that the token goes beyond. What cannot be told counts as beyond."""
    if source.repositories:
        asked = {name.lower() for name in source.repositories}
        given = granted.get("repositories")
        if (
            granted.get("repository_selection") == "all"
            or not isinstance(given, list)
            or not all(isinstance(r, dict) and str(r.get("name")).lower() in asked for r in given)
        ):
            return "repositories"
    if source.permissions:
        most = _ALWAYS_GRANTED | dict(source.permissions)
        given = granted.get("permissions")
        if not isinstance(given, dict) or not all(
            most.get(name) in _LEVELS and level in _LEVELS[: _LEVELS.index(most[name]) + 1]
            for name, level in given.items()
        ):
            return "permissions"
    return None


def _lifetime(answer: TokenResponse) -> float:
    """By GitHub's clock alone, so that this machine's does not matter."""
    try:
        expires = datetime.fromisoformat(answer.fields["expires_at"])
    except (KeyError, TypeError, ValueError):
        return _LIFETIME_IN_DOUBT
    if answer.date is None or expires.tzinfo is None:
        return _LIFETIME_IN_DOUBT
    return min(expires.timestamp() - answer.date - 1, _LIFETIME)  # Date drops the fraction.


def _refusal(answer: TokenResponse) -> SecretError:
    spent = answer.headers.get("x-ratelimit-remaining") == "0"
    said = "rate limit" in str(answer.fields.get("message")).lower()
    if answer.status == 429 or (answer.status == 403 and (spent or said or answer.retry_after)):
        pause = answer.retry_after or (spent and answer.until("x-ratelimit-reset"))
        return SecretError(
            "GitHub's rate limit for the App is used up; the gateway waits as long as GitHub asks",
            retry_after=pause or _RATE_LIMIT_PAUSE,
        )
    match answer.status:
        case 401:
            return SecretError(
                "GitHub refused the App's signature (401); check that app_id is the App's ID, "
                "and that private_key is one of its present keys"
            )
        case 403:
            return SecretError(
                "GitHub forbids the call (403); check that the installation is not suspended, "
                "and that the owner's IP allow list has this machine"
            )
        case 404:
            return SecretError(
                "GitHub knows no such installation (404); install the App, and check owner or "
                "installation_id, app_id, and api_url (Enterprise Server's ends in /api/v3)"
            )
        case 422:
            return SecretError(
                "the installation lacks one of the repositories or permissions (422); name "
                "repositories without their owner, and grant both in the installation's settings"
            )
    return answer.unexpected("api_url")


def _app_token(app_id: str, pem: bytes, now: float) -> str:
    """Blocks for some milliseconds. Raises SecretError."""
    import jwt

    # GitHub refuses an `iat` in its future and an `exp` over ten minutes ahead. Each has a
    # minute's room for a clock that is off.
    claims = {"iss": app_id, "iat": int(now) - 60, "exp": int(now) + 540}
    return jwt.encode(claims, _load(pem), "RS256")


@lru_cache(maxsize=32)  # Checking a key is slow, and thousands of sources may share one.
def _load(pem: bytes) -> RSAPrivateKey:
    if b"ENCRYPTED" in pem:
        raise SecretError(f"private_key has a passphrase; {_FIX}")
    # A variable often has its line breaks as `\n` or as spaces, and quotes around it.
    block = _PEM.search(_ESCAPED_BREAK.sub(b"\n", pem))
    try:
        key = load_der_private_key(base64.b64decode(block[1]), None) if block else None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise SecretError(f"private_key is not an RSA private key in PEM form; {_FIX}")
    return key
