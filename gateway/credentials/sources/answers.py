"""One call to a token service, and what its answer says in the ways that such services share."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from gateway.credentials.secret import SecretError
from gateway.credentials.sources.http import Http

_TOKEN = re.compile(r"[!-~]+")
_WHOLE_NUMBER = re.compile(r"[0-9]{1,12}")
_LONGEST_PAUSE = 3600.0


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


async def ask(
    http: Http, method: str, url: str, headers: Mapping[str, str], body: str | None
) -> TokenResponse:
    """Raises SecretError if no answer comes."""
    reply = await http.request(method, url, headers, body)
    try:
        fields = json.loads(reply.content)
    except (ValueError, RecursionError):
        fields = None
    return TokenResponse(reply.status, reply.headers, fields if isinstance(fields, dict) else {})


def host_of(url: str) -> str:
    return urlsplit(url).netloc


def _moment(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None
