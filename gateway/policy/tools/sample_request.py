"""The request that a client would send, from what a person writes in a test or to explain."""

import re
from collections.abc import Iterable, Sequence

from gateway.core.formats import git
from gateway.core.formats.git_routes import PUSH_TYPE
from gateway.core.http import fields
from gateway.core.http.canonical import RawRequest, from_url
from gateway.core.values import Headers

PUSH_PATH = "/git-receive-pack"

# By its start alone, so that broken JSON is still tried as JSON.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")
_REPOSITORY = re.compile(r"(?i:https?)://[^/?#]+/[^?#]+(?<!/info/refs)(?<!/git-upload-pack)")


def as_sent(method: str, url: str, headers: Headers, body: bytes | None) -> RawRequest:
    """Adds what a client would for a body. Raises ValueError for a URL that none could use."""
    if body:
        names = {name.lower() for name, _ in headers}
        if b"content-type" not in names and _JSON_START.match(body):
            headers += ((b"Content-Type", b"application/json"),)
        if names.isdisjoint((b"content-length", b"transfer-encoding")):
            headers += ((b"Content-Length", b"%d" % len(body)),)
    # An empty one takes the header out, as it does for curl.
    if fields.values(headers, b"content-type") == [b""]:
        headers = fields.without(headers, (b"content-type",))
    return from_url(method, url, headers)


def as_pushed(
    method: str, url: str, headers: Headers, body: bytes | None, updates: Sequence[git.Update]
) -> tuple[RawRequest, bytes]:
    """The request and body of a push to the repository at `url`. Raises ValueError."""
    if body:
        raise ValueError("a push has a body of its own: give the refs or a body, not both")
    if fields.values(headers, b"content-type") or fields.values(headers, b"content-encoding"):
        raise ValueError("a push has its own Content-Type and no encoding: take the header out")
    repository = url.rstrip("/").removesuffix(PUSH_PATH)
    if method.upper() != "POST" or not _REPOSITORY.fullmatch(repository):
        raise ValueError(
            "a push is a POST to the repository's URL, as in POST https://github.com/acme/shop.git"
        )
    body = command_list(updates)
    headers += ((b"Content-Type", PUSH_TYPE),)
    return as_sent(method, repository + PUSH_PATH, headers, body), body


def command_list(updates: Iterable[git.Update]) -> bytes:
    lines = [f"{'1' * 40} {('0' if each.deletes else '2') * 40} {each.ref}" for each in updates]
    if lines:
        lines[0] += "\0report-status"
    return b"".join(git.packet(line.encode()) for line in lines) + git.FLUSH
