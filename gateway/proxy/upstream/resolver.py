"""Names to addresses, through the system's resolver and a short cache."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic

from cachetools import TTLCache

from gateway.core.errors import Denial, Reason
from gateway.core.http.hosts import is_address

_KEEP = 10.0
_MOST_NAMES = 4096
_SHORTEST_TIMEOUT = 1.0
"""The least that resolv.conf can set. The system has one error for a time-out and for a failure."""
# The loop's own pool runs two lookups at a time, so a few slow names would hold up all others.
_THREADS = ThreadPoolExecutor(64, "resolver")

type Addresses = tuple[str, ...]
type Failure = Callable[[], Denial]


async def system_lookup(host: str) -> Addresses:
    look_up = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    found = await asyncio.get_running_loop().run_in_executor(_THREADS, look_up)
    return tuple(dict.fromkeys(str(entry[4][0]) for entry in found))


class Resolver:
    def __init__(
        self,
        timeout: float,
        lookup: Callable[[str], Awaitable[Addresses]] = system_lookup,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._timeout = timeout
        self._lookup = lookup
        self._clock = clock
        self._known: TTLCache[str, Addresses] = TTLCache(_MOST_NAMES, _KEEP, clock)
        self._asking: dict[str, asyncio.Task[Addresses | Failure]] = {}

    async def resolve(self, host: str) -> Addresses:
        if is_address(host):
            return (host,)
        if addresses := self._known.get(host):
            return addresses
        if host not in self._asking:
            self._asking[host] = asyncio.create_task(self._ask(host))
        found = await asyncio.shield(self._asking[host])
        if callable(found):
            raise found()
        return found

    async def _ask(self, host: str) -> Addresses | Failure:
        began = self._clock()
        try:
            async with asyncio.timeout(self._timeout):
                addresses = await self._lookup(host)
        except (OSError, UnicodeError) as error:
            return _failure(host, error, self._clock() - began)
        finally:
            del self._asking[host]
        if not addresses:
            return _failure(host, None, 0)
        self._known[host] = addresses
        return addresses


def _failure(host: str, error: Exception | None, waited: float) -> Failure:
    unanswered = isinstance(error, socket.gaierror) and error.errno == socket.EAI_AGAIN
    if isinstance(error, TimeoutError) or (unanswered and waited >= _SHORTEST_TIMEOUT):
        detail = f"the DNS lookup of {host} timed out after {waited:.0f} s"
        return partial(Denial, Reason.UPSTREAM_TIMEOUT, detail)
    if unanswered:
        detail = f"the DNS lookup of {host} failed: the name server is unreachable or has an error"
        return partial(Denial, Reason.UPSTREAM_UNREACHABLE, detail)
    return partial(Denial, Reason.UPSTREAM_UNREACHABLE, f"the name {host} does not resolve")
