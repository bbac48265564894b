"""The URL of a service that mints secrets, which is itself a place that a secret goes."""

import re
from ipaddress import ip_address

from gateway.core.http.hosts import is_address
from gateway.policy.eval.hosts import HostPattern
from gateway.policy.load.substitution import Span, Text, check_host, check_path

_URL = re.compile(r"(?P<origin>(?P<scheme>https?)://(?P<host>[^/?#]+))(?P<rest>.*)", re.IGNORECASE)
_PORT = re.compile(r":[0-9]*$")
# RFC 3986, section 2. Parsers differ on where the host ends if there is anything else.
_CHARACTERS = re.compile(r"[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=%-]*")


def endpoint(text: str) -> str:
    """The URL with its host spelled as it is checked. No error quotes it: it may hold a secret."""
    url = _URL.fullmatch(text)
    if url is None:
        raise ValueError("expected a URL that starts with https://")
    if "@" in url["host"]:
        raise ValueError("take the user name and password out of this URL")
    if "#" in text:
        raise ValueError("take the # and what follows it out of this URL")
    if not _CHARACTERS.fullmatch(text):
        raise ValueError("a URL is ASCII with no spaces, quotes or backslashes: encode them")
    try:
        host = None if "*" in url["host"] else HostPattern.parse(url["origin"])
    except ValueError:
        host = None
    if host is None:
        raise ValueError("expected one host with no wildcard, and perhaps a port from 1 to 65535")
    return f"{host}{url['rest']}"


def base_endpoint(text: str) -> str:
    """For a URL to which a path or a query is added."""
    if "?" in (url := endpoint(text)):
        raise ValueError("take the ? and what follows it out of this URL")
    return url.rstrip("/")


def host_of(url: str) -> HostPattern:
    """Of a URL that `endpoint` accepts."""
    return HostPattern.parse("/".join(url.partition("?")[0].split("/")[:3]))


def is_in_the_clear(url: str) -> bool:
    """Whether what is sent there leaves this machine without TLS."""
    host = host_of(url)
    is_local = ip_address(host.name).is_loopback if is_address(host.name) else False
    return host.scheme == "http" and not is_local and host.name != "localhost"


def check_endpoint(filled: Text) -> None:
    """A value changes the host only if it stands for the host, or for a label before the rest."""
    text = filled.text
    in_the_clear = is_in_the_clear(endpoint(text))
    url = _URL.fullmatch(text)
    assert url is not None
    first, border = url.span("host")
    last = first + len(_PORT.sub("", url["host"]))
    for span in filled.spans:
        name, start, end, _ = span
        if start < first and start < end and in_the_clear:
            raise ValueError(f"${{{name}}} may not choose plain HTTP: give an https:// URL")
        if start == 0 and end >= border and text[end : end + 1] in ("", "/"):
            continue
        if start >= border:
            _check_after_host(text, span)
            continue
        extends_host = first < start and last <= end and start != last + 1  # Not the port alone.
        if extends_host or end > border or start < first < end:
            raise ValueError(
                f"the value of ${{{name}}} would change this URL's host: let a parameter be the "
                "whole host, a label before the domain, or a part of the path"
            )
        if end > first:
            check_host(Text(url["origin"], (span,)))


def _check_after_host(text: str, span: Span) -> None:
    check_path(Text(text, (span,)))
    if set(text[span.start : span.end]) & set("?&=;"):
        raise ValueError(f"the value of ${{{span.name}}} is a literal, so it holds no ? & = or ;")
