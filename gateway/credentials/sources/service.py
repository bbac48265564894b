"""How a source calls the service that a policy names, and what token services' answers share."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from gateway.core.http_client import Addresses, HttpClient, HttpError, HttpResponse
from gateway.core.values import Grant
from gateway.credentials.secret import SecretError
from gateway.policy.eval.credential import Source
from gateway.policy.eval.policy import Policy

_TOKEN = re.compile(r"[!-~]+")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,12}")
_LONGEST_PAUSE = 3600.0


@dataclass(frozen=True, slots=True)
class Requester:
    """Whom a source's request is recorded for."""

    grant: Grant = field(default_factory=lambda: Grant("", ""))
    policy: str = ""
    policy_digest: str = ""
    credential: str | None = None
    denying: Policy | None = None
    """The policy, if it or its guardrails have a deny rule on an address."""


type Send = Callable[[Addresses | None], Awaitable[HttpResponse]]
type Check = Callable[[Source, Callable[[], Requester], str, str, Send], Awaitable[HttpResponse]]


@dataclass(frozen=True, slots=True, repr=False)
class TokenResponse:
    status: int
    headers: Mapping[str, str]
    """By lower-case name."""
    fields: Mapping[str, Any]
    """Empty unless the body is a JSON object."""

    @property
    def date(self) -> float | None:
        return _moment(self.headers.get("date", ""))

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("retry-after", "")
        if _WHOLE_NUMBER.fullmatch(text):
            return min(float(text), _LONGEST_PAUSE)
        return self._from_now(_moment(text))

    def until(self, header: str) -> float | None:
        """Seconds to the Unix time in this header."""
        text = self.headers.get(header, "")
        return self._from_now(float(text) if _WHOLE_NUMBER.fullmatch(text) else None)

    def token(self, name: str) -> bytes:
        value = self.fields.get(name)
        if not isinstance(value, str) or not _TOKEN.fullmatch(value):
            raise SecretError(f"the answer has no usable {name}; check the URL in the source")
        return value.encode()

    def unexpected(self, url_key: str) -> SecretError:
        if 300 <= self.status < 400:
            advice = f"a redirect is never followed, so put the final address in {url_key}"
        elif self.status == 429 or self.status >= 500:
            advice = "the gateway will try again"
        else:
            advice = f"check {url_key}, and look in the service's own log"
        return SecretError(f"it answered {self.status}; {advice}", retry_after=self.retry_after)

    def _from_now(self, moment: float | None) -> float | None:
        if moment is None:
            return None
        return min(max(moment - (self.date or time.time()), 1.0), _LONGEST_PAUSE)


@dataclass(frozen=True, slots=True, repr=False)
class ServiceClient:
    """Its methods raise SecretError if no answer comes."""

    http: HttpClient
    check: Callable[[str, str, Send], Awaitable[HttpResponse]] | None = None
    """Given each request's method and URL. It sends the request, if it may go."""

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        service: str = "it",
        key: str = "the URL in the source",
    ) -> HttpResponse:
        async def send(addresses: Addresses | None) -> HttpResponse:
            try:
                return await self.http.request(method, url, headers, body, addresses)
            except HttpError as error:
                raise SecretError(f"{service} {error.explain(key)}") from None

        return await (self.check(method, url, send) if self.check else send(None))

    async def ask(
        self, method: str, url: str, headers: Mapping[str, str], body: str | None
    ) -> TokenResponse:
        reply = await self.request(method, url, headers, None if body is None else body.encode())
        fields = reply.json()
        return TokenResponse(
            reply.status, reply.headers, fields if isinstance(fields, dict) else {}
        )


def host_of(url: str) -> str:
    return urlsplit(url).netloc


def _moment(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None
