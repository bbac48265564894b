import asyncio
import socket
import struct
import tracemalloc

import pytest
from h2.exceptions import DenialOfServiceError
from hpack import Decoder
from hyperframe.frame import PingFrame, SettingsFrame

from gateway.core.values import Limits
from gateway.proxy.codecs.http2.codec import Http2Codec
from gateway.proxy.codecs.http2.floods import FrameBudget
from gateway.proxy.codecs.http2.streams import Streams
from gateway.proxy.transport import Transport

PING = PingFrame()
PONG = PingFrame(flags=["ACK"]).serialize()


def test_steady_pings_pass_for_ever_but_quiet_time_is_not_saved_up():
    now = 0.0
    budget = FrameBudget(lambda: now)
    for _ in range(20_000):
        now += 0.01
        budget.note_received(PING)
    now += 86_400
    with pytest.raises(DenialOfServiceError):
        for _ in range(5000):
            budget.note_received(PING)


def with_peer(check, sent):
    """Runs `check` on the streams of a connection whose upstream sends this, and reads nothing."""

    async def run():
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(SettingsFrame().serialize() + sent)
            _, transport = await asyncio.get_running_loop().create_connection(Transport, sock=ours)
            try:
                async with asyncio.timeout(10):
                    codec = Http2Codec(transport, Limits(header_timeout=0.01), server=False)
                    await check(Streams(codec, None))
            finally:
                transport.abort()

    asyncio.run(run())


def test_many_small_frames_are_all_read_and_others_get_turns_between_them():
    async def check(streams):
        pumping, counts = asyncio.create_task(streams.pump()), set()
        while streams.codec.pongs < 2000:
            counts.add(streams.codec.pongs)
            await asyncio.sleep(0)
        pumping.cancel()
        assert len(counts) > 10

    with_peer(check, PONG * 2000)


def test_peer_that_sends_on_and_leaves_megabytes_unread_is_given_up():
    async def check(streams):
        streams.codec.transport.write(bytes(8 << 20))
        await streams.pump()
        assert streams.codec.transport.backlog > 2 << 20

    with_peer(check, PING.serialize())


def test_peer_cannot_make_the_connection_keep_a_large_table():
    async def check(streams):
        codec, written = streams.codec, []
        list(codec.feed(SettingsFrame(settings={1: 2**31}).serialize()))
        codec.transport.write = written.append
        head = [
            (b":method", b"GET"),
            (b":scheme", b"http"),
            (b":authority", b"a"),
            (b":path", b"/"),
        ]
        codec.send_head(codec.new_stream(), head, end=True)
        # The decoder refuses a block that announces a table of more than 4096 bytes.
        assert Decoder().decode(written[0][9:], raw=True) == head

    with_peer(check, b"")


def test_peer_cannot_make_the_connection_keep_unknown_settings():
    async def check(streams):
        # Written by hand, because hyperframe cuts a setting's id to one byte.
        body = b"".join(struct.pack("!HI", 0x100 + n, 1) for n in range(2000))
        frame = len(body).to_bytes(3) + SettingsFrame().serialize()[3:] + body
        tracemalloc.start()
        try:
            list(streams.codec.feed(frame))
            kept, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert not streams.codec.closed
        assert kept < 500_000

    with_peer(check, b"")
