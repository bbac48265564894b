"""The connections that have proved no grant, and the time and memory that they may take.

Room is made at the cost of the address that has the most. To refuse the newcomer instead would let
silent strangers keep every grant out.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from gateway.core.http.origins import origin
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
class _Seat:
    origin: str
    deadline: asyncio.TimerHandle
    size: int = 0
    lines: int = 0
    weight: int = 0
    refusals: int = 0


@dataclass(slots=True, eq=False)
class _Party:
    """The seats of one address, oldest first."""

    seats: dict[Transport, _Seat] = field(default_factory=dict)
    weight: int = 0


class PreAuthLimiter:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._seats: dict[Transport, _Seat] = {}
        self._parties: dict[str, _Party] = {}
        self._weight = 0

    def enter(self, wire: Transport, address: str) -> None:
        """One that is here already keeps its deadline."""
        if wire in self._seats or wire.lost:
            return
        if len(self._seats) >= self._limits.connections:
            largest = max(self._parties.values(), key=lambda party: len(party.seats))
            self._evict(next(iter(largest.seats)))
        patience = self._limits.header_timeout + _GRACE
        deadline = asyncio.get_running_loop().call_later(patience, self._evict, wire)
        seat = self._seats[wire] = _Seat(origin(address), deadline)
        self._parties.setdefault(seat.origin, _Party()).seats[wire] = seat
        wire.on_data = partial(self._weigh, wire, seat)
        self._weigh(wire, seat, b"")

    def leave(self, wire: Transport) -> None:
        if (seat := self._seats.pop(wire, None)) is None:
            return
        seat.deadline.cancel()
        wire.on_data = None
        party = self._parties[seat.origin]
        party.weight -= seat.weight
        self._weight -= seat.weight
        del party.seats[wire]
        if not party.seats:
            del self._parties[seat.origin]

    def note_refusal(self, wire: Transport) -> int:
        """How many it has had since it came in."""
        if (seat := self._seats.get(wire)) is None:
            return 0
        seat.refusals += 1
        return seat.refusals

    def _weigh(self, wire: Transport, seat: _Seat, data: bytes) -> None:
        seat.size = min(seat.size + len(data), _MOST_BYTES)
        seat.lines = min(seat.lines + data.count(b"\n"), _MOST_LINES)
        tls = _HANDSHAKE if wire.handshaking else _TLS * wire.is_tls
        weight = _CONNECTION + tls + _BYTE * seat.size + _LINE * seat.lines
        self._parties[seat.origin].weight += weight - seat.weight
        self._weight += weight - seat.weight
        seat.weight = weight
        while self._weight > self._limits.strangers_memory:
            party = self._parties[_oldest_heavy(self._parties)]
            self._evict(_oldest_heavy(party.seats))

    def _evict(self, wire: Transport) -> None:
        self.leave(wire)
        wire.discard()


def _oldest_heavy[K](among: Mapping[K, _Seat | _Party]) -> K:
    """Not simply the heaviest, or a flood could stay a byte lighter than every real handshake."""
    heavy = max(each.weight for each in among.values()) // 4
    return next(key for key, each in among.items() if each.weight >= heavy)
