"""The `has_body` condition."""

from gateway.core.values import NeedsBody
from gateway.policy.eval.views import Readings


def _has_body(readings: Readings) -> bool:
    """Goes by the bytes, since a chunked or HTTP/2 request need not say in its head."""
    body = readings.body_start
    if not body.data and not body.complete:
        raise NeedsBody(whole=False)
    return bool(body.data)


class HasBody:
    def __init__(self, *, expected: bool) -> None:
        self.expected = expected
        self.wants = "a request with a body" if expected else "a request with no body"

    def strictly(self, readings: Readings) -> bool:
        return _has_body(readings) == self.expected

    generously = strictly

    def details(self, readings: Readings) -> dict[str, object]:
        return {"has_body": True} if _has_body(readings) and not self.expected else {}
