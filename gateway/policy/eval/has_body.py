"""The `has_body` condition."""

from gateway.core.values import NeedsBody
from gateway.policy.eval.views import RequestViews


def _has_body(views: RequestViews) -> bool:
    """Goes by the bytes, since a chunked or HTTP/2 request need not say in its head."""
    body = views.body_start
    if not body.data and not body.complete:
        raise NeedsBody(whole=False)
    return bool(body.data)


class HasBody:
    def __init__(self, *, expected: bool) -> None:
        self.expected = expected
        self.wants = "a request with a body" if expected else "a request with no body"

    def matches_all(self, views: RequestViews) -> bool:
        return _has_body(views) == self.expected

    matches_any = matches_all

    def details(self, views: RequestViews) -> dict[str, object]:
        return {"has_body": True} if _has_body(views) and not self.expected else {}
