"""Connections to upstreams, kept for the next request."""

import asyncio
from math import inf
from time import monotonic
from typing import NamedTuple

from gateway.proxy.upstream.connection import UpstreamConnection

_KEEP_IDLE = 30.0


class Key(NamedTuple):
    """Requests share a connection only if all of this is equal."""

    grant: str
    scheme: str
    host: str
    port: int
    addresses: frozenset[str]
    http2: bool


class Pool:
    def __init__(self, most_idle: int = 512, sweep_interval: float = 1.0) -> None:
        self._most_idle = most_idle
        self._sweep_interval = sweep_interval
        self._connections: dict[Key, list[UpstreamConnection]] = {}
        self._sweeper: asyncio.TimerHandle | None = None

    def find(self, key: Key) -> UpstreamConnection | None:
        return next(
            (connection for connection in self._connections.get(key, ()) if connection.has_room),
            None,
        )

    def add(self, key: Key, connection: UpstreamConnection) -> None:
        self._connections.setdefault(key, []).append(connection)
        if self._sweeper is None:
            self._sweeper = asyncio.get_running_loop().call_later(self._sweep_interval, self._sweep)

    def close(self) -> None:
        for connections in self._connections.values():
            for connection in connections:
                connection.close()
        self._connections.clear()

    def _sweep(self) -> None:
        self._sweeper = None
        oldest = monotonic() - _KEEP_IDLE
        idle = 0
        pooled = [
            (key, connection)
            for key, connections in self._connections.items()
            for connection in connections
        ]
        self._connections = {}
        # The latest used come first, so that quiet grants cannot push out a busy one's connections.
        for key, connection in sorted(pooled, key=lambda pair: -(pair[1].idle_since or inf)):
            since = connection.idle_since
            if connection.is_dead or (
                since is not None and (since < oldest or idle >= self._most_idle)
            ):
                connection.close()
            else:
                idle += since is not None
                self.add(key, connection)
