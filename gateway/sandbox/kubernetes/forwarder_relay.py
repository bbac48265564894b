"""Moves HTTP messages, or plain bytes, between two connections at the slower one's pace."""

import asyncio
from collections.abc import Iterable

import h11

from gateway.proxy.transport import Transport

_LARGEST_HEAD = 256 * 1024
"""Above the gateway's own limits, so that it is the one to explain them."""


class Side:
    """One connection, as HTTP/1. Raises OSError and h11.ProtocolError."""

    def __init__(self, wire: Transport, *, serving: bool) -> None:
        self.wire = wire
        self.http = h11.Connection(h11.SERVER if serving else h11.CLIENT, _LARGEST_HEAD)

    async def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = await self.wire.read()
            if not data and self.wire.abrupt:  # Or a body that was cut off might look whole.
                raise ConnectionResetError
            self.http.receive_data(data)
        return event

    def write(self, events: Iterable[h11.Event]) -> None:
        for event in events:
            if data := self.http.send(event):
                self.wire.write(data)

    async def pass_body(self, to: "Side") -> None:
        while isinstance(event := await self.next(), h11.Data):
            to.write([event])
            await _taken(to.wire)
        if not isinstance(event, h11.EndOfMessage):
            raise ConnectionResetError
        # HTTP/1.0 has no place for trailers.
        to.write([h11.EndOfMessage() if to.http.their_http_version == b"1.0" else event])


async def splice(one: Side, other: Side) -> None:
    """Until both have closed their half. Raises ConnectionError if either is reset."""
    for side in (one, other):
        side.wire.unread(side.http.trailing_data[0])
    pumps = [asyncio.create_task(_pump(a.wire, b.wire)) for a, b in ((one, other), (other, one))]
    try:
        await asyncio.gather(*pumps)
    finally:
        for pump in pumps:
            pump.cancel()


async def _pump(source: Transport, sink: Transport) -> None:
    while data := await source.read():
        sink.write(data)
        await sink.writable()
        if sink.lost:
            if not sink.at_eof:
                raise ConnectionResetError
            return  # Its last words may still be on their way, in the other direction.
    sink.write_eof()  # Also if it is abrupt: the gateway notifies only a tunnel's inner TLS.


async def _taken(wire: Transport) -> None:
    await wire.writable()
    if wire.lost:
        raise ConnectionResetError
