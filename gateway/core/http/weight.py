"""Tells a head that is slow to judge, without judging it.

Rules read a head key by key, segment by segment and escape by escape, at up to some 10 microseconds
for each. Within these bounds a rule takes a few milliseconds at worst.
"""

import string

from gateway.core.values import Request

_LONGEST_URL = 4 * 1024
_LONGEST_HEADERS = 16 * 1024
_MOST_HEADERS = 100
_MOST_MARKS = 400
_PLAIN = (string.ascii_letters + string.digits + "-_.= ").encode()


def is_heavy(request: Request) -> bool:
    url = request.path + (request.query or "")
    if len(url) > _LONGEST_URL or len(request.headers) > _MOST_HEADERS:
        return True
    headers = b"".join(map(b"".join, request.headers))
    if len(headers) > _LONGEST_HEADERS:
        return True
    return len((url.encode() + headers).translate(None, _PLAIN)) > _MOST_MARKS
