"""What only the network can tell of a registry: where its downloads are, and its private range.

Only the user's own registries are asked, never one that the project names.
"""

import html
import re
import socket
from dataclasses import dataclass, replace
from http.client import HTTPException, HTTPResponse
from ipaddress import ip_network
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen

from gateway.core.http.addresses import classify, reached
from gateway.sandbox.local.init.location import Location

_TIMEOUT = 10
_LARGEST_PAGE = 8 * 1024 * 1024
# Not link-local ranges, which hold the clouds' metadata services.
_RANGES = [
    ip_network(cidr)
    for cidr in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"),
        *("127.0.0.0/8", "::1/128"),
    )
]
# For each preset: a package that every mirror has, its page, and a link on that page.
_SAMPLES = {
    "python-index": ("pip", "pip/", re.compile(r"""href=["']([^"']+\.(?:whl|tar\.gz)[^"']*)""")),
    "npm": ("ms", "ms", re.compile(r'"tarball"\s*:\s*"([^"]+)"')),
}


@dataclass(frozen=True, slots=True)
class Probe:
    downloads: tuple[Location, ...] = ()
    """Each place that a download passes, outside the registry's own path."""
    wants_login: bool = False
    problem: str | None = None


def probe(preset: str, index: Location, base: Location, authorization: str | None) -> Probe:
    """`base` is the path that the preset allows downloads under by default."""
    package, page, link = _SAMPLES[preset]

    def get(url: str) -> HTTPResponse:
        request = Request(url, headers={"Accept": "text/html" if preset != "npm" else "*/*"})
        if authorization and url.startswith(f"{replace(index, path='').url}/"):
            request.add_unredirected_header("Authorization", authorization)
        response: HTTPResponse = urlopen(request, timeout=_TIMEOUT)
        return response

    urls: list[str] = []
    problem = None
    try:
        with get(f"{index.url}/{page}") as response:
            links = link.findall(response.read(_LARGEST_PAGE).decode(errors="replace"))
        # The oldest and the newest, to see which part of the path they share.
        urls = [urljoin(response.url, html.unescape(each)) for each in links[:1] + links[-1:]]
        urls = [url for url in urls if url.startswith(("https://", "http://"))]
        for url in dict.fromkeys(urls):
            with get(url) as response:
                urls.append(response.url)
    except HTTPError as error:
        error.close()
        if error.code == 401 and not urls:
            return Probe(wants_login=True, problem="it answered 401")
        # An index of only a company's own packages has no such page.
        problem = None if error.code == 404 else f"it answered {error.code}"
    except OSError as error:
        problem = str(getattr(error, "reason", error))
    except (HTTPException, ValueError):  # Its text may quote the login.
        problem = "the request or its answer was not valid HTTP"
    return Probe(_places(urls, base, package), problem=problem)


def _places(urls: list[str], base: Location, package: str) -> tuple[Location, ...]:
    """On shared storage the first segment is the bucket, so it is kept where all links share it."""
    places: dict[str, Location] = {}
    for url in urls:
        parts = urlsplit(url)
        origin = Location.parse(f"{parts.scheme}://{parts.netloc}")
        if origin is None:
            continue
        if origin.host == base.host and parts.path.startswith(f"{base.path}/"):
            continue
        first, _, rest = parts.path.lstrip("/").partition("/")
        place = Location.parse(f"{origin.url}/{first}") if rest and first != package else None
        place = place or origin
        places[origin.host] = place if places.get(origin.host, place) == place else origin
    return tuple(places.values())


def private_ranges(name: str) -> list[str]:
    try:
        addresses = {str(each[4][0]) for each in socket.getaddrinfo(name, None)}
    except (OSError, UnicodeError):
        return []
    kinds = ("a private address", "a loopback address")
    private = [reached(address) for address in addresses if classify(address) in kinds]
    return [str(network) for network in _RANGES if any(ip in network for ip in private)]
