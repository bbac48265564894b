"""Connections to upstreams, kept for the next request."""

import asyncio
from math import inf
from time import monotonic
from typing import NamedTuple

from gateway.proxy.upstream.connection import UpstreamConnection

_KEEP_IDLE = 30.0
_MOST_IDLE = 512
_SWEEP_EVERY = 1.0


class Key(NamedTuple):
    """Requests share a connection only if all of this is equal."""

    grant: str
    scheme: str
    host: str
    port: int
    addresses: frozenset[str]
    http2: bool


class Pool:
    def __init__(self) -> None:
        self._links: dict[Key, list[UpstreamConnection]] = {}
        self._sweeper: asyncio.TimerHandle | None = None

    def find(self, key: Key) -> UpstreamConnection | None:
        return next((link for link in self._links.get(key, ()) if link.has_room), None)

    def add(self, key: Key, link: UpstreamConnection) -> None:
        self._links.setdefault(key, []).append(link)
        if self._sweeper is None:
            self._sweeper = asyncio.get_running_loop().call_later(_SWEEP_EVERY, self._sweep)

    def close(self) -> None:
        for links in self._links.values():
            for link in links:
                link.close()
        self._links.clear()

    def _sweep(self) -> None:
        self._sweeper = None
        oldest = monotonic() - _KEEP_IDLE
        idle = 0
        pooled = [(key, link) for key, links in self._links.items() for link in links]
        self._links = {}
        # The latest used come first, so that quiet grants cannot push out a busy one's connections.
        for key, link in sorted(pooled, key=lambda pair: -(pair[1].idle_since or inf)):
            since = link.idle_since
            if link.is_dead or (since is not None and (since < oldest or idle >= _MOST_IDLE)):
                link.close()
            else:
                idle += since is not None
                self.add(key, link)
