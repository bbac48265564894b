"""What httpx and curl need, beyond RFC 9113's two GOAWAYs, to lose no request in a drain.

httpx gives up every open stream at any GOAWAY, but does send again those beyond its last id. So new
streams are held back until the others have been answered and read, and the GOAWAY then refuses only
those that were held.

curl starts a transfer whenever one ends. Version 7.88 puts it on a new connection even if its
tunnel is not yet open, and fails. So one answer goes ahead, and the rest wait for that connection.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from gateway.core.http import fields
from gateway.proxy.codecs.http2.codec import Head
from gateway.proxy.codecs.http2.streams import Stream, Streams

_LONGEST_HOLD = 2.0
_LONGEST_PINGING = 1.0
_SPARE_PINGS = 8
_SETTLING = 0.05
_CONNECTING = 0.3


def can_repeat(stream: Stream, head: Head) -> bool:
    """httpx repeats no upload that is under way, and one with no length came from an iterator."""
    sized = bool(fields.values(head.fields, b"content-length"))
    return head.ends_stream or (sized and not stream.is_receiving)


async def wait_for_gap(
    streams: Streams, running: set[asyncio.Task[None]], held: Callable[[], int]
) -> bool:
    """True once a GOAWAY would hurt no stream. False if those held cannot wait for that."""
    while running:
        waiting = held()
        await asyncio.wait(running, timeout=_LONGEST_HOLD if waiting else _LONGEST_HOLD / 20)
        if running and waiting:
            return False
    with suppress(TimeoutError):  # An idle httpx reads nothing, not even a PING.
        async with asyncio.timeout(_LONGEST_PINGING):
            await _let_all_read(streams, held)
    return True


async def _let_all_read(streams: Streams, held: Callable[[], int]) -> None:
    # httpx's streams queue for one read each. One whose answer has come may still stand behind
    # every held one, and fails if a GOAWAY comes before its turn. Each PING moves the queue on.
    # A request that is half written fails too, so the count starts again with each new one.
    codec, rounds, known = streams.codec, 0, held()
    while rounds < known + _SPARE_PINGS and not codec.closed:
        answered = codec.pongs
        codec.ping()
        while codec.pongs == answered and not codec.closed:
            await streams.progressed.wait()
        rounds, known = (rounds + 1 if held() == known else 0), held()


class ResponseGate:
    """For curl: sends the first GOAWAY, then lets one answer through, and after a pause all."""

    def __init__(self, warn: Callable[[], None]) -> None:
        self._warn = warn
        self._first: int | None = None
        self._warned = asyncio.Event()
        self._over = asyncio.Event()
        asyncio.get_running_loop().call_later(_SETTLING, self._begin)

    async def wait_turn(self, stream: int) -> None:
        await self._warned.wait()
        if self._first is None:
            self._first = stream
            asyncio.get_running_loop().call_later(_CONNECTING, self._over.set)
        if stream != self._first:
            await self._over.wait()

    def _begin(self) -> None:
        self._warn()
        self._warned.set()
