"""Bounds the number, time and memory of the connections that have not authenticated.

Room is made at the cost of the address that has the most. To refuse a new connection instead would
let silent clients keep every grant out.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from gateway.core.http.addresses import origin
from gateway.core.values import Limits
from gateway.proxy.transport import Transport

_GRACE = 0.5
"""After the header timeout, for the 408 that it may have caused."""

# What a connection is taken to hold, in bytes. tests/e2e/flood.py measures the result.
_CONNECTION = 16 * 1024
_TLS = 80 * 1024
_HANDSHAKE = 256 * 1024  # OpenSSL sets aside what a message claims, before any of it has come.
_BYTE = 3  # In the buffer, as a line, and as a field.
_LINE = 256  # A head of tiny fields takes many times its size once it is parsed.
# Reading pauses, and heads are refused, before one connection holds more than this.
_MOST_BYTES = 1024 * 1024
_MOST_LINES = 100_000


@dataclass(slots=True, eq=False)
class _Connection:
    origin: str
    deadline: asyncio.TimerHandle
    size: int = 0
    lines: int = 0
    weight: int = 0
    refusals: int = 0


@dataclass(slots=True, eq=False)
class _Peer:
    """The connections of one address, oldest first."""

    connections: dict[Transport, _Connection] = field(default_factory=dict)
    weight: int = 0


class PreAuthLimiter:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._connections: dict[Transport, _Connection] = {}
        self._peers: dict[str, _Peer] = {}
        self._weight = 0

    def enter(self, transport: Transport, address: str) -> None:
        """One that is here already keeps its deadline."""
        if transport in self._connections or transport.lost:
            return
        if len(self._connections) >= self._limits.connections:
            largest = max(self._peers.values(), key=lambda peer: len(peer.connections))
            self._evict(next(iter(largest.connections)))
        timeout = self._limits.header_timeout + _GRACE
        deadline = asyncio.get_running_loop().call_later(timeout, self._evict, transport)
        connection = self._connections[transport] = _Connection(origin(address), deadline)
        self._peers.setdefault(connection.origin, _Peer()).connections[transport] = connection
        transport.on_data = partial(self._weigh, transport, connection)
        self._weigh(transport, connection, b"")

    def leave(self, transport: Transport) -> None:
        if (connection := self._connections.pop(transport, None)) is None:
            return
        connection.deadline.cancel()
        transport.on_data = None
        peer = self._peers[connection.origin]
        peer.weight -= connection.weight
        self._weight -= connection.weight
        del peer.connections[transport]
        if not peer.connections:
            del self._peers[connection.origin]

    def note_refusal(self, transport: Transport) -> int:
        """How many it has had since it came in."""
        if (connection := self._connections.get(transport)) is None:
            return 0
        connection.refusals += 1
        return connection.refusals

    def _weigh(self, transport: Transport, connection: _Connection, data: bytes) -> None:
        connection.size = min(connection.size + len(data), _MOST_BYTES)
        connection.lines = min(connection.lines + data.count(b"\n"), _MOST_LINES)
        tls = _HANDSHAKE if transport.handshaking else _TLS * transport.is_tls
        weight = _CONNECTION + tls + _BYTE * connection.size + _LINE * connection.lines
        self._peers[connection.origin].weight += weight - connection.weight
        self._weight += weight - connection.weight
        connection.weight = weight
        while self._weight > self._limits.pre_auth_memory:
            peer = self._peers[_oldest_heavy(self._peers)]
            self._evict(_oldest_heavy(peer.connections))

    def _evict(self, transport: Transport) -> None:
        self.leave(transport)
        transport.discard()


def _oldest_heavy[K](among: Mapping[K, _Connection | _Peer]) -> K:
    """Not simply the heaviest, or a flood could stay a byte lighter than every real handshake."""
    heavy = max(each.weight for each in among.values()) // 4
    return next(key for key, each in among.items() if each.weight >= heavy)
