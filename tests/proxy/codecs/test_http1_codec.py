"""The HTTP/1 codec reads what h11 writes, wherever the packets end."""

import asyncio
import random
from itertools import pairwise
from types import SimpleNamespace

import h11
import pytest

from gateway.core.values import End
from gateway.proxy.codecs.http1 import Http1Codec, Unreadable


async def events_of(*packets):
    waiting = iter(packets)

    async def read():
        return next(waiting, b"")

    codec, events = Http1Codec(SimpleNamespace(read=read), server=True), []
    while await codec.receive():
        while codec.peek() is not None:
            events.append(codec.take())
    return events, codec


@pytest.mark.parametrize("seed", range(50))
def test_a_request_is_read_as_written_and_the_next_is_left(seed):
    chance = random.Random(seed)
    pieces = [chance.randbytes(chance.randint(1, 40)) for _ in range(chance.randrange(4))]
    body = b"".join(pieces)
    framing = (b"Content-Length", b"%d" % len(body))
    trailers = ()
    if seed % 2:
        framing, trailers = (b"Transfer-Encoding", b"chunked"), ((b"Sum", b"1"),)
    headers = ((b"Host", b"a"), (b"X-Empty", b""), framing, (b"x-Time", b"1: 2"))
    sent = [
        h11.Request(method="POST", target="/a?b", headers=list(headers)),
        *[h11.Data(piece) for piece in pieces],
        h11.EndOfMessage(headers=list(trailers)),
    ]
    wire = b"".join(map(h11.Connection(h11.CLIENT).send, sent)) + b"GET / HTTP/1.1\r\n\r\n"
    cuts = sorted({0, len(wire), *chance.sample(range(len(wire)), seed)})

    (start, *data, end), codec = asyncio.run(events_of(*[wire[a:b] for a, b in pairwise(cuts)]))

    assert (start.method, start.target, start.headers) == (b"POST", b"/a?b", headers)
    assert (b"".join(data), end) == (body, End(trailers))
    assert codec.unparsed == b"GET / HTTP/1.1\r\n\r\n"


@pytest.mark.parametrize(
    "head",
    [
        b"GET  / HTTP/1.1",
        b"GET / HTTP/1.1 x",
        b"GET / HTTP/11",
        b"GET / HTTP/1.1\r\n A: b",
        b"GET / HTTP/1.1\r\nA",
        b"GET / HTTP/1.1\r\n: b",
        b"GET / HTTP/1.1\r\nContent-Length: \v1",
        b"GET / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
    ],
)
def test_nothing_is_read_after_a_bad_head(head):
    events, codec = asyncio.run(events_of(head + b"\r\n\r\n", b"GET / HTTP/1.1\r\n\r\n"))
    assert isinstance(events[-1], Unreadable)
    assert codec.closing
