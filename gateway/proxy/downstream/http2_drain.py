"""Ends a connection whose client gives up every open stream at a GOAWAY, as httpx does.

Such a client does send again the streams beyond the GOAWAY's last id. So new streams are held back
until the others have been answered and read, and the GOAWAY then disowns only those that were held.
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
    channel, rounds, known = streams.channel, 0, held()
    while rounds < known + _SPARE_PINGS and not channel.closed:
        answered = channel.pongs
        channel.ping()
        while channel.pongs == answered and not channel.closed:
            await streams.progressed.wait()
        rounds, known = (rounds + 1 if held() == known else 0), held()
