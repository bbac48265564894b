"""Requests with bodies, and what a condition makes of them."""

import json

from gateway.core.formats.body import Body
from gateway.policy.eval.conditions import holds_in_all_views, holds_in_any_view
from gateway.policy.eval.views import RequestViews
from tests.policy.kit import request

OLD, NEW, ZERO = b"1" * 40, b"2" * 40, b"0" * 40
PUSH_TYPE = "Content-Type: application/x-git-receive-pack-request"
JSON_TYPE = "Content-Type: application/json"


def sent(url, body=None, *headers, method=None):
    """Views of a GET, or of a POST if there is a body. One that is not bytes goes as JSON."""
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
        typed = any(line.startswith("Content-Type") for line in headers)
        headers = headers if typed else (*headers, JSON_TYPE)
    asked = request(url, method or ("GET" if body is None else "POST"), headers)
    return RequestViews(asked, Body(asked, body or b""))


def verdict(condition, views):
    """Whether it holds strictly, and generously. (False, True) if it cannot be evaluated."""
    return holds_in_all_views(condition, views), holds_in_any_view(condition, views)


def packets(*lines):
    return b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines) + b"0000"


def command(ref):
    """`:ref` deletes it."""
    return b"%s %s %s" % (OLD, ZERO if ref.startswith(":") else NEW, ref.lstrip(":").encode())


def push(*refs, capabilities=b"report-status side-band-64k"):
    first, *others = map(command, refs)
    return packets(first + b"\x00 " + capabilities, *others)
